package judge

import (
	"context"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
)

// Acknowledge records that someone is looking at an incident. The first to say so stays on it.
func Acknowledge(ctx context.Context, q postgres.Querier, id int64, by string) error {
	return updateIncident(ctx, q, id, `
		UPDATE incidents SET acknowledged_by = coalesce(acknowledged_by, $2), acknowledged_at = coalesce(acknowledged_at, now())
		WHERE id = $1`, by)
}

// Mute keeps an incident, and any other of its job, out of chat for a while. Zero unmutes it.
func Mute(ctx context.Context, q postgres.Querier, id int64, period time.Duration) error {
	return updateIncident(ctx, q, id, `
		UPDATE incidents SET muted_until = now() + nullif($2::interval, '0') WHERE id = $1`, period)
}

func updateIncident(ctx context.Context, q postgres.Querier, id int64, sql string, value any) error {
	tag, err := q.Exec(ctx, sql, id, value)
	if err != nil {
		return fmt.Errorf("update incident %d: %w", id, err)
	}
	if tag.RowsAffected() == 0 {
		return fmt.Errorf("incident %d: %w", id, problem.ErrNotFound)
	}
	return nil
}

// ForgetOutput takes a job's own lines out of its incidents.
func ForgetOutput(ctx context.Context, q postgres.Querier, jobID int64) error {
	_, err := q.Exec(ctx, `UPDATE incidents SET verdict = without_output(verdict) WHERE job_id = $1 AND verdict <> without_output(verdict)`, jobID)
	return err
}
