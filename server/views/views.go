// Package views makes the view of a launch at a moment: its frames, its ranks' states and
// its verdict. The judge, the policy and package read share it. It writes nothing, and
// knows nothing of who may see what.
package views

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/problem"
)

const viewTimeout = 30 * time.Second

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

// Detached returns a view whose verdict can be added to.
func (v View) Detached() View {
	v.Verdict.Roles, v.Verdict.Findings = slices.Clone(v.Verdict.Roles), slices.Clone(v.Verdict.Findings)
	return v
}

// Source makes views.
type Source struct {
	db *pgxpool.Pool
	Thresholds
	log   *slog.Logger
	cache *cache
}

// New returns a source for jobs that have these thresholds, unless they set their own.
func New(db *pgxpool.Pool, thresholds Thresholds, log *slog.Logger) *Source {
	return &Source{db, thresholds, log, &cache{entries: map[int64]*cachedView{}, offers: map[int64]offer{}}}
}

// At returns a launch as it was at a moment, or for the zero time as it is now.
// A launch that has ended is shown as it last was, and one that was killed while
// held up as it was just before. It works on any server, whichever judges the job.
func (src *Source) At(ctx context.Context, launchID int64, at time.Time) (View, error) {
	if !at.IsZero() {
		return src.view(ctx, launchID, at)
	}
	return src.cache.get(launchID, func() (View, error) {
		// Others wait for this answer, so it must outlive the one who asked first.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), viewTimeout)
		defer cancel()
		return src.view(ctx, launchID, at)
	})
}

// Fresh diagnoses a launch from its latest frames, whatever has been published.
// Whoever acts on a verdict asks this last. A launch that has ended is unknown.
func (src *Source) Fresh(ctx context.Context, launchID int64) (View, error) {
	s, err := src.stored(ctx, launchID)
	view := View{Verdict: api.Verdict{Health: api.Unknown, Kind: api.NoTrouble, Summary: "The launch is over."}}
	if err == nil && s.endedAt == nil {
		view, err = src.diagnose(ctx, s)
	}
	if err != nil {
		return View{}, fmt.Errorf("diagnose launch %d: %w", launchID, err)
	}
	return view, nil
}

type stored struct {
	jobs.Launch
	verdict           *api.Verdict
	judgedAt, endedAt *time.Time
	// judged is set if some server holds its job's lease.
	judged bool
}

func (src *Source) stored(ctx context.Context, launchID int64) (s stored, err error) {
	// The groups of a large, healthy launch are long, and a live view has its own.
	err = src.db.QueryRow(ctx, `
		SELECT `+jobs.LaunchColumns+`,
		       CASE WHEN l.ended_at IS NULL AND l.health = 'ok' THEN l.verdict - '{groups,waiting}'::text[] ELSE l.verdict END,
		       l.judged_at, l.ended_at,
		       EXISTS (SELECT FROM job_leases JOIN judges ON judges.id = judge WHERE job_id = j.id AND expires_at > now())
		FROM launches l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1`, launchID).
		Scan(append(s.Targets(), &s.verdict, &s.judgedAt, &s.endedAt, &s.judged)...)
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem.ErrNotFound
	}
	return s, err
}

func (src *Source) view(ctx context.Context, launchID int64, at time.Time) (view View, err error) {
	s, err := src.stored(ctx, launchID)
	switch {
	case err != nil:
	case !at.IsZero() && (s.endedAt == nil || at.Before(*s.endedAt)):
		view, err = src.replay(ctx, s, at)
	case s.endedAt != nil && s.verdict != nil:
		view, err = src.lastView(ctx, s)
	default:
		view, err = src.liveView(ctx, s)
	}
	if err != nil {
		return view, fmt.Errorf("view launch %d: %w", launchID, err)
	}
	return view, nil
}

func (src *Source) liveView(ctx context.Context, s stored) (view View, err error) {
	view, offered := src.cache.offered(s.ID)
	if !offered {
		if view, err = src.diagnose(ctx, s); err != nil {
			return view, err
		}
	}
	if s.verdict != nil && (s.judged || view.Verdict.Health != api.Unknown) {
		view.Verdict = reconcile(view.Verdict, *s.verdict)
	}
	return view, nil
}

func (src *Source) diagnose(ctx context.Context, s stored) (View, error) {
	now, heardSince, err := frames.Clock(ctx, src.db)
	if err != nil {
		return View{}, err
	}
	nodes, err := frames.Latest(ctx, src.db, s.ID)
	if err != nil {
		return View{}, err
	}
	view := View{Launch: Input(s.Launch, nodes[s.ID], heardSince), At: now}
	if s.verdict != nil && WantsStacks(*s.verdict) {
		view.Launch.Differences = src.Differences(ctx, s.ID)
	}
	src.AddOthers(ctx, &view.Launch, s.JobID)
	view.Verdict, view.States = explain.Verdict(view.Launch, now, src.Limits(s.Launch))
	return view, nil
}

func (src *Source) lastView(ctx context.Context, s stored) (View, error) {
	view := View{Verdict: *s.verdict, At: *s.judgedAt, States: StatesOf(*s.verdict, max(s.Size, RanksIn(*s.verdict)))}
	if s.verdict.Health.Alarming() {
		nodes, err := frames.At(ctx, src.db, s.ID, view.At)
		if err != nil {
			return view, err
		}
		view.Launch = Input(s.Launch, nodes, time.Time{})
		return view, src.addPositions(ctx, s.ID, nodes)
	}
	nodes, err := frames.Latest(ctx, src.db, s.ID)
	view.Launch = Input(s.Launch, nodes[s.ID], time.Time{})
	return view, err
}
