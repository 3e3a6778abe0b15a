package notify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/events"
)

const (
	eventPage = 1000
	// claimFor outlasts a post. If the claimant dies, another server goes on after it.
	claimFor = 2 * postTimeout
	// giveUpAfter bounds the outbox of a route that stays broken.
	giveUpAfter = 24 * time.Hour
)

// outbox is one route's rows in Postgres.
type outbox struct {
	db    *pgxpool.Pool
	route Route
}

// register starts a new route at the present, so that it is not told of the past.
func (o outbox) register(ctx context.Context) error {
	_, err := o.db.Exec(ctx, `
		INSERT INTO chat_routes (name, last_event_id) SELECT $1, last_id FROM event_counter
		ON CONFLICT (name) DO NOTHING`, o.route.Name)
	return err
}

// fill moves a page of new events into the outbox, and says whether there may be more.
func (o outbox) fill(ctx context.Context) (more bool, err error) {
	err = pgx.BeginFunc(ctx, o.db, func(tx pgx.Tx) error {
		var after int64
		err := tx.QueryRow(ctx, `SELECT last_event_id FROM chat_routes WHERE name = $1 FOR UPDATE`, o.route.Name).Scan(&after)
		if err != nil {
			return err
		}
		found, err := events.After(ctx, tx, after, eventPage)
		if err != nil || len(found) == 0 {
			return err
		}
		batch := &pgx.Batch{}
		for _, e := range found {
			if o.route.Service == email {
				o.queueMail(batch, e)
			} else {
				o.queue(batch, e)
			}
		}
		batch.Queue(`UPDATE chat_routes SET last_event_id = $2 WHERE name = $1`, o.route.Name, found[len(found)-1].ID)
		more = len(found) == eventPage
		return tx.SendBatch(ctx, batch).Close()
	})
	return more, err
}

// jobIsHeld is true while the route has heard of another incident of the job, and not of its end.
const jobIsHeld = `EXISTS (
	SELECT FROM chat_outbox o WHERE route = $1 AND job_id = $6 AND incident_id <> $2 AND topic = 'opened'
	AND NOT EXISTS (SELECT FROM chat_outbox WHERE route = $1 AND incident_id = o.incident_id AND topic = 'resolved'))`

// queue gives a job one message, for the first incident that passes the filter, and a
// second when the last of those has resolved. The others get rows that count as sent.
// Word that a job will be cancelled is apart from those, and is never muted.
func (o outbox) queue(batch *pgx.Batch, e events.Event) {
	add := func(topic, condition string) {
		batch.Queue(`
			INSERT INTO chat_outbox (route, incident_id, topic, event, event_id, done_at, muted)
			SELECT $1, $2, $3, $4, $5, CASE WHEN NOT $7 AND ($8 OR held) THEN now() END, NOT $7 AND $8 AND NOT held
			FROM (SELECT `+jobIsHeld+` AS held) job WHERE `+condition+`
			ON CONFLICT DO NOTHING`, o.route.Name, e.Incident.ID, topic, e, e.ID, e.Job.ID, e.Type == events.PolicyNotice, e.Incident.Muted)
	}
	switch {
	case e.Crash != nil && o.route.wants(e):
		batch.Queue(`INSERT INTO chat_outbox (route, incident_id, topic, event, event_id) VALUES ($1, 0, $2, $3, $4) ON CONFLICT DO NOTHING`,
			o.route.Name, crashTopic(e), e, e.ID)
	case e.Type == events.PolicyNotice && o.route.wants(e):
		add(fmt.Sprint("notice ", e.ID), "true")
	case e.Incident == nil:
	case e.Type == events.IncidentResolved:
		add("resolved", "EXISTS (SELECT FROM chat_outbox WHERE route = $1 AND incident_id = $2)")
	case o.route.wants(e) && !e.Incident.Muted:
		add("opened", "true")
	}
}

// unmute lets go of the news that incidents have resolved, once their jobs are no longer muted.
func (o outbox) unmute(ctx context.Context) error {
	_, err := o.db.Exec(ctx, `
		UPDATE chat_outbox o SET muted = false, done_at = NULL, queued_at = now()
		WHERE route = $1 AND muted AND NOT EXISTS (SELECT FROM incidents WHERE job_id = o.job_id AND muted_until > now())`, o.route.Name)
	return err
}

