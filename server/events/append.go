package events

import (
	"context"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Change names what a transaction did.
type Change struct {
	Type       Type
	JobID      int64
	IncidentID int64 // 0 for a job's start and end
	LaunchID   int64 // of a LaunchCrashed
	// Note is the text of a PolicyNotice. It follows the job's title.
	Note string
}

// Append logs changes that tx has made. Call it last: it takes a lock, held
// until commit, that makes events visible in the order of their ids.
func Append(ctx context.Context, tx postgres.Querier, changes ...Change) error {
	if len(changes) == 0 {
		return nil
	}
	batch := make([]Event, len(changes))
	for i, change := range changes {
		var err error
		if batch[i], err = describe(ctx, tx, change); err != nil {
			return fmt.Errorf("describe %s of job %d: %w", change.Type, change.JobID, err)
		}
	}
	_, err := tx.Exec(ctx, `
		WITH counter AS (UPDATE event_counter SET last_id = last_id + $1 RETURNING last_id - $1 AS base),
		appended AS (
			INSERT INTO events (id, body)
			SELECT base + n, body - 'id' FROM counter, jsonb_array_elements($2) WITH ORDINALITY AS e (body, n))
		SELECT pg_notify($3, '')`, len(batch), batch, postgres.EventsAppended)
	if err != nil {
		return fmt.Errorf("append events: %w", err)
	}
	return nil
}

func describe(ctx context.Context, tx postgres.Querier, change Change) (Event, error) {
	e := Event{Type: change.Type, Severity: Info}
	j := &e.Job
	err := tx.QueryRow(ctx, `
		SELECT clock_timestamp(), id, name, owner, account, cluster, scheduler, scheduler_id, partition, state, end_reason, health, size
		FROM jobs WHERE id = $1`, change.JobID).
		Scan(&e.At, &j.ID, &j.Name, &j.User, &j.Account, &j.Cluster, &j.Scheduler, &j.SchedulerID, &j.Partition, &j.State, &j.EndReason, &j.Health, &j.Size)
	if err == nil && change.IncidentID != 0 {
		err = describeIncident(ctx, tx, change.IncidentID, &e)
	}
	if err == nil && change.LaunchID != 0 {
		e.Crash = &Crash{LaunchID: change.LaunchID}
		err = tx.QueryRow(ctx, `
			SELECT verdict#>>'{crash,cause}', verdict->>'culprits', verdict->>'summary', coalesce(verdict->>'next_step', '')
			FROM launches WHERE id = $1`, change.LaunchID).Scan(&e.Crash.Cause, &e.Crash.Culprits, &e.Crash.Summary, &e.Crash.NextStep)
	}
	e.At = e.At.UTC().Truncate(time.Millisecond)
	e.Text = text(e, change.Note)
	return e, err
}

func describeIncident(ctx context.Context, tx postgres.Querier, id int64, e *Event) error {
	in := &Incident{ID: id}
	var verdict api.Verdict
	err := tx.QueryRow(ctx, `
		SELECT launch_id, health, kind, verdict, held_since, coalesce(resolution, ''),
		       EXISTS (SELECT FROM incidents WHERE job_id = i.job_id AND muted_until > now())
		FROM incidents i WHERE id = $1`, id).
		Scan(&in.LaunchID, &in.Health, &in.Kind, &verdict, &in.HeldSince, &in.Resolution, &in.Muted)
	in.Proved, in.Culprits, in.Summary, in.NextStep = verdict.Proved, verdict.Culprits, verdict.Summary, verdict.NextStep
	e.Incident, e.Severity = in, Warning
	if in.Health == api.Hung {
		e.Severity = Critical
	}
	return err
}
