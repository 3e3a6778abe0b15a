package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// unmatched is the run key of a claim that is older than the scheduler's job of
// that id. It is watched, but never confirmed, and so never acted on.
const unmatched = "unmatched"

// Open returns the job that a collector of owner's says it is in, and makes it
// if need be. The owner must come from a credential, never from the claim.
func Open(ctx context.Context, db *pgxpool.Pool, owner string, job wire.Job) (int64, error) {
	k, err := claimed(owner, job)
	if err != nil {
		return 0, err
	}
	var id int64
	err = transact(ctx, db, k, func(c *change) error {
		r, err := c.rowAt(ctx, c.now.Add(-job.Age))
		if err != nil {
			return err
		}
		id = r.id
		if err := c.greet(ctx, r, job); err != nil {
			return err
		}
		return c.supersedeOthers(ctx)
	})
	if err != nil {
		return 0, fmt.Errorf("open job %s%s of %s: %w", job.SchedulerID, k.runKey, owner, err)
	}
	return id, nil
}

func claimed(owner string, job wire.Job) (key, error) {
	job.User = owner
	if err := job.Check(all.Names()); err != nil {
		return key{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	k := key{cluster: job.Cluster, scheduler: job.Scheduler, schedulerID: job.SchedulerID, attempt: job.Attempt, owner: owner}
	if job.Scheduler == wire.NoScheduler {
		k.runKey = job.Key
	}
	return k, nil
}

// Rejoin is Open for a hello that tells nothing new, as all of a job's but the first do. For
// any other it returns 0. It waits for no lock and no disk: the collector of a short
// launch can send nothing until it is answered, and is killed with its step.
func Rejoin(ctx context.Context, db *pgxpool.Pool, owner string, job wire.Job) (id int64, err error) {
	k, err := claimed(owner, job)
	if err != nil || job.Unwatched != "" {
		return 0, err
	}
	err = db.QueryRow(ctx, `
		WITH known AS (
			SELECT id, greeted_at FROM jobs
			WHERE cluster = $1 AND scheduler = $2 AND scheduler_id = $3 AND run_key = $4 AND attempt = $5 AND owner = $6
			  AND ended_at IS NULL AND state = 'running' AND watched
			  AND started_at <= now() - $7::interval + CASE WHEN confirmed_at IS NULL THEN '1 second' ELSE $8::interval END
			  AND CASE WHEN $10 THEN named AND name = $9 ELSE name <> '' OR $9 = '' END
			  AND (account <> '' OR $11 = '') AND (partition <> '' OR $12 = '') AND $13 IN ('', ignored_settings)
			  AND coalesce(stall_after = $14, $14 IS NULL) AND coalesce(hung_after = $15, $15 IS NULL)
			  AND coalesce(busy_after = $16, $16 IS NULL) AND counts_steps >= $17 AND no_mail >= $18
		), greeted AS (
			UPDATE jobs SET greeted_at = now()
			WHERE id = (SELECT id FROM jobs WHERE id = (SELECT id FROM known) AND ended_at IS NULL FOR NO KEY UPDATE SKIP LOCKED)
			RETURNING id
		)
		SELECT coalesce(max(id), 0), set_config('synchronous_commit', 'off', true) FROM known
		WHERE id IN (TABLE greeted) OR greeted_at > now() - $19::interval`,
		k.cluster, k.scheduler, k.schedulerID, k.runKey, k.attempt, k.owner, job.Age, clockSlack,
		label(job.Name), job.Named, label(job.Account), label(job.Partition), label(job.Ignored),
		orNull(job.StallAfter), orNull(job.HungAfter), orNull(job.BusyAfter), job.CountsSteps, job.NoMail, lateHello).Scan(&id, nil)
	if err != nil {
		return 0, fmt.Errorf("find job %s%s of %s: %w", job.SchedulerID, k.runKey, owner, err)
	}
	return id, nil
}

// rowAt finds or makes the job that was going at the given time.
func (c *change) rowAt(ctx context.Context, running time.Time) (jobRow, error) {
	rows, err := c.rows(ctx)
	if err != nil {
		return jobRow{}, err
	}
	taken := len(rows) > 0 && rows[0].live()
	i := slices.IndexFunc(rows, func(r jobRow) bool {
		return c.key.runKey != "" || r.holds(running) // a made-up key is never used twice
	})
	switch {
	case i >= 0:
		rows[i].endCertain = rows[i].endCertain || taken // its place is gone, so it cannot reopen
		return rows[i], nil
	case taken:
		c.key.runKey = unmatched
		return c.rowAt(ctx, running)
	default:
		return c.create(ctx, false)
	}
}

// greet merges a hello. What the scheduler said stays, but for a chosen name.
// Rejoin must know of everything that this can change.
func (c *change) greet(ctx context.Context, r jobRow, job wire.Job) error {
	state := r.state
	if state == wire.Pending || (state.Over() && !r.endCertain) {
		state = wire.Running
	}
	started := c.now.Add(-job.Age)
	if !r.started.IsZero() && (r.confirmed || r.started.Before(started)) {
		started = r.started
	}
	if state.Over() && started.After(r.ended) {
		started = r.ended
	}
	c.moved(r.id, r.state, state)
	if err := c.noteSuspension(ctx, r.id, r.state, state); err != nil {
		return err
	}
	_, err := c.tx.Exec(ctx, `
		UPDATE jobs SET
			watched = watched OR $11 = '', greeted_at = now(), state = $2, started_at = $3,
			ended_at = CASE WHEN $4 THEN ended_at END,
			name = CASE WHEN $6 OR name = '' THEN $5 ELSE name END,
			named = named OR $6,
			account = CASE WHEN account = '' THEN $7 ELSE account END,
			partition = CASE WHEN partition = '' THEN $8 ELSE partition END,
			stall_after = coalesce($9, stall_after),
			hung_after = coalesce($10, hung_after),
			unwatched_reason = coalesce(nullif($11, ''), unwatched_reason),
			ignored_settings = coalesce(nullif($12, ''), ignored_settings),
			busy_after = coalesce($13, busy_after), counts_steps = counts_steps OR $14, no_mail = no_mail OR $15
		WHERE id = $1`,
		r.id, state, started, state.Over(), label(job.Name), job.Named, label(job.Account), label(job.Partition),
		orNull(job.StallAfter), orNull(job.HungAfter), label(job.Unwatched), label(job.Ignored), orNull(job.BusyAfter), job.CountsSteps, job.NoMail)
	return err
}

// Reopen undoes an inferred end, for a job whose collectors are heard again. It
// does nothing to any other job, nor if a later job has taken the job's place.
func Reopen(ctx context.Context, db *pgxpool.Pool, id int64) error {
	var k key
	err := db.QueryRow(ctx, `SELECT cluster, scheduler, scheduler_id, run_key, attempt, owner FROM jobs WHERE id = $1`, id).
		Scan(&k.cluster, &k.scheduler, &k.schedulerID, &k.runKey, &k.attempt, &k.owner)
	if err == nil {
		err = transact(ctx, db, k, func(c *change) error { return c.reopen(ctx, id) })
	}
	if err != nil {
		return fmt.Errorf("reopen job %d: %w", id, err)
	}
	return nil
}

func (c *change) reopen(ctx context.Context, id int64) error {
	rows, err := c.rows(ctx)
	if err != nil || len(rows) == 0 || rows[0].id != id || rows[0].live() || rows[0].endCertain {
		return err
	}
	c.moved(id, wire.Ended, wire.Running)
	if err := c.noteSuspension(ctx, id, wire.Ended, wire.Running); err != nil {
		return err
	}
	if _, err := c.tx.Exec(ctx, `UPDATE jobs SET state = 'running', ended_at = NULL WHERE id = $1`, id); err != nil {
		return err
	}
	return c.supersedeOthers(ctx)
}
