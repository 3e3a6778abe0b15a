// Package output keeps what ranks wrote to stdout and stderr, as bytes, and
// reads it back by rank, merged, or by search.
//
// Each byte is stored once. Bytes that never arrived, or that the job's quota
// removed, show as a gap with its size. All of it is the job's own text: show
// it as text, and never trust it.
package output

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/collectors/wire"
	"github.com/rankwatch/rankwatch/server/indexed"
)

const (
	// maxRowBytes keeps rows small enough to page through and to trim by.
	maxRowBytes = 32 << 10
	// rowOverhead is about what Postgres spends on a row beside its data. It
	// counts against the quota.
	rowOverhead = 160
)

// Chunk is a piece of output on its way into the database.
type Chunk struct {
	JobID, LaunchID int64
	WrittenAt       time.Time
	*wire.Chunk
}

type streamKey struct {
	launchID int64
	rank     int32
	stream   wire.Stream
}

func (c Chunk) key() streamKey { return streamKey{c.LaunchID, c.Rank, c.Stream} }

// head is how far a stream is stored.
type head struct {
	end  int64
	last bool
}

// Append commits chunks. Each stream's must come in order: what lies before the
// end of what is stored is passed over.
func Append(ctx context.Context, db *pgxpool.Pool, chunks []Chunk) error {
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if err := lockJobs(ctx, tx, chunks); err != nil {
			return err
		}
		heads, err := readHeads(ctx, tx, chunks)
		if err != nil {
			return err
		}
		rows, used := newRows(chunks, heads)
		columns := []string{"job_id", "launch_id", "start", "at", "rank", "stream", "last", "data"}
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"output"}, columns, pgx.CopyFromRows(rows)); err != nil {
			return err
		}
		return addUsage(ctx, tx, used)
	})
	if err != nil {
		return fmt.Errorf("append %d chunks of output: %w", len(chunks), err)
	}
	return nil
}

// lockJobs makes this transaction the only writer of these jobs' output. So
// the heads that it reads stay true, and its ids follow all that are committed.
func lockJobs(ctx context.Context, tx pgx.Tx, chunks []Chunk) error {
	var ids []int64
	for i, c := range chunks {
		if i == 0 || c.JobID != chunks[i-1].JobID {
			ids = append(ids, c.JobID)
		}
	}
	_, err := tx.Exec(ctx, `
		INSERT INTO output_usage AS u (job_id) SELECT DISTINCT unnest($1::bigint[]) ORDER BY 1
		ON CONFLICT (job_id) DO UPDATE SET bytes = u.bytes WHERE false`, ids)
	return err
}

func readHeads(ctx context.Context, tx pgx.Tx, chunks []Chunk) (map[streamKey]head, error) {
	heads := make(map[streamKey]head, len(chunks))
	var keys []streamKey
	for _, c := range chunks {
		if _, ok := heads[c.key()]; !ok {
			heads[c.key()] = head{}
			keys = append(keys, c.key())
		}
	}
	query := indexed.SQL(`
		SELECT s.n, o.start + length(o.data), o.last
		FROM unnest($1::bigint[], $2::integer[], $3::smallint[]) WITH ORDINALITY s (launch_id, rank, stream, n)
		CROSS JOIN LATERAL (
			SELECT * FROM output WHERE (launch_id, rank, stream) = (s.launch_id, s.rank, s.stream)
			ORDER BY id DESC LIMIT 1
		) o`, keyColumns(keys)...)
	var n int
	var h head
	err := query.ForEachRow(ctx, tx, []any{&n, &h.end, &h.last}, func() error {
		heads[keys[n-1]] = h
		return nil
	})
	return heads, err
}

// keyColumns returns three arguments for unnest.
func keyColumns(keys []streamKey) []any {
	launches, ranks, streams := make([]int64, len(keys)), make([]int32, len(keys)), make([]int16, len(keys))
	for i, k := range keys {
		launches[i], ranks[i], streams[i] = k.launchID, k.rank, int16(k.stream)
	}
	return []any{launches, ranks, streams}
}

// newRows returns the rows for what is not yet stored, and their cost by job.
func newRows(chunks []Chunk, heads map[streamKey]head) (rows [][]any, used map[int64]int64) {
	used = map[int64]int64{}
	for _, c := range chunks {
		h, end := heads[c.key()], c.Offset+int64(len(c.Data))
		if end < h.end || end == h.end && (h.last || !c.Last) {
			continue
		}
		heads[c.key()] = head{end, c.Last}
		for start := max(c.Offset, h.end); ; {
			data := firstRow(c.Data[start-c.Offset:])
			done := start+int64(len(data)) == end
			rows = append(rows, []any{c.JobID, c.LaunchID, start, c.WrittenAt, c.Rank, int16(c.Stream), done && c.Last, data})
			used[c.JobID] += int64(len(data)) + rowOverhead
			if start += int64(len(data)); done {
				break
			}
		}
	}
	return rows, used
}

// firstRow is as much of data as one row holds, ending with a line if it can.
func firstRow(data []byte) []byte {
	if len(data) == 0 {
		return []byte{} // nil would be NULL
	}
	if len(data) <= maxRowBytes {
		return data
	}
	if i := bytes.LastIndexByte(data[:maxRowBytes], '\n'); i >= maxRowBytes/2 {
		return data[:i+1]
	}
	return data[:maxRowBytes]
}

func addUsage(ctx context.Context, tx pgx.Tx, used map[int64]int64) error {
	var ids, amounts []int64
	for id, n := range used {
		ids, amounts = append(ids, id), append(amounts, n)
	}
	return indexed.SQL(`
		UPDATE output_usage u SET bytes = u.bytes + a.bytes
		FROM unnest($1::bigint[], $2::bigint[]) a (job_id, bytes)
		WHERE u.job_id = a.job_id AND u.job_id = ANY($1)`, ids, amounts).Exec(ctx, tx)
}
