package frames

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Frame is a frame on its way into the database.
type Frame struct {
	NodeID      int64 // of launch_nodes
	Incarnation uint64
	SampledAt   time.Time
	*wire.PackedFrame
}

// storeSQL does it all in one statement. The upsert locks each collector's row,
// in an order that every server shares, and returns the sequence numbers that
// were stored before; only the others go into history. A sender that leaves
// very many holes in its numbers loses the chance to fill them.
const storeSQL = `
	WITH incoming AS (
		SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::timestamptz[], $4::bigint[], $5::integer[],
		                     $6::boolean[], $7::boolean[], $8::bytea[], $9::bytea[])
		         AS i (node_id, incarnation, at, seq, interval_ms, final, thinned, beats, details)
	), collectors AS (
		INSERT INTO latest_frames AS l (node_id, incarnation, at, seq, interval_ms, final, beats, details, seen)
		SELECT node_id, incarnation, at, seq, interval_ms, final, beats, details, seen
		FROM incoming
		JOIN (SELECT node_id, incarnation, max(seq) AS seq, range_agg(int8range(seq, seq + 1)) AS seen
		      FROM incoming GROUP BY node_id, incarnation) newest USING (node_id, incarnation, seq)
		ORDER BY node_id, incarnation
		ON CONFLICT (node_id, incarnation) DO UPDATE SET
			seen_before = l.seen,
			seen        = CASE WHEN pg_column_size(l.seen) < 2000 THEN l.seen ELSE multirange(range_merge(l.seen)) END + excluded.seen,
			seq         = greatest(l.seq, excluded.seq),
			at          = CASE WHEN excluded.seq > l.seq THEN excluded.at ELSE l.at END,
			interval_ms = CASE WHEN excluded.seq > l.seq THEN excluded.interval_ms ELSE l.interval_ms END,
			final       = CASE WHEN excluded.seq > l.seq THEN excluded.final ELSE l.final END,
			beats       = CASE WHEN excluded.seq > l.seq THEN excluded.beats ELSE l.beats END,
			details     = CASE WHEN excluded.seq > l.seq THEN excluded.details ELSE l.details END
		RETURNING node_id, incarnation, seen_before
	)
	INSERT INTO frames (node_id, at, seq, interval_ms, final, thinned, beats)
	SELECT node_id, at, seq, interval_ms, final, thinned, beats
	FROM incoming JOIN collectors USING (node_id, incarnation)
	WHERE NOT seen_before @> seq`

// Writer stores frames. What it remembers only saves work: forgetting it costs
// a look at the catalogue, or one more thinned frame. It serves one goroutine.
type Writer struct {
	db         *pgxpool.Pool
	partitions map[Partition]bool
	// thinnedAt is, by node, the time of the thinned frame that was stored last.
	thinnedAt *simplelru.LRU[int64, time.Time]
}

// NewWriter returns a Writer.
func NewWriter(db *pgxpool.Pool) *Writer {
	const nodes = 1 << 15
	thinnedAt, _ := simplelru.NewLRU[int64, time.Time](nodes, nil) // fails only for a size below 1
	return &Writer{db, map[Partition]bool{}, thinnedAt}
}

// Store commits frames, in any order. One that is stored already is passed over.
func (w *Writer) Store(ctx context.Context, frames []Frame) error {
	var c columns
	thinnedAt := map[int64]time.Time{}
	for _, f := range distinct(frames) {
		tier := Full
		previous, ok := thinnedAt[f.NodeID]
		if !ok {
			previous, _ = w.thinnedAt.Get(f.NodeID)
		}
		// A backlog may bring a frame from before the interval's thinned one.
		if f.Final || f.SampledAt.Before(previous) || !f.SampledAt.Truncate(ThinnedInterval).Equal(previous.Truncate(ThinnedInterval)) {
			tier, thinnedAt[f.NodeID] = Thinned, f.SampledAt
		}
		if err := w.ensure(ctx, partitionAt(tier, f.SampledAt)); err != nil {
			return err
		}
		c.add(f, tier)
	}
	_, err := w.db.Exec(ctx, storeSQL, c.nodeID, c.incarnation, c.at, c.seq, c.intervalMS, c.final, c.thinned, c.beats, c.details)
	if err != nil {
		clear(w.partitions) // retention may have dropped one
		return fmt.Errorf("store %d frames: %w", len(frames), err)
	}
	for node, at := range thinnedAt {
		w.thinnedAt.Add(node, at)
	}
	return nil
}

func (w *Writer) ensure(ctx context.Context, p Partition) error {
	if w.partitions[p] {
		return nil
	}
	if err := p.create(ctx, w.db); err != nil {
		return err
	}
	if len(w.partitions) > 256 {
		clear(w.partitions)
	}
	w.partitions[p] = true
	return nil
}

// distinct leaves out repeats: a resend may share a commit with its original.
func distinct(frames []Frame) []Frame {
	type key struct {
		node             int64
		incarnation, seq uint64
	}
	seen := make(map[key]bool, len(frames))
	kept := make([]Frame, 0, len(frames))
	for _, f := range frames {
		if k := (key{f.NodeID, f.Incarnation, f.Seq}); !seen[k] {
			seen[k] = true
			kept = append(kept, f)
		}
	}
	return kept
}

// columns are the arguments of storeSQL.
type columns struct {
	nodeID, incarnation, seq []int64
	at                       []time.Time
	intervalMS               []int32
	final, thinned           []bool
	beats, details           [][]byte
}

func (c *columns) add(f Frame, tier Tier) {
	details := f.Details
	if details == nil {
		details = []byte{} // nil would be NULL
	}
	c.nodeID = append(c.nodeID, f.NodeID)
	c.incarnation = append(c.incarnation, int64(f.Incarnation))
	c.seq = append(c.seq, int64(f.Seq))
	c.at = append(c.at, f.SampledAt)
	c.intervalMS = append(c.intervalMS, int32(f.Interval.Milliseconds()))
	c.final = append(c.final, f.Final)
	c.thinned = append(c.thinned, tier == Thinned)
	c.beats = append(c.beats, f.Beats)
	c.details = append(c.details, details)
}
