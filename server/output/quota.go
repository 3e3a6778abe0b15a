package output

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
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
	m, err := measure(ctx, tx, jobID)
	if err != nil {
		return 0, err
	}
	for some := range slices.Chunk(m.middles(fairShare(m.sizes, target)), deleteStep) {
		// A row's place saves a look-up in the index. If the row has been removed meanwhile, its
		// place can only have gone to another job's row or a later one.
		var cost int64
		err := postgres.Indexed(`
			WITH deleted AS (
				DELETE FROM output WHERE ctid = ANY($1) AND job_id + 0 = $2 AND id + 0 <= $3 RETURNING length(data) + $4 AS cost
			) SELECT coalesce(sum(cost), 0) FROM deleted`, pgtype.FlatArray[pgtype.TID](some), jobID, m.lastID, rowOverhead).Scan(ctx, tx, &cost)
		if err != nil {
			return 0, err
		}
		freed += cost
	}
	_, err = tx.Exec(ctx, `UPDATE output_usage SET bytes = bytes - $2, trimmed = $3 WHERE job_id = $1`, jobID, freed, m.total-freed)
	return freed, err
}

// measurement is the cost of a job's output.
type measurement struct {
	rows          []measuredRow // oldest first
	sizes         []int64       // of each stream
	total, lastID int64
}

type measuredRow struct {
	place        pgtype.TID
	stream, cost int32
}

func measure(ctx context.Context, tx pgx.Tx, jobID int64) (m measurement, err error) {
	query := postgres.Indexed(`SELECT ctid, id, launch_id, rank, stream, length(data) + $2 FROM output WHERE job_id = $1 ORDER BY id`,
		jobID, rowOverhead)
	streams := map[streamKey]int32{}
	var key streamKey
	var stream int16
	var row measuredRow
	err = query.ForEachRow(ctx, tx, []any{&row.place, &m.lastID, &key.launchID, &key.rank, &stream, &row.cost}, func() error {
		key.stream = wire.Stream(stream)
		var known bool
		if row.stream, known = streams[key]; !known {
			row.stream = int32(len(m.sizes))
			streams[key], m.sizes = row.stream, append(m.sizes, 0)
		}
		m.rows = append(m.rows, row)
		m.sizes[row.stream] += int64(row.cost)
		m.total += int64(row.cost)
		return nil
	})
	return m, err
}

// middles returns the places of the rows that lie neither in the first quarter of
// their stream's share nor in the three quarters at its end.
func (m measurement) middles(share int64) (places []pgtype.TID) {
	passed := make([]int64, len(m.sizes))
	for _, row := range m.rows {
		before := passed[row.stream]
		passed[row.stream] += int64(row.cost)
		if before > share/4 && m.sizes[row.stream]-passed[row.stream] > share-share/4 {
			places = append(places, row.place)
		}
	}
	return places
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
