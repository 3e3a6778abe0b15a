package judge

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// leaseTime is how long after a server's death its jobs pass to the others.
	leaseTime  = 5 * time.Second
	renewEvery = 900 * time.Millisecond
)

// keepLeases renews this server's leases and takes or sheds jobs, so that the
// servers hold about as many each.
func (j *Judge) keepLeases(ctx context.Context) error {
	if time.Since(j.leasedAt) < renewEvery {
		return nil
	}
	if err := j.renew(ctx); err != nil {
		return err
	}
	var batch pgx.Batch
	batch.Queue(`DELETE FROM judges WHERE id IN (SELECT id FROM judges WHERE expires_at < now() FOR UPDATE SKIP LOCKED)`)
	batch.Queue(`
		WITH live AS (SELECT DISTINCT job_id FROM launches WHERE ended_at IS NULL),
		mine AS (SELECT job_id FROM job_leases WHERE judge = $1),
		room AS (
			SELECT ceil((SELECT count(*) FROM live)::float / greatest((SELECT count(*) FROM judges WHERE expires_at >= now()), 1))::int
			       - (SELECT count(*) FROM mine JOIN live USING (job_id)) AS jobs),
		shed AS (
			DELETE FROM job_leases WHERE judge = $1 AND job_id IN (
				(SELECT job_id FROM mine EXCEPT SELECT job_id FROM live)
				UNION ALL
				(SELECT job_id FROM mine ORDER BY job_id DESC LIMIT (SELECT greatest(-jobs - 1, 0) FROM room))))
		INSERT INTO job_leases (job_id, judge)
		SELECT job_id, $1 FROM (SELECT job_id FROM live EXCEPT SELECT job_id FROM job_leases) free
		ORDER BY job_id LIMIT (SELECT greatest(jobs, 0) FROM room)
		ON CONFLICT DO NOTHING`, j.id)
	if err := j.db.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("share out the jobs: %w", err)
	}
	j.leasedAt = time.Now()
	return nil
}

// renew extends all of this server's leases at once.
func (j *Judge) renew(ctx context.Context) error {
	if time.Since(j.renewedAt) < renewEvery {
		return nil
	}
	tag, err := j.db.Exec(ctx, `UPDATE judges SET expires_at = now() + $2 WHERE id = $1`, j.id, leaseTime)
	if err == nil && tag.RowsAffected() == 0 {
		// Others may have judged our jobs meanwhile, so what we remember is void.
		clear(j.trackers)
		_, err = j.db.Exec(ctx, `INSERT INTO judges (id, expires_at) VALUES ($1, now() + $2)`, j.id, leaseTime)
	}
	if err != nil {
		return fmt.Errorf("renew the leases: %w", err)
	}
	j.renewedAt = time.Now()
	return nil
}

// releaseLeases frees this server's jobs without the others having to wait.
func (j *Judge) releaseLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if _, err := j.db.Exec(ctx, `DELETE FROM judges WHERE id = $1`, j.id); err != nil {
		j.log.Debug("cannot give up the leases; they will expire", "error", err)
	}
}

// holdLeases returns which of the jobs are still ours, and keeps them so until
// the transaction ends.
func (j *Judge) holdLeases(ctx context.Context, tx pgx.Tx, jobIDs []int64) ([]int64, error) {
	// A server that freezes in here must not keep the others from taking over.
	if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '4s'`); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, `
		SELECT jobs.id FROM job_leases l JOIN jobs ON jobs.id = l.job_id
		WHERE l.judge = $1 AND l.job_id = ANY($2) ORDER BY jobs.id
		FOR KEY SHARE OF l FOR NO KEY UPDATE OF jobs`, j.id, jobIDs)
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}
