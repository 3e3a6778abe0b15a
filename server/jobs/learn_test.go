package jobs

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestALaunchLearnsOnlyFromItsOwnersRunsOfItsProgram(t *testing.T) {
	db := pgtest.New(t)
	run := func(owner, program string, recovered time.Duration) Waits {
		var l Launch
		err := db.QueryRow(t.Context(), `
			WITH job AS (
				INSERT INTO jobs (cluster, scheduler, run_key, owner, recovered_wait, recovered_work)
				VALUES ('big', 'none', $1, $2, $3, 2 * $3::interval) RETURNING id)
			INSERT INTO launches (job_id, key, size) SELECT id, '1', 4 FROM job RETURNING job_id, id`, rand.Text(), owner, recovered).Scan(&l.JobID, &l.ID)
		if err == nil {
			err = learnProgram(t.Context(), db, l.JobID, l.ID, program, "app")
		}
		if err == nil {
			err = db.QueryRow(t.Context(), `SELECT `+LaunchColumns+` FROM launches l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1`, l.ID).Scan(l.Targets()...)
		}
		if err != nil {
			t.Fatal(err)
		}
		return l.Earlier
	}
	run("ann", "solver", time.Minute)
	run("ann", "mesher", time.Hour)
	if got := run("bob", "solver", time.Hour); got != (Waits{}) {
		t.Errorf("a first run has learnt %+v", got)
	}
	if got := run("ann", "solver", 0); got != (Waits{time.Minute, 2 * time.Minute}) {
		t.Errorf("a second run has learnt %+v", got)
	}
}
