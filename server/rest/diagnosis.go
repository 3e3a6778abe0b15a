package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/store"
)

// Moment is the part of a request that names a launch at one time.
type Moment struct {
	LaunchPath
	At time.Time `query:"at" doc:"Replay this earlier time. Left out, now, or the last moment of a launch that has ended."`
}

// Seen is the part of an answer that says what was looked at, and when.
type Seen struct {
	JobID    int64     `json:"job_id"`
	LaunchID int64     `json:"launch_id,omitempty" doc:"Absent before the job's first launch."`
	At       time.Time `json:"at,omitzero" required:"false"`
}

// view returns the launch that a request means. For a job with no launch it has
// no ranks, and a verdict that says why.
func (s *API) view(ctx context.Context, in Moment) (Seen, judge.View, error) {
	job, launch, err := s.launch(ctx, in.LaunchPath)
	if err != nil || launch.ID == 0 {
		return Seen{JobID: job.ID}, judge.View{Verdict: nothingToJudge(job)}, err
	}
	view, err := s.judge.View(ctx, launch.ID, in.At)
	return Seen{job.ID, launch.ID, view.At}, view, err
}

func nothingToJudge(job store.Job) api.Verdict {
	verdict := api.Verdict{Health: api.Unknown, Kind: api.NoTrouble}
	switch {
	case job.UnwatchedReason != "":
		verdict.Summary = "The job is unwatched: " + job.UnwatchedReason + "."
	case job.StartedAt == nil && !job.Watched && job.EndedAt == nil:
		verdict.Summary = "The job has not started."
	case !job.Watched:
		verdict.Summary = "The job is unwatched: no collector has reported on it."
		verdict.NextStep = "Launch it with `rankwatch run -- ...`, or use `rankwatch attach` while it runs."
	case job.EndedAt != nil:
		verdict.Summary = "The job ended before any rank reported."
	default:
		verdict.Summary = "No rank has reported yet."
	}
	return verdict
}

// Diagnosis is the verdict on one launch of a job.
type Diagnosis struct {
	Seen
	api.Verdict
}

// DiagnosisRequest names the verdict that is wanted.
type DiagnosisRequest struct {
	Moment
	Fresh bool `query:"fresh" doc:"Judge the latest frames now, without the delay that keeps alerts steady. Ask this before you act on a verdict."`
}

func (s *API) getDiagnosis(ctx context.Context, in *DiagnosisRequest) (*reply[Diagnosis], error) {
	seen, view, err := s.view(ctx, in.Moment)
	if err == nil && in.Fresh && in.At.IsZero() && seen.LaunchID != 0 {
		view, err = s.judge.Fresh(ctx, seen.LaunchID)
		seen.At = view.At
	}
	if view.Verdict.Waiting == nil {
		view.Verdict.Waiting = map[string]rankset.Set{}
	}
	return answer(Diagnosis{seen, quotable(ctx, view.Verdict)}, err)
}

// Grid is the state of every rank of a launch.
type Grid struct {
	Seen
	Size   int                    `json:"size"`
	States map[string]rankset.Set `json:"states" doc:"The ranks in each state that any is in."`
}

func (s *API) getGrid(ctx context.Context, in *Moment) (*reply[Grid], error) {
	seen, view, err := s.view(ctx, *in)
	return answer(Grid{seen, len(view.States), ranksByState(view.States)}, err)
}

func ranksByState(states []api.RankState) map[string]rankset.Set {
	sets := map[string]rankset.Set{}
	for rank, state := range states {
		set := sets[state.String()]
		set.Add(int32(rank))
		sets[state.String()] = set
	}
	return sets
}
