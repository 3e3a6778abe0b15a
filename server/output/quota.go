package output

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/postgres"
)

const deleteStep = 5000

// Trim brings each job that has passed its quota of bytes back to three
// quarters of it. Only the longest streams are cut, so that one rank's flood
// costs the others nothing, and each keeps its start and its latest output.
func Trim(ctx context.Context, db *pgxpool.Pool, quota int64) error {
	// A job of very many streams may stay over its quota, as each keeps two
	// rows. It is trimmed again only once it has grown.
	ids, err := postgres.Collect(ctx, db, "find jobs over their quota of output", pgx.RowTo[int64],
		`SELECT job_id FROM output_usage WHERE bytes > $1 AND bytes > trimmed + $1 / 4`, quota)
	failures := []error{err}
	for _, id := range ids {
		_, err := Shorten(ctx, db, id, quota/4*3)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// Shorten cuts one job's output to about target bytes, as Trim does, and returns how many it freed.
func Shorten(ctx context.Context, db *pgxpool.Pool, jobID, target int64) (freed int64, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) (err error) {
		freed, err = trimJob(ctx, tx, jobID, target)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("trim the output of job %d: %w", jobID, err)
	}
	return freed, nil
}

// trimJob leaves the job's row of usage alone until its last statement, so that
// new output does not wait for it.
func trimJob(ctx context.Context, tx pgx.Tx, jobID, target int64) (freed int64, err error) {
	var ours bool
	err = tx.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock(hashtextextended('trim ' || $1::bigint, 0))`, jobID).Scan(&ours)
	if err != nil || !ours {
		return 0, err
	}
	streams, lastID, err := measure(ctx, tx, jobID)
	if err != nil {
		return 0, err
	}
	var sizes []int64
	var total int64
	for _, s := range streams {
		sizes, total = append(sizes, s.size), total+s.size
	}
	ids, err := middles(ctx, tx, jobID, lastID, streams, fairShare(sizes, target))
	if err != nil {
		return 0, err
	}
	for some := range slices.Chunk(ids, deleteStep) {
		var cost int64
		err := postgres.Indexed(`
			WITH deleted AS (DELETE FROM output WHERE job_id = $1 AND id = ANY($2) RETURNING length(data) + $3 AS cost)
			SELECT coalesce(sum(cost), 0) FROM deleted`, jobID, some, rowOverhead).Scan(ctx, tx, &cost)
		if err != nil {
			return 0, err
		}
		freed += cost
	}
	_, err = tx.Exec(ctx, `UPDATE output_usage SET bytes = bytes - $2, trimmed = $3 WHERE job_id = $1`, jobID, freed, total-freed)
	return freed, err
}

// extent is the cost of a stream's rows, and of those that a scan has passed.
type extent struct{ size, passed int64 }

// measure returns the job's streams, and the last id that it has counted.
func measure(ctx context.Context, tx pgx.Tx, jobID int64) (streams map[streamKey]*extent, lastID int64, err error) {
	streams = map[streamKey]*extent{}
	rows, _ := tx.Query(ctx, `
		SELECT launch_id, rank, stream, sum(length(data) + $2), max(id) FROM output WHERE job_id = $1 GROUP BY 1, 2, 3`,
		jobID, rowOverhead)
	var key streamKey
	var size, id int64
	_, err = pgx.ForEachRow(rows, []any{&key.launchID, &key.rank, (*uint8)(&key.stream), &size, &id}, func() error {
		streams[key], lastID = &extent{size: size}, max(lastID, id)
		return nil
	})
	return streams, lastID, err
}

// middles returns the ids of the rows that lie neither in the first quarter of
// their stream's share nor in the three quarters at its end.
func middles(ctx context.Context, tx pgx.Tx, jobID, lastID int64, streams map[streamKey]*extent, share int64) (ids []int64, err error) {
	query := postgres.Indexed(`SELECT id, launch_id, rank, stream, length(data) + $3 FROM output WHERE job_id = $1 AND id <= $2 ORDER BY id`,
		jobID, lastID, rowOverhead)
	var key streamKey
	var id, cost int64
	err = query.ForEachRow(ctx, tx, []any{&id, &key.launchID, &key.rank, (*uint8)(&key.stream), &cost}, func() error {
		s := streams[key]
		if s.passed > share/4 && s.size-s.passed-cost > share-share/4 {
			ids = append(ids, id)
		}
		s.passed += cost
		return nil
	})
	return ids, err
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
