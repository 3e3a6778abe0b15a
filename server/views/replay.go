package views

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
)

const (
	// provedAfter stands in for StallAfter when replaying a proved hang.
	provedAfter = time.Second
	// judgedWithin is how long after an outage the first verdicts may take.
	judgedWithin = 15 * time.Second
)

// replay diagnoses frames from history. They lack the detail for a proof, so where
// that gives another verdict, the one that was published at the time stands.
func (src *Source) replay(ctx context.Context, s stored, at time.Time) (View, error) {
	nodes, err := frames.At(ctx, src.db, s.ID, at)
	if err != nil {
		return View{}, err
	}
	then, publishedAt, err := src.publishedBy(ctx, s.ID, at)
	if err != nil {
		return View{}, err
	}
	if then.Health.Alarming() {
		s.Recovered = jobs.Waits{}
	}
	limits := src.Limits(s.Launch)
	if then.Proved {
		limits.StallAfter = provedAfter
	}
	view := View{Launch: diagnose.Launch{Size: s.Size, StartedAt: s.StartedAt, Nodes: nodes}, At: at}
	view.Verdict, view.States = explain.Verdict(view.Launch, at, limits)

	if v := view.Verdict; then.Health != "" && !SameAlert(v, then) {
		outage, err := frames.OutageWithin(ctx, src.db, later(publishedAt, at.Add(-judgedWithin)), at)
		switch {
		case err != nil:
			return view, err
		case outage && !then.Proved:
			then = explain.Unjudged()
		case then.Health == api.OK && v.Health.Alarming():
			then.Summary = explain.Borne
		}
		then.Groups, then.Waiting, then.Findings, then.Source, then.Progress = v.Groups, v.Waiting, v.Findings, v.Source, v.Progress
		view.Verdict = then
	}
	if view.Verdict.Health.Alarming() {
		err = src.addPositions(ctx, s.ID, nodes)
	}
	return view, err
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// publishedBy returns the headline of the verdict that stood at a moment, with its lengths
// of time as they were by then, and when it was published. Before the first it has no health.
func (src *Source) publishedBy(ctx context.Context, launchID int64, at time.Time) (v api.Verdict, publishedAt time.Time, err error) {
	var heldSince *time.Time
	err = src.db.QueryRow(ctx, `
		SELECT at, health, kind, culprits, summary, proved,
		       (SELECT max(held_since) FROM incidents WHERE launch_id = $1 AND held_since <= c.at)
		FROM health_changes c WHERE launch_id = $1 AND at <= $2 ORDER BY at DESC LIMIT 1`, launchID, at).
		Scan(&publishedAt, &v.Health, &v.Kind, &v.Culprits, &v.Summary, &v.Proved, &heldSince)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	if v.Health.Alarming() && heldSince != nil {
		v.Summary, v.HeldSeconds = explain.Later(v.Summary, at.Sub(publishedAt)), at.Sub(*heldSince).Seconds()
	}
	return v, publishedAt, err
}

// addPositions gives ranks from history their places on all their communicators, which only
// the latest frames have. Those held then too if a rank has entered no collective since.
func (src *Source) addPositions(ctx context.Context, launchID int64, past []diagnose.Node) error {
	latest, err := frames.Latest(ctx, src.db, launchID)
	now := map[int32]*wire.Rank{}
	for _, node := range latest[launchID] {
		for i := range node.Frame.Ranks {
			now[node.Frame.Ranks[i].Rank] = &node.Frame.Ranks[i]
		}
	}
	for _, node := range past {
		for i := range node.Frame.Ranks {
			r := &node.Frame.Ranks[i]
			if n := now[r.Rank]; r.Detail == nil && n != nil && n.Detail != nil && n.Comm == r.Comm && n.Position == r.Position {
				r.Detail = &wire.Detail{Comms: n.Detail.Comms}
			}
		}
	}
	return err
}
