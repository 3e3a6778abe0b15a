package judge

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/efficiency"
	"github.com/rankwatch/rankwatch/server/jobs"
)

func (j *Judge) leasedLaunches(ctx context.Context) ([]jobs.Launch, error) {
	rows, _ := j.db.Query(ctx, `
		SELECT `+jobs.LaunchColumns+`
		FROM job_leases lease JOIN jobs j ON j.id = lease.job_id JOIN launches l ON l.job_id = j.id
		WHERE lease.judge = $1 AND l.ended_at IS NULL`, j.id)
	launches := make([]jobs.Launch, 0, len(j.trackers))
	inJob := map[int64]int{}
	var s jobs.Launch
	if _, err := pgx.ForEachRow(rows, s.Targets(), func() error {
		launches = append(launches, s)
		inJob[s.JobID]++
		return nil
	}); err != nil {
		return nil, fmt.Errorf("list the launches to judge: %w", err)
	}
	for i := range launches {
		launches[i].Alone = inJob[launches[i].JobID] == 1
	}
	return launches, nil
}

// loadTrackers makes a tracker, from what is stored, for each launch that has none.
func (j *Judge) loadTrackers(ctx context.Context, launches []jobs.Launch) error {
	var ids []int64
	for _, s := range launches {
		if j.trackers[s.ID] == nil {
			ids = append(ids, s.ID)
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
		t := &tracker{turn: turn{judgedAt: time.Now()}}
		if err := row.Scan(&id, &published, &t.thumbnail, &evidence, &judgedAt, &t.armed); err != nil {
			return struct{}{}, err
		}
		if published != nil {
			t.published, t.summary.meter = *published, efficiency.Resume(*published)
		}
		if evidence != nil {
			t.incident = &incident{verdict: *evidence, judgedAt: *judgedAt}
		}
		j.trackers[id] = t
		return struct{}{}, nil
	})
	if err != nil {
		return fmt.Errorf("read the stored verdicts: %w", err)
	}
	return nil
}
