package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// LaunchState is where a launch is in its life.
//
//	       its ranks were seen to end, or its job has ended for certain
//	Live ---------------------------------------------------------------> Ended
//	 ^ |   it has long been silent, or its job was only missed from a listing
//	 | '-----------------------------------------------------------> PresumedEnded
//	 '------------- a node is heard again within reopenWithin -------------'
//
// The row holds it in ended_at, which is null exactly while Live, and end_inferred,
// which is set exactly while PresumedEnded. These always hold:
//
//   - Ingest adds a launch, Live, when it first hears of it (FindLaunch).
//   - Only the judge that holds the job's lease ends it (QueueVerdict), and in the same
//     transaction gives it its last verdict and resolves its incident.
//   - Ended is final. A launch whose job has ended for certain is never reopened.
//   - Reopening a launch reopens the incident that ended with it, and then its job.
//   - A job that neither a scheduler nor `rankwatch run` will end is presumed to have
//     ended soon after its last launch (Sweep).
type LaunchState uint8

// The states of a launch.
const (
	Live LaunchState = iota
	Ended
	PresumedEnded
)

// presumedEnded is true of a job j whose end nobody has told us of: not its scheduler,
// which would have confirmed it, nor `rankwatch run`, nor a later holder of its id.
const presumedEnded = `(j.state = 'ended' AND NOT j.end_certain AND j.confirmed_at IS NULL)`

const (
	// A job that nothing else will end does so this long after its last launch,
	// or after its last hello if it has had none.
	nextLaunchWithin  = 15 * time.Second
	firstLaunchWithin = 10 * time.Minute
	// reopenWithin is how long after a presumed end news can undo it.
	reopenWithin = 7 * 24 * time.Hour
)

// Launch is what a diagnosis needs to know of a launch and its job.
type Launch struct {
	ID, JobID int64
	Owner     string
	Size      int
	StartedAt time.Time
	ResumedAt *time.Time
	Scheduler wire.Scheduler
	JobState  wire.JobState
	EndReason wire.EndReason
	// Scheduled is set if a scheduler will report on the job. ListedAt is when its poller last did.
	Scheduled bool
	ListedAt  *time.Time
	// JobEndedAt is nil for a job whose end is only presumed.
	JobEndedAt *time.Time
	// NextLaunchAt, of a launch that is not heard, is when its job last started
	// another on one of its nodes.
	NextLaunchAt       *time.Time
	Cluster, Partition string
	Cores              int
	JobEndsAt          *time.Time // at its time limit
	// Alone is set by the judge, if the job has no other live launch.
	Alone bool
	// The job's own settings, or zero.
	StallAfter, HungAfter, BusyAfter time.Duration
	CountsSteps                      bool
	// Recovered is of this job, and Earlier of its user's last runs of the same program.
	Recovered, Earlier Waits
}

// Waits are the longest hold-ups that a job has got over by itself: with nobody seen to
// work, and while ranks worked.
type Waits struct{ Blocked, Busy time.Duration }

// LaunchColumns is what Launch.Targets reads, of a launch l and its job j.
const LaunchColumns = `l.id, l.job_id, j.owner, l.size, l.started_at, greatest(l.resumed_at, j.resumed_at),
	j.scheduler, j.state, j.end_reason, ` + Scheduled + `, ` + ListedAt + `, CASE WHEN NOT ` + presumedEnded + ` THEN j.ended_at END,
	CASE WHEN l.health = 'unknown' AND l.judged_at IS NOT NULL THEN (
		SELECT later.started_at FROM launches later
		WHERE later.job_id + 0 = j.id AND later.id > l.id AND EXISTS (
			SELECT FROM launch_nodes n JOIN launch_nodes own USING (node) WHERE n.launch_id = later.id AND own.launch_id = l.id OFFSET 0)
		ORDER BY later.id DESC LIMIT 1) END,
	j.cluster, j.partition, j.cores, j.started_at + j.time_limit,
	coalesce(j.stall_after, '0'), coalesce(j.hung_after, '0'), coalesce(j.busy_after, '0'), j.counts_steps,
	coalesce(j.recovered_wait, '0'), coalesce(j.recovered_work, '0'), coalesce(l.earlier_wait, '0'), coalesce(l.earlier_work, '0')`

