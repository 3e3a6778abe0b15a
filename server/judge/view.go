package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/store"
)

const (
	viewTimeout = 30 * time.Second
	// provedAfter stands in for StallAfter when replaying a proved hang.
	provedAfter = time.Second
)

// View is a launch at one moment. It is shared, so it must not be changed.
type View struct {
	Launch  diagnose.Launch
	Verdict api.Verdict
	States  []api.RankState // by rank
	At      time.Time
	// Superseded, if it is not nil, is closed when there is a newer view. Until
	// then, asking again brings the same ranks.
	Superseded <-chan struct{}
}

// detached returns a view whose verdict can be added to.
func (v View) detached() View {
	v.Verdict.Roles, v.Verdict.Findings = slices.Clone(v.Verdict.Roles), slices.Clone(v.Verdict.Findings)
	return v
}

// View returns a launch as it was at a moment, or for the zero time as it is now.
// A launch that has ended is shown as it last was, and one that was killed while
// held up as it was just before. It works on any server, whichever judges the job.
func (j *Judge) View(ctx context.Context, launchID int64, at time.Time) (View, error) {
	if !at.IsZero() {
		return j.view(ctx, launchID, at)
	}
	return j.views.get(launchID, func() (View, error) {
		// Others wait for this answer, so it must outlive the one who asked first.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), viewTimeout)
		defer cancel()
		return j.view(ctx, launchID, at)
	})
}

// Fresh diagnoses a launch from its latest frames, whatever has been published.
// Whoever acts on a verdict asks this last. A launch that has ended is unknown.
func (j *Judge) Fresh(ctx context.Context, launchID int64) (View, error) {
	s, err := j.stored(ctx, launchID)
	view := View{Verdict: api.Verdict{Health: api.Unknown, Kind: api.NoTrouble, Summary: "The launch is over."}}
	if err == nil && s.endedAt == nil {
		view, err = j.diagnose(ctx, s)
	}
	if err != nil {
		return View{}, fmt.Errorf("diagnose launch %d: %w", launchID, err)
	}
	return view, nil
}

// stored is a launch with what has been recorded of it.
type stored struct {
	subject
	verdict           *api.Verdict
	judgedAt, endedAt *time.Time
	// judged is set if some server holds its job's lease.
	judged bool
}

func (j *Judge) stored(ctx context.Context, launchID int64) (s stored, err error) {
	// The groups of a large, healthy launch are long, and a live view has its own.
	err = j.db.QueryRow(ctx, `
		SELECT `+subjectColumns+`,
		       CASE WHEN l.ended_at IS NULL AND l.health = 'ok' THEN l.verdict - '{groups,waiting}'::text[] ELSE l.verdict END,
		       l.judged_at, l.ended_at,
		       EXISTS (SELECT FROM job_leases JOIN judges ON judges.id = judge WHERE job_id = j.id AND expires_at > now())
		FROM launches l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1`, launchID).
		Scan(append(s.targets(), &s.verdict, &s.judgedAt, &s.endedAt, &s.judged)...)
	if errors.Is(err, pgx.ErrNoRows) {
		err = store.ErrNotFound
	}
	return s, err
}

func (j *Judge) view(ctx context.Context, launchID int64, at time.Time) (view View, err error) {
	s, err := j.stored(ctx, launchID)
	switch {
	case err != nil:
	case !at.IsZero() && (s.endedAt == nil || at.Before(*s.endedAt)):
		view, err = j.replay(ctx, s, at)
	case s.endedAt != nil && s.verdict != nil:
		view, err = j.lastView(ctx, s)
	default:
		view, err = j.liveView(ctx, s)
	}
	if err != nil {
		return view, fmt.Errorf("view launch %d: %w", launchID, err)
	}
	return view, nil
}

func (j *Judge) liveView(ctx context.Context, s stored) (view View, err error) {
	view, offered := j.views.offered(s.launchID)
	if !offered {
		if view, err = j.diagnose(ctx, s); err != nil {
			return view, err
		}
	}
	if s.verdict != nil && (s.judged || view.Verdict.Health != api.Unknown) {
		view.Verdict = reconcile(view.Verdict, *s.verdict)
	}
	return view, nil
}

func (j *Judge) diagnose(ctx context.Context, s stored) (View, error) {
	now, heardSince, err := j.clock(ctx)
	if err != nil {
		return View{}, err
	}
	nodes, err := frames.Latest(ctx, j.db, s.launchID)
	if err != nil {
		return View{}, err
	}
	view := View{Launch: s.launch(nodes[s.launchID], heardSince), At: now}
	if s.verdict != nil && wantsStacks(*s.verdict) {
		view.Launch.Differences = j.readDifferences(ctx, s.launchID)
	}
	view.Verdict, view.States = explain.Verdict(view.Launch, now, s.limits(j.config))
	return view, nil
}

// reconcile brings a published verdict up to date with a fresh diagnosis. Where
// they disagree the published one stands, so that pages, API and alerts say the same.
func reconcile(fresh, published api.Verdict) api.Verdict {
	if !sameRuling(fresh, published) {
		if !published.Health.Alarming() {
			published.Groups, published.Waiting = fresh.Groups, fresh.Waiting
		}
		return published
	}
	fresh = withLastOutput(fresh, published)
	if i := slices.IndexFunc(published.Findings, func(f api.Finding) bool { return f.Kind == api.Straggler }); i >= 0 {
		fresh.Findings = append(fresh.Findings, published.Findings[i])
	}
	return fresh
}

func (j *Judge) lastView(ctx context.Context, s stored) (View, error) {
	view := View{Verdict: *s.verdict, At: *s.judgedAt, States: statesOf(*s.verdict, max(s.size, ranksIn(*s.verdict)))}
	if s.verdict.Health.Alarming() {
		nodes, err := frames.At(ctx, j.db, s.launchID, view.At)
		view.Launch = s.launch(nodes, time.Time{})
		return view, err
	}
	nodes, err := frames.Latest(ctx, j.db, s.launchID)
	view.Launch = s.launch(nodes[s.launchID], time.Time{})
	return view, err
}

// replay diagnoses frames from history. They lack the detail for a proof, so the
// verdict is the one that was published at the time.
func (j *Judge) replay(ctx context.Context, s stored, at time.Time) (View, error) {
	nodes, err := frames.At(ctx, j.db, s.launchID, at)
	if err != nil {
		return View{}, err
	}
	view := View{Launch: diagnose.Launch{Size: s.size, StartedAt: s.startedAt, Nodes: nodes}, At: at}
	var then api.Verdict
	var culprits string
	err = j.db.QueryRow(ctx, `
		SELECT health, kind, culprits, summary, proved FROM health_changes
		WHERE launch_id = $1 AND at <= $2 ORDER BY at DESC LIMIT 1`, s.launchID, at).
		Scan(&then.Health, &then.Kind, &culprits, &then.Summary, &then.Proved)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return view, err
	}
	if then.Culprits, err = rankset.Parse(culprits); err != nil {
		return view, err
	}
	limits := s.limits(j.config)
	if then.Health.Alarming() {
		s.recoveredWait = 0
		limits = s.limits(j.config)
	}
	if then.Proved {
		limits.StallAfter = provedAfter
	}
	view.Verdict, view.States = explain.Verdict(view.Launch, at, limits)
	if v := view.Verdict; then.Health != "" && !sameRuling(v, then) {
		then.Groups, then.Waiting, then.Findings, then.Source = v.Groups, v.Waiting, v.Findings, v.Source
		view.Verdict = then
	}
	return view, nil
}
