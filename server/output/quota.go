package output

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/indexed"
)

// Trim brings each job that has passed its quota of bytes back to three
// quarters of it. Only the longest streams are cut, so that one rank's flood
// costs the others nothing, and each keeps its start and its latest output.
func Trim(ctx context.Context, db *pgxpool.Pool, quota int64) error {
	// A job of very many streams may stay over its quota, as each keeps two
	// rows. It is trimmed again only once it has grown.
	rows, _ := db.Query(ctx, `SELECT job_id FROM output_usage WHERE bytes > $1 AND bytes > trimmed + $1 / 4`, quota)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return fmt.Errorf("find jobs over their quota of output: %w", err)
	}
	var failures []error
	for _, id := range ids {
		err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return trimJob(ctx, tx, id, quota/4*3) })
		if err != nil {
			failures = append(failures, fmt.Errorf("trim the output of job %d: %w", id, err))
		}
	}
	return errors.Join(failures...)
}

// trimJob leaves the job's row of usage alone until its last statement, so that
// new output does not wait for it.
func trimJob(ctx context.Context, tx pgx.Tx, jobID, target int64) error {
	var ours bool
	err := tx.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock(hashtextextended('trim ' || $1::bigint, 0))`, jobID).Scan(&ours)
	if err != nil || !ours {
		return err
	}
	rows, _ := tx.Query(ctx, `SELECT sum(length(data) + $2) FROM output WHERE job_id = $1 GROUP BY launch_id, rank, stream`,
		jobID, rowOverhead)
	sizes, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	var freed int64
	err = indexed.SQL(`
		WITH placed AS (
			SELECT id, sum(cost) OVER (stream ORDER BY id) AS through, sum(cost) OVER stream AS total, cost
			FROM (SELECT id, launch_id, rank, stream, length(data) + $2 AS cost FROM output WHERE job_id = $1) o
			WINDOW stream AS (PARTITION BY launch_id, rank, stream)
		), deleted AS (
			DELETE FROM output WHERE job_id = $1 AND id = ANY(ARRAY(
				SELECT id FROM placed WHERE through - cost > $3::bigint / 4 AND total - through > $3 - $3 / 4))
			RETURNING length(data) + $2 AS cost
		)
		SELECT coalesce(sum(cost), 0) FROM deleted`, jobID, rowOverhead, fairShare(sizes, target)).Scan(ctx, tx, &freed)
	if err != nil {
		return err
	}
	kept := -freed
	for _, size := range sizes {
		kept += size
	}
	_, err = tx.Exec(ctx, `UPDATE output_usage SET bytes = bytes - $2, trimmed = $3 WHERE job_id = $1`, jobID, freed, kept)
	return err
}

// fairShare returns the size to which the largest streams must be cut so that
// all of them together fit in target.
func fairShare(sizes []int64, target int64) int64 {
	left := target
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := left / int64(len(sizes)-i); size > share {
			return share
		}
		left -= size
	}
	return target
}

// Expire deletes all of a job's output, in steps that hold no lock for long.
func Expire(ctx context.Context, db *pgxpool.Pool, jobID int64) error {
	const step = 5000
	for deleted := step; deleted == step; {
		err := indexed.SQL(`
			WITH deleted AS (
				DELETE FROM output WHERE job_id = $1 AND id = ANY(ARRAY(SELECT id FROM output WHERE job_id = $1 ORDER BY id LIMIT $2))
				RETURNING length(data) + $3 AS cost
			), counted AS (
				UPDATE output_usage SET expired = true, trimmed = 0, bytes = bytes - (SELECT coalesce(sum(cost), 0) FROM deleted)
				WHERE job_id = $1
			)
			SELECT count(*) FROM deleted`, jobID, step, rowOverhead).Scan(ctx, db, &deleted)
		if err != nil {
			return fmt.Errorf("delete the output of job %d: %w", jobID, err)
		}
	}
	return nil
}
