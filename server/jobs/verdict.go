package jobs

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Judgement is a launch's verdict, and what comes with it.
type Judgement struct {
	Verdict   *api.Verdict
	JudgedAt  time.Time // may be earlier than At, for the verdict that a killed launch keeps
	Thumbnail []byte
	At        time.Time
	State     LaunchState
	Resumed   bool // it has just stopped looking suspended
}

// QueueVerdict stores a judgement of a live launch.
func QueueVerdict(batch *pgx.Batch, launchID int64, j Judgement) {
	batch.Queue(`
		UPDATE launches SET health = $2, verdict = `+output.UnlessRemoved("$3", "launches.job_id")+`, judged_at = $4, thumbnail = $5,
			resumed_at = CASE WHEN $7 THEN $6 ELSE resumed_at END,
			ended_at = CASE WHEN $8 THEN $6::timestamptz END, end_inferred = $9
		WHERE id = $1`,
		launchID, j.Verdict.Health, postgres.JSON(j.Verdict), j.JudgedAt, j.Thumbnail, j.At, j.Resumed, j.State != Live, j.State == PresumedEnded)
}

// QueueRecovery notes a hold-up that a job has got over by itself.
func QueueRecovery(batch *pgx.Batch, jobID int64, wait time.Duration) {
	batch.Queue(`UPDATE jobs SET recovered_wait = greatest(recovered_wait, $2) WHERE id = $1`, jobID, wait)
}

// QueueHealth lets the least healthy live launch speak for each job, or else the last.
func QueueHealth(batch *pgx.Batch, jobIDs []int64) {
	batch.Queue(`
		UPDATE jobs j SET launch_id = l.id, size = l.size, health = l.health
		FROM (SELECT DISTINCT ON (job_id) job_id, id, size, health FROM launches WHERE job_id = ANY($1)
		      ORDER BY job_id, ended_at IS NULL DESC,
		               CASE WHEN ended_at IS NULL THEN array_position($2::text[], health) END DESC,
		               ended_at DESC, id DESC) l
		WHERE j.id = l.job_id AND (j.launch_id, j.size, j.health) IS DISTINCT FROM (l.id, l.size, l.health)`, jobIDs, api.AllHealths())
}
