// Package jobs is the only writer of jobs, launches, their nodes and ranks, and what they used. It
// merges what collectors claim with what the scheduler knows, in either order, and
// every call is safe to repeat. launch.go has the states of a launch.
//
// A job is one attempt of one scheduler id by one user. Ids wrap and
// anyone can claim any id, so two reports are of the same job only when owner
// and start time agree too.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// ErrInvalid is wrapped by every error that is the sender's fault.
var ErrInvalid = errors.New("invalid job")

// Blame turns an error that is the sender's fault into a refusal with that status.
func Blame(err error, status int) error {
	if errors.Is(err, ErrInvalid) {
		return api.Refuse(status, "%v", err)
	}
	return err
}

// key names the rows that may be the same job.
type key struct {
	cluster     string
	scheduler   wire.Scheduler
	schedulerID string
	runKey      string
	attempt     int
	owner       string
}

// change is one transaction on the rows of one scheduler id.
type change struct {
	tx  pgx.Tx
	key key
	now time.Time // on the database's clock
	// news is held back until the end, as the event log requires.
	news []events.Change
}

// transact runs do with the id locked, so that the hellos of a thousand nodes
// and the scheduler's record make one row between them.
func transact(ctx context.Context, db *pgxpool.Pool, k key, do func(*change) error) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		c := &change{tx: tx, key: k}
		name := fmt.Sprintf("job %q %s %q %q", k.cluster, k.scheduler, k.schedulerID, k.runKey)
		err := tx.QueryRow(ctx, `SELECT now() FROM pg_advisory_xact_lock(hashtextextended($1, 0))`, name).Scan(&c.now)
		if err != nil {
			return err
		}
		if err := do(c); err != nil {
			return err
		}
		return events.Append(ctx, tx, c.news...)
	})
}

// rows lists the rows under the key: the live one first, then the latest.
func (c *change) rows(ctx context.Context) ([]jobRow, error) {
	// The || keeps Postgres from going by the owner, who may have a very large array.
	rows, _ := c.tx.Query(ctx, `
		SELECT id, state, started_at, ended_at, greeted_at, confirmed_at IS NOT NULL, end_certain, end_reason <> ''
		FROM jobs
		WHERE cluster = $1 AND scheduler = $2 AND scheduler_id = $3 AND run_key = $4 AND attempt = $5 AND owner || '' = $6
		ORDER BY ended_at DESC NULLS FIRST, id DESC LIMIT 16 FOR NO KEY UPDATE`,
		c.key.cluster, c.key.scheduler, c.key.schedulerID, c.key.runKey, c.key.attempt, c.key.owner)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (r jobRow, err error) {
		err = row.Scan(&r.id, &r.state, orZero(&r.started), orZero(&r.ended), orZero(&r.greeted), &r.confirmed, &r.endCertain, &r.explained)
		return r, err
	})
}

// create adds a row. One that is over already is never live, not even for a
// moment, because a later job may hold that place.
func (c *change) create(ctx context.Context, over bool) (jobRow, error) {
	r := jobRow{state: wire.Pending}
	err := c.tx.QueryRow(ctx, `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, run_key, attempt, owner, state, ended_at)
		VALUES ($1, $2, $3, $4, $5, $6, 'pending', CASE WHEN $7 THEN now() END) RETURNING id`,
		c.key.cluster, c.key.scheduler, c.key.schedulerID, c.key.runKey, c.key.attempt, c.key.owner, over).Scan(&r.id)
	return r, err
}

func (c *change) moved(id int64, from, to wire.JobState) {
	if active(to) && !active(from) {
		c.news = append(c.news, events.Change{Type: events.JobStarted, JobID: id})
	}
	if to.Over() && !from.Over() {
		c.news = append(c.news, events.Change{Type: events.JobEnded, JobID: id})
	}
}

// supersede ends a live job whose id has passed to a later one.
func (c *change) supersede(ctx context.Context, id int64) error {
	c.moved(id, wire.Running, wire.Ended)
	_, err := c.tx.Exec(ctx, `UPDATE jobs SET state = 'ended', ended_at = now(), end_certain = true WHERE id = $1`, id)
	return err
}

// supersedeOthers ends the live rows that cannot be running beside another of
// the same id: an owner's earlier attempts, and, among those that the scheduler
// vouched for, the earlier holders of a wrapped id. A mere claim thus never ends
// another user's job.
func (c *change) supersedeOthers(ctx context.Context) error {
	if c.key.scheduler == wire.NoScheduler {
		return nil
	}
	return postgres.ForEachID(ctx, c.tx, func(id int64) error { return c.supersede(ctx, id) }, `
		SELECT DISTINCT old.id
		FROM jobs old JOIN jobs later USING (cluster, scheduler, scheduler_id, run_key)
		WHERE cluster = $1 AND scheduler = $2 AND scheduler_id = $3
		  AND old.ended_at IS NULL AND later.ended_at IS NULL
		  AND CASE WHEN old.confirmed_at IS NOT NULL AND later.confirmed_at IS NOT NULL AND old.started_at <> later.started_at
		           THEN old.started_at < later.started_at
		           ELSE old.owner = later.owner AND old.attempt < later.attempt
		                AND (later.started_at IS NULL OR later.started_at > old.started_at - $4::interval OR old.started_at IS NULL)
		      END`,
		c.key.cluster, c.key.scheduler, c.key.schedulerID, clockSlack)
}

// End ends a job. With wire.Ended the end counts as inferred: a later hello or
// record of the same job reopens the job. Any other state is the word of
// `rankwatch run`, which is final for a job with no scheduler, and is ignored
// for a scheduler's job because that may go on to another launch.
func End(ctx context.Context, db *pgxpool.Pool, id int64, state wire.JobState, exitCode *int) error {
	if !state.Known() || !state.Over() {
		return fmt.Errorf("%w: %q is not a final state", ErrInvalid, state)
	}
	if err := wire.CheckExitCode(exitCode); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		var was wire.JobState
		var scheduler wire.Scheduler
		err := tx.QueryRow(ctx, `SELECT state, scheduler FROM jobs WHERE id = $1 FOR NO KEY UPDATE`, id).Scan(&was, &scheduler)
		if err != nil {
			return err
		}
		certain := state != wire.Ended
		if (certain && scheduler != wire.NoScheduler) || (was.Over() && (was != wire.Ended || !certain)) {
			return nil
		}
		_, err = tx.Exec(ctx, `
			UPDATE jobs SET state = $2, exit_code = $3, ended_at = coalesce(ended_at, now()), end_certain = $4 WHERE id = $1`,
			id, state, exitCode, certain)
		if err != nil || was.Over() {
			return err
		}
		return events.Append(ctx, tx, events.Change{Type: events.JobEnded, JobID: id})
	})
	if err != nil {
		return fmt.Errorf("end job %d: %w", id, err)
	}
	return nil
}

// orZero scans NULL as the zero time.
func orZero(t *time.Time) any { return (*zeronull.Timestamptz)(t) }

func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