// Targets is where to scan LaunchColumns.
func (l *Launch) Targets() []any {
	return []any{&l.ID, &l.JobID, &l.Owner, &l.Size, &l.StartedAt, &l.ResumedAt, (*string)(&l.Scheduler), (*string)(&l.JobState), (*string)(&l.EndReason),
		&l.Scheduled, &l.ListedAt, &l.JobEndedAt, &l.NextLaunchAt, &l.Cluster, &l.Partition, &l.Cores, &l.JobEndsAt,
		&l.StallAfter, &l.HungAfter, &l.BusyAfter, &l.CountsSteps,
		&l.Recovered.Blocked, &l.Recovered.Busy, &l.Earlier.Blocked, &l.Earlier.Busy}
}

// ReopenLaunches makes live again the launches that have been heard since their presumed
// end. It returns their ids, and when each had ended.
func ReopenLaunches(ctx context.Context, tx pgx.Tx) (ids []int64, endedAt []time.Time, err error) {
	err = tx.QueryRow(ctx, `
		WITH heard AS (
			SELECT l.id, l.ended_at FROM launches l JOIN jobs j ON j.id = l.job_id
			WHERE l.end_inferred AND l.ended_at > now() - $1::interval AND (j.ended_at IS NULL OR `+presumedEnded+`)
			  AND EXISTS (SELECT FROM launch_nodes n JOIN latest_frames f ON f.node_id = n.id
			              WHERE n.launch_id = l.id AND f.at > l.ended_at)
			FOR NO KEY UPDATE OF l SKIP LOCKED
		), reopened AS (
			UPDATE launches l SET ended_at = NULL, end_inferred = false FROM heard WHERE l.id = heard.id
		)
		SELECT array_agg(id), array_agg(ended_at) FROM heard`, reopenWithin).Scan(&ids, &endedAt)
	return ids, endedAt, err
}

// Sweep makes jobs follow their launches: it reopens those presumed ended that have a
// live one, and presumes the end of those that have long had none. Silence counts
// only while we have been listening.
func Sweep(ctx context.Context, db *pgxpool.Pool, listenedFor time.Duration) error {
	revived := postgres.ForEachID(ctx, db, func(id int64) error { return Reopen(ctx, db, id) }, `
		SELECT DISTINCT j.id FROM launches l JOIN jobs j ON j.id = l.job_id WHERE l.ended_at IS NULL AND `+presumedEnded)
	if listenedFor < nextLaunchWithin {
		return revived
	}
	return errors.Join(revived, postgres.ForEachID(ctx, db, func(id int64) error { return End(ctx, db, id, wire.Ended, nil) }, `
		SELECT j.id FROM jobs j
		CROSS JOIN LATERAL (SELECT max(ended_at) AS ended_at FROM launches WHERE job_id = j.id) last
		WHERE j.ended_at IS NULL AND `+MereClaim+` AND NOT `+Scheduled+`
		  AND NOT EXISTS (SELECT FROM launches WHERE job_id = j.id AND ended_at IS NULL)
		  AND greatest(last.ended_at, j.greeted_at, j.created_at)
		      < now() - CASE WHEN last.ended_at IS NULL THEN $2::interval ELSE $1::interval END
		LIMIT 500`, nextLaunchWithin, firstLaunchWithin))
}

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
func QueueRecovery(batch *pgx.Batch, jobID int64, waits Waits) {
	batch.Queue(`UPDATE jobs SET recovered_wait = greatest(recovered_wait, $2), recovered_work = greatest(recovered_work, $3) WHERE id = $1`,
		jobID, waits.Blocked, waits.Busy)
}

// QueueHealth lets the least healthy live launch speak for each job, or else the last.
func QueueHealth(batch *pgx.Batch, jobIDs []int64) {
	batch.Queue(`
		UPDATE jobs j SET launch_id = l.id, size = l.size, health = l.health
		FROM unnest($1::bigint[]) job, LATERAL (
			SELECT job_id, id, size, health FROM (
				SELECT * FROM launches WHERE job_id = job AND ended_at IS NULL
				UNION ALL
				(SELECT * FROM launches WHERE job_id + 0 = job AND ended_at IS NOT NULL ORDER BY withdrawn, ended_at DESC, id DESC LIMIT 1)) candidates
			ORDER BY withdrawn, ended_at IS NULL DESC, array_position($2::text[], health) DESC, id DESC LIMIT 1) l
		WHERE j.id = l.job_id AND j.id = ANY($1) AND (j.launch_id, j.size, j.health) IS DISTINCT FROM (l.id, l.size, l.health)`, jobIDs, api.AllHealths())
}
