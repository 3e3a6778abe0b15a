package judge

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
)

// Acknowledge records that someone is looking at an incident. The first to say so stays on it.
func Acknowledge(ctx context.Context, q postgres.Querier, id int64, by string) error {
	return updateIncident(ctx, q, id, `
		UPDATE incidents SET acknowledged_by = coalesce(acknowledged_by, $2), acknowledged_at = coalesce(acknowledged_at, now())
		WHERE id = $1`, by)
}

// Mute keeps all incidents of an incident's job out of chat, from now until a period is over. Zero unmutes them.
func Mute(ctx context.Context, q postgres.Querier, id int64, period time.Duration) error {
	return updateIncident(ctx, q, id, `
		UPDATE incidents SET muted_until = now() + $2::interval
		WHERE job_id = (SELECT job_id FROM incidents WHERE id = $1) AND (id = $1 OR muted_until IS NOT NULL)`, period)
}

// EndMutes clears those that have run out. Their jobs' open incidents are then news again, for
// the routes that have not heard of them.
func EndMutes(ctx context.Context, tx pgx.Tx) error {
	rows, _ := tx.Query(ctx, `
		WITH ended AS (
			UPDATE incidents SET muted_until = NULL
			WHERE id IN (SELECT id FROM incidents WHERE muted_until <= now() FOR UPDATE SKIP LOCKED) RETURNING job_id)
		SELECT $1::text, job_id, id, 0, '' FROM incidents WHERE job_id IN (SELECT job_id FROM ended) AND resolved_at IS NULL ORDER BY id`,
		events.IncidentChanged)
	news, err := pgx.CollectRows(rows, pgx.RowToStructByPos[events.Change])
	if err != nil {
		return fmt.Errorf("end the mutes that have run out: %w", err)
	}
	return events.Append(ctx, tx, news...)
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
