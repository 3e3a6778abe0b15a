package judge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
)

// pollerLag is how long a poller may take to report a suspension.
const pollerLag = 20 * time.Second

// subject is what the database says of a launch and its job.
type subject struct {
	launchID, jobID int64
	size            int
	startedAt       time.Time
	resumedAt       *time.Time
	scheduler       wire.Scheduler
	state           wire.JobState
	// polled is set if a scheduler has vouched for the job, and so will report on it.
	polled bool
	// jobEndedAt is nil for a job whose end is only inferred.
	jobEndedAt *time.Time
	// nextLaunchAt, of a launch that is not heard, is when its job last started
	// another on one of its nodes.
	nextLaunchAt                         *time.Time
	stallAfter, hungAfter, recoveredWait time.Duration
}

// subjectColumns is what subject.targets reads, of a launch l and its job j.
const subjectColumns = `l.id, l.job_id, l.size, l.started_at, greatest(l.resumed_at, j.resumed_at),
	j.scheduler, j.state, j.confirmed_at IS NOT NULL,
	CASE WHEN j.end_certain OR j.state <> 'ended' OR j.confirmed_at IS NOT NULL THEN j.ended_at END,
	CASE WHEN l.health = 'unknown' THEN (
		SELECT max(later.started_at) FROM launches later JOIN launch_nodes n ON n.launch_id = later.id
		WHERE later.job_id = j.id AND later.id > l.id AND n.node IN (SELECT node FROM launch_nodes WHERE launch_id = l.id)) END,
	coalesce(j.stall_after, '0'), coalesce(j.hung_after, '0'), coalesce(j.recovered_wait, '0')`

func (s *subject) targets() []any {
	return []any{&s.launchID, &s.jobID, &s.size, &s.startedAt, &s.resumedAt, (*string)(&s.scheduler), (*string)(&s.state),
		&s.polled, &s.jobEndedAt, &s.nextLaunchAt, &s.stallAfter, &s.hungAfter, &s.recoveredWait}
}

// leasedSubjects returns the live launches of this server's jobs.
func (j *Judge) leasedSubjects(ctx context.Context) ([]subject, error) {
	rows, _ := j.db.Query(ctx, `
		SELECT `+subjectColumns+`
		FROM job_leases lease JOIN jobs j ON j.id = lease.job_id JOIN launches l ON l.job_id = j.id
		WHERE lease.judge = $1 AND l.ended_at IS NULL`, j.id)
	subjects := make([]subject, 0, len(j.dockets))
	var s subject
	if _, err := pgx.ForEachRow(rows, s.targets(), func() error {
		subjects = append(subjects, s)
		return nil
	}); err != nil {
		return nil, fmt.Errorf("list the launches to judge: %w", err)
	}
	return subjects, nil
}

// clock returns the database's time, and since when silence has meant something.
func (j *Judge) clock(ctx context.Context) (now, heardSince time.Time, err error) {
	if err := j.db.QueryRow(ctx, `SELECT now()`).Scan(&now); err != nil {
		return now, heardSince, fmt.Errorf("read the database's clock: %w", err)
	}
	heardSince, err = frames.HeardSince(ctx, j.db)
	return now, heardSince, err
}

func (s subject) launch(nodes []diagnose.Node, heardSince time.Time) diagnose.Launch {
	launch := diagnose.Launch{
		Size: s.size, StartedAt: s.startedAt, Suspended: s.state == wire.Suspended, HeardSince: heardSince, Nodes: nodes,
	}
	if s.resumedAt != nil {
		launch = resumed(launch, *s.resumedAt)
	}
	if all.Info(s.scheduler).SuspendsFirstNodeOnly {
		launch.FirstNodePause = math.MaxInt64
		if s.polled {
			launch.FirstNodePause = pollerLag
		}
	}
	return launch
}

// beatInterval is the shortest time between the heartbeats of a launch's nodes.
func beatInterval(launch diagnose.Launch) (shortest time.Duration) {
	for i := range launch.Nodes {
		if interval := launch.Nodes[i].Frame.Interval; i == 0 || interval < shortest {
			shortest = interval
		}
	}
	return shortest
}

func resumed(launch diagnose.Launch, at time.Time) diagnose.Launch {
	launch.ResumedAt = at
	if at.After(launch.HeardSince) {
		launch.HeardSince = at
	}
	return launch
}

// limits are the job's own thresholds or the server's. A job that has got over a
// long wait may wait half as long again, though never longer than HungAfter.
func (s subject) limits(config Config) diagnose.Limits {
	stall, hung := cmp.Or(s.stallAfter, config.StallAfter), cmp.Or(s.hungAfter, config.HungAfter)
	return diagnose.Limits{StallAfter: max(stall, min(s.recoveredWait*3/2, hung)), HungAfter: hung}
}

// openDockets makes a docket, from what is stored, for each launch that has none.
func (j *Judge) openDockets(ctx context.Context, subjects []subject) error {
	var ids []int64
	for _, s := range subjects {
		if j.dockets[s.launchID] == nil {
			ids = append(ids, s.launchID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	rows, _ := j.db.Query(ctx, `
		SELECT l.id, l.verdict, l.thumbnail, i.verdict, i.judged_at, coalesce(i.hung_at IS NOT NULL, false)
		FROM launches l LEFT JOIN incidents i ON i.launch_id = l.id AND i.resolved_at IS NULL
		WHERE l.id = ANY($1)`, ids)
	_, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (struct{}, error) {
		var id int64
		var published, evidence *api.Verdict
		var judgedAt *time.Time
		d := &docket{}
		if err := row.Scan(&id, &published, &d.thumbnail, &evidence, &judgedAt, &d.armed); err != nil {
			return struct{}{}, err
		}
		if published != nil {
			d.published = *published
		}
		if evidence != nil {
			d.incident = &incident{verdict: *evidence, judgedAt: *judgedAt}
		}
		j.dockets[id] = d
		return struct{}{}, nil
	})
	if err != nil {
		return fmt.Errorf("read the stored verdicts: %w", err)
	}
	return nil
}
