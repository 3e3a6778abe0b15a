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
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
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

// A Writer starts afresh when it remembers this many streams, or has done so
// for this long, which lets go of the jobs that have ended.
const (
	maxHeads    = 1 << 18
	rememberFor = 5 * time.Minute
)

// Writer appends output, and remembers where the streams of each job end, which
// saves a look-up a stream. It serves one goroutine.
type Writer struct {
	db    *pgxpool.Pool
	jobs  map[int64]*knownJob
	heads int
	since time.Time
}

// knownJob is good while the job's row of usage still has its stamp, which each
// commit of any writer replaces.
type knownJob struct {
	stamp    int64
	heads    map[streamKey]head
	unwanted bool // its output was removed on request
}

// NewWriter returns a Writer.
func NewWriter(db *pgxpool.Pool) *Writer {
	return &Writer{db: db, jobs: map[int64]*knownJob{}, since: time.Now()}
}

// Append commits chunks. Each stream's must come in order: what lies before the
// end of what is stored is passed over.
func (w *Writer) Append(ctx context.Context, chunks []Chunk) error {
	if w.heads > maxHeads || time.Since(w.since) > rememberFor {
		*w = *NewWriter(w.db)
	}
	stamp := rand.Int64()
	err := pgx.BeginFunc(ctx, w.db, func(tx pgx.Tx) error {
		if err := w.lockJobs(ctx, tx, chunks, stamp); err != nil {
			return err
		}
		if err := w.readHeads(ctx, tx, chunks); err != nil {
			return err
		}
		rows, used := w.newRows(chunks)
		if err := rows.insert(ctx, tx); err != nil {
			return err
		}
		return addUsage(ctx, tx, used, stamp)
	})
	if err != nil {
		return fmt.Errorf("append %d chunks of output: %w", len(chunks), err)
	}
	return nil
}

// lockJobs makes this transaction the only writer of these jobs' output. So
// their heads stay true, and its ids follow all that are committed. It gives
// what we know the new stamp at once: if the commit fails, they will not match.
func (w *Writer) lockJobs(ctx context.Context, tx pgx.Tx, chunks []Chunk, stamp int64) error {
	var ids []int64
	for i, c := range chunks {
		if i == 0 || c.JobID != chunks[i-1].JobID {
			ids = append(ids, c.JobID)
		}
	}
	rows, _ := tx.Query(ctx, `
		INSERT INTO output_usage AS u (job_id) SELECT DISTINCT unnest($1::bigint[]) ORDER BY 1
		ON CONFLICT (job_id) DO UPDATE SET bytes = u.bytes
		RETURNING job_id, stamp, removed_for = 'request'`, ids)
	var id, stored int64
	var unwanted bool
	_, err := pgx.ForEachRow(rows, []any{&id, &stored, &unwanted}, func() error {
		if job := w.jobs[id]; job == nil || job.stamp != stored {
			w.jobs[id] = &knownJob{heads: map[streamKey]head{}}
		}
		w.jobs[id].stamp, w.jobs[id].unwanted = stamp, unwanted
		return nil
	})
	return err
}

// readHeads looks up the streams that are not remembered.
func (w *Writer) readHeads(ctx context.Context, tx pgx.Tx, chunks []Chunk) error {
	var keys []streamKey
	var owners []*knownJob
	for _, c := range chunks {
		job := w.jobs[c.JobID]
		if _, ok := job.heads[c.key()]; !ok {
			job.heads[c.key()] = head{}
			keys, owners = append(keys, c.key()), append(owners, job)
		}
	}
	if w.heads += len(keys); len(keys) == 0 {
		return nil
	}
	query := postgres.Indexed(`
		SELECT s.n, o.start + length(o.data), o.last
		FROM unnest($1::bigint[], $2::integer[], $3::smallint[]) WITH ORDINALITY s (launch_id, rank, stream, n)
		CROSS JOIN LATERAL (
			SELECT * FROM output WHERE (launch_id, rank, stream) = (s.launch_id, s.rank, s.stream)
			ORDER BY id DESC LIMIT 1
		) o`, keyColumns(keys)...)
	var n int
	var h head
	return query.ForEachRow(ctx, tx, []any{&n, &h.end, &h.last}, func() error {
		owners[n-1].heads[keys[n-1]] = h
		return nil
	})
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
func (w *Writer) newRows(chunks []Chunk) (rows copyRows, used map[int64]int64) {
	used = map[int64]int64{}
	for _, c := range chunks {
		heads := w.jobs[c.JobID].heads
		used[c.JobID] += 0 // a job with nothing new is stamped too
		h, end := heads[c.key()], c.Offset+int64(len(c.Data))
		if w.jobs[c.JobID].unwanted || end < h.end || end == h.end && (h.last || !c.Last) {
			continue
		}
		heads[c.key()] = head{end, c.Last}
		for start := max(c.Offset, h.end); ; {
			data := firstRow(c.Data[start-c.Offset:])
			done := start+int64(len(data)) == end
			rows.add(c, start, data, done && c.Last)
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
	if len(data) <= maxRowBytes {
		return data
	}
	if i := bytes.LastIndexByte(data[:maxRowBytes], '\n'); i >= maxRowBytes/2 {
		return data[:i+1]
	}
	return data[:maxRowBytes]
}

func addUsage(ctx context.Context, tx pgx.Tx, used map[int64]int64, stamp int64) error {
	var ids, amounts []int64
	for id, n := range used {
		ids, amounts = append(ids, id), append(amounts, n)
	}
	return postgres.Indexed(`
		UPDATE output_usage u SET bytes = u.bytes + a.bytes, stamp = $3
		FROM unnest($1::bigint[], $2::bigint[]) a (job_id, bytes)
		WHERE u.job_id = a.job_id AND u.job_id = ANY($1)`, ids, amounts, stamp).Exec(ctx, tx)
}
