package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/jobs"
)

const (
	// lastFramesWithin is how long a launch's last frames may trail its job's end.
	lastFramesWithin = 2 * time.Second
	// lateRanksWithin is how long a launch whose known ranks have all ended waits
	// for the others to report.
	lateRanksWithin = 10 * time.Second
	// silentFor is how long a launch is not heard at all before it counts as killed.
	silentFor = 45 * time.Second
	// heldSilentFor takes its place while an incident is open: a network fault
	// should not announce the end of a hang.
	heldSilentFor = 15 * time.Minute
	// finalStateWithin is how long a scheduler may take to say how a job ended.
	finalStateWithin = 30 * time.Second
	// A job that nothing else will end does so this long after its last launch,
	// or after its last hello if it has had none.
	nextLaunchWithin  = 15 * time.Second
	firstLaunchWithin = 10 * time.Minute
	// reopenWithin is how long after an inferred end news can undo it.
	reopenWithin = 7 * 24 * time.Hour
	sweepEvery   = 3 * time.Second
)

// ending is whether, and how surely, a launch is over.
type ending uint8

const (
	notEnded ending = iota
	seenToEnd
	inferredEnd
)

func gone(s api.RankState) bool { return s == api.Exited || s == api.Failed }

// lastHeard is when a node of the launch was last sampled.
func lastHeard(launch diagnose.Launch) time.Time {
	last := launch.StartedAt
	for i := range launch.Nodes {
		if at := launch.Nodes[i].SampledAt; at.After(last) {
			last = at
		}
	}
	return last
}

// replaced reports whether the job has started another launch on one of this
// one's nodes since it fell silent. The silence is then not the network's.
func (s subject) replaced(launch diagnose.Launch) bool {
	return s.nextLaunchAt != nil && s.nextLaunchAt.After(lastHeard(launch))
}

func (d *docket) endOf(s subject, launch diagnose.Launch, states []api.RankState, now time.Time) ending {
	final := len(launch.Nodes) > 0 && !slices.ContainsFunc(launch.Nodes, func(n diagnose.Node) bool { return !n.Frame.Final })
	switch {
	case final && len(states) > 0 && !slices.ContainsFunc(states, func(s api.RankState) bool { return !gone(s) }):
		return seenToEnd
	case s.jobEndedAt != nil:
		return d.endWithJob(s, launch, now.Sub(*s.jobEndedAt))
	}
	patience, quiet := max(silentFor, 10*beatInterval(launch)), min(now.Sub(lastHeard(launch)), now.Sub(launch.HeardSince))
	switch {
	case launch.Suspended:
		return notEnded
	case final:
		patience = lateRanksWithin
	case quiet < patience, d.dying(launch), s.replaced(launch):
	case s.polled:
		return notEnded // the scheduler will say when it is over
	case d.incident != nil:
		patience = max(patience, heldSilentFor)
	}
	if quiet < patience {
		return notEnded
	}
	return inferredEnd
}

// endWithJob ends a launch whose job has been over for a time.
func (d *docket) endWithJob(s subject, launch diagnose.Launch, over time.Duration) ending {
	switch {
	case over < lastFramesWithin:
		return notEnded
	case s.state != wire.Ended:
		return seenToEnd
	case s.polled && over < finalStateWithin && d.mayHaveRecovered(launch):
		return notEnded
	}
	return inferredEnd // a job that was only missing from a listing can come back
}

// sweep undoes the inferred ends that news has proved wrong, and ends the jobs
// that no scheduler and no `rankwatch run` will. Both are safe to repeat, so every
// server does it.
func (j *Judge) sweep(ctx context.Context) error {
	if time.Since(j.sweptAt) < sweepEvery {
		return nil
	}
	j.sweptAt = time.Now()
	return errors.Join(j.reopen(ctx), j.endAbandoned(ctx))
}

// reopenLaunches also reopens the incident that ended with each, so that one
// hang stays one incident. A policy's clock starts again.
func reopenLaunches(ctx context.Context, tx pgx.Tx) error {
	rows, _ := tx.Query(ctx, `
		WITH heard AS (
			SELECT l.id, l.ended_at FROM launches l JOIN jobs j ON j.id = l.job_id
			WHERE l.end_inferred AND l.ended_at > now() - $1::interval
			  AND (j.ended_at IS NULL OR j.state = 'ended' AND NOT j.end_certain AND j.confirmed_at IS NULL)
			  AND EXISTS (SELECT FROM launch_nodes n JOIN latest_frames f ON f.node_id = n.id
			              WHERE n.launch_id = l.id AND f.at > l.ended_at)
			FOR NO KEY UPDATE OF l SKIP LOCKED
		), reopened AS (
			UPDATE launches l SET ended_at = NULL, end_inferred = false FROM heard WHERE l.id = heard.id
		)
		UPDATE incidents i SET resolved_at = NULL, resolution = NULL, hung_at = NULL, proved_at = NULL
		FROM heard WHERE i.launch_id = heard.id AND i.resolution = 'ended' AND i.resolved_at = heard.ended_at
		RETURNING i.job_id, i.id`, reopenWithin)
	news, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (events.Change, error) {
		change := events.Change{Type: events.IncidentChanged}
		err := row.Scan(&change.JobID, &change.IncidentID)
		return change, err
	})
	if err != nil {
		return err
	}
	return events.Append(ctx, tx, news...)
}

func (j *Judge) reopen(ctx context.Context) error {
	if err := pgx.BeginFunc(ctx, j.db, func(tx pgx.Tx) error { return reopenLaunches(ctx, tx) }); err != nil {
		return fmt.Errorf("reopen launches that are heard again: %w", err)
	}
	rows, _ := j.db.Query(ctx, `
		SELECT DISTINCT j.id FROM launches l JOIN jobs j ON j.id = l.job_id
		WHERE l.ended_at IS NULL AND j.state = 'ended' AND NOT j.end_certain AND j.confirmed_at IS NULL`)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return fmt.Errorf("find ended jobs that have a live launch: %w", err)
	}
	for _, id := range ids {
		if err := jobs.Reopen(ctx, j.db, id); err != nil {
			return err
		}
	}
	return nil
}

func (j *Judge) endAbandoned(ctx context.Context) error {
	now, heardSince, err := j.clock(ctx)
	if err != nil || now.Sub(heardSince) < nextLaunchWithin {
		return err
	}
	rows, _ := j.db.Query(ctx, `
		SELECT j.id FROM jobs j
		CROSS JOIN LATERAL (SELECT max(ended_at) AS ended_at FROM launches WHERE job_id = j.id) last
		WHERE j.ended_at IS NULL AND (j.watched OR j.unwatched_reason <> '') AND j.confirmed_at IS NULL
		  AND NOT EXISTS (SELECT FROM launches WHERE job_id = j.id AND ended_at IS NULL)
		  AND greatest(last.ended_at, j.greeted_at, j.created_at)
		      < now() - CASE WHEN last.ended_at IS NULL THEN $2::interval ELSE $1::interval END
		LIMIT 500`, nextLaunchWithin, firstLaunchWithin)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return fmt.Errorf("find jobs that have ended unannounced: %w", err)
	}
	for _, id := range ids {
		if err := jobs.End(ctx, j.db, id, wire.Ended, nil); err != nil {
			return err
		}
	}
	return nil
}
