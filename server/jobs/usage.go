package jobs

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const storedAtOnce = 2000

// StoreUsage moves some jobs that are over from the view open_usage to the table usage, where they
// outlive retention. It reports whether there may be more.
func StoreUsage(ctx context.Context, db *pgxpool.Pool) (more bool, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		var ids []int64
		err := tx.QueryRow(ctx, `
			SELECT array_agg(id) FROM (
				SELECT id FROM jobs j
				WHERE NOT in_usage AND started_at IS NOT NULL AND ended_at < now() - interval '1 min'
				  AND NOT EXISTS (SELECT FROM launches WHERE job_id = j.id AND ended_at IS NULL)
				  AND NOT EXISTS (SELECT FROM actions WHERE job_id = j.id AND settled_at IS NULL)
				ORDER BY ended_at LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED) over`, storedAtOnce).Scan(&ids)
		if more = len(ids) == storedAtOnce; err != nil || len(ids) == 0 {
			return err
		}
		_, err = tx.Exec(ctx, `
			WITH stored AS (INSERT INTO usage SELECT * FROM open_usage WHERE job_id = ANY ($1))
			UPDATE jobs SET in_usage = true WHERE id = ANY ($1)`, pgx.QueryExecModeCacheDescribe, ids)
		return err
	})
	if err != nil {
		return false, fmt.Errorf("store what finished jobs have used: %w", err)
	}
	return more, nil
}

// noteSuspension leaves one open if the job ends in it.
func (c *change) noteSuspension(ctx context.Context, id int64, from, to wire.JobState) (err error) {
	switch {
	case to == wire.Suspended && from != wire.Suspended:
		_, err = c.tx.Exec(ctx, `INSERT INTO suspensions VALUES ($1, now()) ON CONFLICT DO NOTHING`, id)
	case to == wire.Running && from != wire.Running && from != wire.Pending:
		_, err = c.tx.Exec(ctx, `UPDATE suspensions SET ended_at = now() WHERE job_id = $1 AND ended_at IS NULL`, id)
	}
	return err
}
