// Package eventstest writes made-up jobs and incidents, with their events, for
// tests of what reads them.
package eventstest

import (
	"cmp"
	"crypto/rand"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Incident describes one to make. Fields left empty get plain values.
type Incident struct {
	Name, User, Partition  string
	Scheduler, SchedulerID string
	Verdict                api.Verdict
}

// Open makes a running job with an open incident, and logs that.
func Open(t testing.TB, q postgres.Querier, in Incident) events.Change {
	t.Helper()
	v := in.Verdict
	v.Health, v.Kind = cmp.Or(v.Health, api.Hung), cmp.Or(v.Kind, api.MissingRank)
	v.Summary = cmp.Or(v.Summary, "Rank 2 (n3) went on to MPI_Finalize.")
	change := events.Change{Type: events.IncidentOpened}
	err := q.QueryRow(t.Context(), `
		WITH job AS (
			INSERT INTO jobs (cluster, scheduler, scheduler_id, run_key, name, owner, partition, size, watched, health)
			VALUES ('big', $9, $8, CASE $8 WHEN '' THEN $1 ELSE '' END, $2, $3, $4, 4, true, $5) RETURNING id),
		launch AS (
			INSERT INTO launches (job_id, key, size, health, verdict) SELECT id, '1', 4, $5, $7 FROM job RETURNING id, job_id)
		INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since)
		SELECT job_id, id, $5, $6, $7, now() - interval '1 hour' FROM launch RETURNING job_id, id`,
		rand.Text(), cmp.Or(in.Name, "solver"), cmp.Or(in.User, "ann"), in.Partition, v.Health, v.Kind, v, in.SchedulerID, cmp.Or(in.Scheduler, "none")).
		Scan(&change.JobID, &change.IncidentID)
	if err != nil {
		t.Fatal(err)
	}
	return Update(t, q, change, `UPDATE jobs j SET launch_id = i.launch_id FROM incidents i WHERE i.id = $1 AND j.id = i.job_id`)
}

// Crash makes a job of ann's whose launch has crashed, and logs that.
func Crash(t testing.TB, q postgres.Querier, summary string) {
	t.Helper()
	change := events.Change{Type: events.LaunchCrashed}
	err := q.QueryRow(t.Context(), `
		WITH job AS (INSERT INTO jobs (cluster, scheduler, run_key, name, owner) VALUES ('big', 'none', $1, 'solver', 'ann') RETURNING id)
		INSERT INTO launches (job_id, key, size, health, verdict) SELECT id, '1', 4, 'crashed', $2 FROM job RETURNING job_id, id`,
		rand.Text(), api.Verdict{Health: api.Crashed, Summary: summary, Crash: &api.PostMortem{Cause: api.BySignal}}).Scan(&change.JobID, &change.LaunchID)
	if err != nil {
		t.Fatal(err)
	}
	Update(t, q, change, `SELECT $1::bigint`)
}

// Another gives an incident's job another launch with the same trouble, and logs that.
func Another(t testing.TB, q postgres.Querier, first events.Change) events.Change {
	t.Helper()
	change := events.Change{Type: events.IncidentOpened, JobID: first.JobID}
	err := q.QueryRow(t.Context(), `
		WITH launch AS (INSERT INTO launches (job_id, key, size) VALUES ($1, $2, 4) RETURNING id)
		INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since)
		SELECT job_id, launch.id, health, kind, verdict, held_since FROM launch, incidents i WHERE i.id = $3 RETURNING id`,
		first.JobID, rand.Text(), first.IncidentID).Scan(&change.IncidentID)
	if err != nil {
		t.Fatal(err)
	}
	return Update(t, q, change, `SELECT $1::bigint`)
}

// Update runs SQL with the incident's id, and logs the change.
func Update(t testing.TB, q postgres.Querier, change events.Change, sql string) events.Change {
	t.Helper()
	_, err := q.Exec(t.Context(), sql, change.IncidentID)
	if err == nil {
		err = events.Append(t.Context(), q, change)
	}
	if err != nil {
		t.Fatal(err)
	}
	return change
}
