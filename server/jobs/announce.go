package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/events"
)

// Announce merges what the scheduler knows about one job, and returns the job's
// id. Fields left empty keep their values. A running job with no start is taken
// to have started now.
func Announce(ctx context.Context, db *pgxpool.Pool, record wire.Record) (int64, error) {
	return announce(ctx, db, record, false)
}

// announce takes a fresh record, one from a listing, as true at this moment.
// Any other may have been held up, or be a repeat.
func announce(ctx context.Context, db *pgxpool.Pool, record wire.Record, fresh bool) (int64, error) {
	if err := record.Check(all.Names()); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	var id int64
	err := transact(ctx, db, keyOf(record), func(c *change) (err error) {
		id, err = c.announce(ctx, record, fresh)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("record job %s on %s: %w", record.SchedulerID, record.Cluster, err)
	}
	return id, nil
}

func keyOf(record wire.Record) key {
	return key{
		cluster: record.Cluster, scheduler: record.Scheduler, schedulerID: record.SchedulerID,
		attempt: record.Attempt, owner: record.User,
	}
}

func (c *change) announce(ctx context.Context, record wire.Record, fresh bool) (int64, error) {
	rows, err := c.rows(ctx)
	if err != nil {
		return 0, err
	}
	if record.InError && record.State == wire.Pending && len(rows) > 0 && active(rows[0].state) {
		if err := c.takeStartBack(ctx, rows[0]); err != nil {
			return 0, err
		}
		return c.announce(ctx, record, fresh)
	}
	record = dated(record, rows, c.now)
	taken := len(rows) > 0 && rows[0].live()

	i := slices.IndexFunc(rows, func(r jobRow) bool { return r.matches(record) })
	if fresh && taken && active(record.State) && rows[0].started.After(record.StartedAt) {
		i = 0 // no job can be later than the one that is going now
	}
	var r jobRow
	if i >= 0 {
		r = rows[i]
	} else if r, err = c.createFor(ctx, &record, rows); err != nil {
		return 0, err
	}
	mayReopen := !taken && (!r.endCertain || (fresh && r.state == wire.Ended))
	if err := c.merge(ctx, r, record, r.next(record, mayReopen)); err != nil {
		return 0, err
	}
	return r.id, c.supersedeOthers(ctx)
}

// takeStartBack makes a job pending again that was listed as running, and then could not be
// started. One that a collector has seen did run, and that run is over.
func (c *change) takeStartBack(ctx context.Context, r jobRow) error {
	if !r.greeted.IsZero() {
		return c.supersede(ctx, r.id)
	}
	_, err := c.tx.Exec(ctx, `UPDATE jobs SET state = 'pending', started_at = NULL, confirmed_at = NULL, nodes = '{}' WHERE id = $1`, r.id)
	return err
}

func dated(record wire.Record, rows []jobRow, now time.Time) wire.Record {
	switch {
	case record.State == wire.Pending:
		record.StartedAt, record.EndedAt = time.Time{}, time.Time{} // only estimates
	case !record.State.Over():
		record.EndedAt = time.Time{}
	case record.EndedAt.IsZero():
		record.EndedAt = now
	}
	if active(record.State) && record.StartedAt.IsZero() {
		record.StartedAt = now
		// A repeat, or a start that a collector or the job's end overtook.
		if len(rows) > 0 && rows[0].holds(now) {
			record.StartedAt = cmp.Or(rows[0].started, rows[0].ended, now)
		}
	}
	return record
}

// createFor makes the row for a record that matches none. Of it and a live job
// under the same key, the earlier one is over.
func (c *change) createFor(ctx context.Context, record *wire.Record, rows []jobRow) (jobRow, error) {
	if len(rows) > 0 && rows[0].live() {
		if rows[0].started.Before(record.StartedAt) {
			if err := c.supersede(ctx, rows[0].id); err != nil {
				return jobRow{}, err
			}
		} else if !record.State.Over() {
			record.State, record.EndedAt = wire.Ended, rows[0].started
		}
	}
	return c.create(ctx, record.State.Over())
}

func (c *change) merge(ctx context.Context, r jobRow, record wire.Record, state wire.JobState) error {
	from := r.state
	if from == wire.Pending && state.Over() && !record.StartedAt.IsZero() {
		c.moved(r.id, from, wire.Running) // it ran between two looks
	}
	c.moved(r.id, from, state)
	ended := r.ended
	if !state.Over() || (record.State.Over() && (state != from || !r.endCertain)) {
		ended = record.EndedAt
	}
	if !record.State.Over() {
		record.ExitCode, record.EndReason, record.CancelledBy = nil, "", ""
	}
	if from.Over() && !r.explained && record.EndReason != "" {
		c.news = append(c.news, events.Change{Type: events.JobOutcome, JobID: r.id})
	}
	if err := c.noteSuspension(ctx, r.id, from, state); err != nil {
		return err
	}
	if record.MailTo != nil {
		record.MailTo = new(wire.CutText(*record.MailTo, wire.MaxTextBytes))
	}
	_, err := c.tx.Exec(ctx, `
		UPDATE jobs SET
			resumed_at = CASE WHEN state = 'suspended' AND $2 = 'running' THEN now() ELSE resumed_at END,
			state = $2, ended_at = $3, end_certain = $3::timestamptz IS NOT NULL AND (end_certain OR $4),
			started_at = coalesce($5, started_at),
			confirmed_at = coalesce(confirmed_at, CASE WHEN $5::timestamptz IS NOT NULL THEN now() END),
			name = CASE WHEN named OR $6 = '' THEN name ELSE $6 END,
			account = coalesce(nullif($7, ''), account),
			partition = coalesce(nullif($8, ''), partition),
			nodes = coalesce(nullif($9::text[], '{}'), nodes),
			cores = coalesce(nullif($10, 0), cores),
			time_limit = coalesce($11, time_limit),
			exit_code = coalesce(exit_code, $12),
			end_reason = coalesce(nullif($13, ''), end_reason), cancelled_by = coalesce(nullif($14, ''), cancelled_by),
			mail_to = coalesce($15, mail_to)
		WHERE id = $1`,
		r.id, state, orNull(ended), record.State.Over(), orNull(record.StartedAt),
		label(record.Name), label(record.Account), label(record.Partition), shortHosts(record.Nodes), record.Cores,
		orNull(time.Duration(record.TimeLimitS)*time.Second), record.ExitCode, record.EndReason, label(record.CancelledBy), record.MailTo)
	return err
}

func shortHosts(hosts []string) []string {
	short := make([]string, len(hosts))
	for i, host := range hosts {
		short[i] = wire.ShortHost(host)
	}
	return short
}

// maxLabel bounds the free text of a job, in bytes.
const maxLabel = 256

// label makes free text fit for Postgres. A job is not refused for its name.
func label(text string) string { return wire.CutText(text, maxLabel) }
