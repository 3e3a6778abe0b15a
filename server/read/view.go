package read

import (
	"context"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/views"
)

// View is a launch's frames, states and verdict at one moment.
type View = views.View

// View returns the selected moment. For a job with no launch it has no time and no
// ranks, and a verdict that says why.
func (s *Selection) View(ctx context.Context) (View, error) {
	if !s.Launched() {
		return View{Verdict: nothingToJudge(s.Job)}, nil
	}
	view, err := s.reader.views.At(ctx, s.Launch.ID, s.At)
	// History has too little detail to reach the same verdict again.
	if s.Past != nil && !s.At.IsZero() {
		view.Verdict, view.States = s.Past.Verdict, s.statesIn(s.Past.Verdict)
	}
	view.Verdict = quotable(s.SeesOutput(), view.Verdict)
	return view, err
}

func (s *Selection) statesIn(v api.Verdict) []api.RankState {
	return views.StatesOf(v, max(s.Launch.Size, views.RanksIn(v)))
}

// Outcome says how the launch ended, given its view's verdict. It is empty for any moment before.
func (s *Selection) Outcome(v api.Verdict) string {
	if !s.Launched() || !s.At.IsZero() {
		return ""
	}
	return s.Job.LaunchOutcome(s.Launch.EndedAt, v)
}

// Fresh is View, but for the latest moment it diagnoses the frames anew, whatever has been published.
func (s *Selection) Fresh(ctx context.Context) (View, error) {
	if !s.Launched() || !s.At.IsZero() {
		return s.View(ctx)
	}
	return s.reader.views.Fresh(ctx, s.Launch.ID) // which quotes no output
}

func nothingToJudge(job api.Job) api.Verdict {
	verdict := api.Verdict{Health: api.Unknown, Kind: api.NoTrouble}
	switch {
	case job.UnwatchedReason != "":
		verdict.Summary = "The job is unwatched: " + job.UnwatchedReason + "."
	case job.State == wire.Pending:
		verdict.Summary = "The job has not started."
	case !job.Watched:
		verdict.Summary = "No rank has reported, nor any collector: the job is unwatched."
		verdict.NextStep = "Launch it with `rankwatch run -- ...`, or use `rankwatch attach` while it runs."
	case job.EndedAt != nil:
		verdict.Summary = "The job ended before any rank reported."
	default:
		verdict.Summary = "No rank has reported yet."
	}
	return verdict
}