// crashTopic is the same for all of a job's launches, of which a script may crash thousands.
func crashTopic(e events.Event) string { return fmt.Sprint("crash ", e.Job.ID) }

// untilDue says how long it is until something may be sent; idle if nothing waits.
func (o outbox) untilDue(ctx context.Context, idle time.Duration) (wait time.Duration, err error) {
	err = o.db.QueryRow(ctx, `
		SELECT CASE WHEN EXISTS (SELECT FROM chat_outbox WHERE route = name AND done_at IS NULL)
		            THEN least(next_send_at - now(), $2) ELSE $2 END
		FROM chat_routes WHERE name = $1`, o.route.Name, idle).Scan(&wait)
	return wait, err
}

// claim takes the turn to send, if it is due and something waits, and returns how many
// tries have failed in a row.
func (o outbox) claim(ctx context.Context) (taken bool, failures int, err error) {
	err = o.db.QueryRow(ctx, `
		UPDATE chat_routes SET next_send_at = now() + $2::interval
		WHERE name = $1 AND next_send_at <= now() AND EXISTS (SELECT FROM chat_outbox WHERE route = name AND done_at IS NULL)
		RETURNING failures`, o.route.Name, claimFor).Scan(&failures)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, 0, nil
	}
	return err == nil, failures, err
}

func (o outbox) waiting(ctx context.Context) ([]events.Event, error) {
	rows, _ := o.db.Query(ctx, `
		SELECT event FROM chat_outbox WHERE route = $1 AND done_at IS NULL ORDER BY event_id LIMIT $2`, o.route.Name, eventPage)
	return pgx.CollectRows(rows, pgx.RowTo[events.Event])
}

// pass gives the turn up with nothing sent.
func (o outbox) pass(ctx context.Context, pause time.Duration) error {
	_, err := o.db.Exec(ctx, `UPDATE chat_routes SET next_send_at = now() + $2::interval WHERE name = $1`, o.route.Name, pause)
	return err
}

func idsOf(all []events.Event) []int64 {
	ids := make([]int64, len(all))
	for i, e := range all {
		ids[i] = e.ID
	}
	return ids
}

// settle records how a send went, and gives the turn up for the pause.
func (o outbox) settle(ctx context.Context, sent []events.Event, failed *failure, pause time.Duration) error {
	reason, done := "", true
	if failed != nil {
		reason, done = failed.reason, failed.hopeless
	}
	batch := &pgx.Batch{}
	batch.Queue(`
		UPDATE chat_routes SET next_send_at = now() + $2::interval, last_error = $3,
		       failures = CASE WHEN $3 = '' THEN 0 ELSE failures + 1 END
		WHERE name = $1`, o.route.Name, pause, reason)
	batch.Queue(`
		UPDATE chat_outbox SET done_at = now(), refusal = nullif($3, '')
		WHERE route = $1 AND done_at IS NULL AND event_id = ANY ($2) AND ($4 OR queued_at < now() - $5::interval)`,
		o.route.Name, idsOf(sent), reason, done, giveUpAfter)
	if !done {
		// Unless the trouble is one recipient's, all that waits behind it is held up too.
		batch.Queue(`
			UPDATE chat_outbox SET refusal = $3 WHERE route = $1 AND done_at IS NULL AND refusal IS DISTINCT FROM $3 AND (event_id = ANY ($2) OR NOT $4)`,
			o.route.Name, idsOf(sent), reason, failed.personal)
	}
	return o.db.SendBatch(ctx, batch).Close()
}

// prune forgets old messages, except those of an incident that has yet to resolve, and those that it shows as undelivered.
func (o outbox) prune(ctx context.Context) error {
	_, err := o.db.Exec(ctx, `
		DELETE FROM chat_outbox o WHERE route = $1 AND done_at < now() - $2::interval AND NOT muted
		AND NOT EXISTS (SELECT FROM incidents WHERE id = o.incident_id AND (coalesce(resolved_at > now() - $2::interval, true) OR refusal IS NOT NULL))`,
		o.route.Name, giveUpAfter)
	return err
}
