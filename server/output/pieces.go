package output

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Streams are some of a launch's output.
type Streams struct {
	q        postgres.Querier
	launchID int64
	rank     *int32
	stream   wire.Stream
	until    pgtype.Timestamptz
}

// Select chooses the output of a rank, or with nil of all, on a stream, or with 0 on both.
func Select(q postgres.Querier, launchID int64, rank *int32, stream wire.Stream) Streams {
	return Streams{q, launchID, rank, stream, pgtype.Timestamptz{InfinityModifier: pgtype.Infinity, Valid: true}}
}

// Until leaves out what was written after a moment. The zero time changes nothing.
func (s Streams) Until(moment time.Time) Streams {
	if !moment.IsZero() {
		s.until = pgtype.Timestamptz{Time: moment, Valid: true}
	}
	return s
}

// ParseStream gives 0, which means both, for anything but a stream's name.
func ParseStream(name string) wire.Stream {
	for _, stream := range []wire.Stream{wire.Stdout, wire.Stderr} {
		if name == stream.String() {
			return stream
		}
	}
	return 0
}

// Piece is a stored part of one stream. It may begin or end within a line.
type Piece struct {
	ID     int64 // rises in the order of arrival, and serves as a cursor
	Rank   int32
	Stream wire.Stream
	Offset int64 // of Data in its stream
	At     time.Time
	Gap    int64 // bytes that are missing just before Data
	Data   []byte
	Last   bool // the stream ended here
}

// key tells the streams of one launch apart.
func (p *Piece) key() streamKey { return streamKey{rank: p.Rank, stream: p.Stream} }

type window struct {
	Streams
	after, before int64 // ids, not included; a before of 0 is no bound
	backward      bool
	rows, bytes   int  // the piece that passes bytes is the last one
	gaps          bool // whether to look Gap up, which costs a probe a piece
}

// sql is one ordered scan of one index, or one for each of a rank's streams.
// The merged scan hides launch_id from the planner, which might otherwise
// take a new launch for a small one and sort all of it.
func (w window) sql() string {
	order := "ORDER BY id"
	if w.backward {
		order += " DESC"
	}
	source := `
		SELECT * FROM output
		WHERE job_id = (SELECT job_id FROM launches WHERE id = $1) AND launch_id + 0 = $1
		  AND $2::integer IS NULL AND stream + 0 = ANY($3::smallint[]) AND id > $4 AND id < $5 AND at <= $8 `
	if w.rank != nil {
		source = `
			SELECT o.* FROM unnest($3::smallint[]) s (stream) CROSS JOIN LATERAL (
				SELECT * FROM output WHERE (launch_id, rank, stream) = ($1, $2, s.stream) AND id > $4 AND id < $5 AND at <= $8
				` + order + ` LIMIT $6
			) o `
	}
	gap := "0"
	if w.gaps {
		gap = `start - coalesce((
			SELECT p.start + length(p.data) FROM output p
			WHERE (p.launch_id, p.rank, p.stream) = (o.launch_id, o.rank, o.stream) AND p.id < o.id
			ORDER BY p.id DESC LIMIT 1), 0)`
	}
	return `
		SELECT id, rank, stream, start, at, ` + gap + `, data, last
		FROM (SELECT *, sum(length(data)) OVER (` + order + `) - length(data) AS ahead
		      FROM (` + source + order + ` LIMIT $6) found) o
		WHERE ahead < $7 ` + order
}

func (s Streams) numbers() []int16 {
	if s.stream != 0 {
		return []int16{int16(s.stream)}
	}
	return []int16{int16(wire.Stdout), int16(wire.Stderr)}
}

// read returns the window's pieces, and whether there may be more beyond them.
func (w window) read(ctx context.Context) (pieces []Piece, full bool, err error) {
	if w.before == 0 {
		w.before = math.MaxInt64
	}
	query := postgres.Indexed(w.sql(), w.launchID, w.rank, w.numbers(), w.after, w.before, w.rows, w.bytes, w.until)
	var p Piece
	var stream int16
	size := 0
	err = query.ForEachRow(ctx, w.q, []any{&p.ID, &p.Rank, &stream, &p.Offset, &p.At, &p.Gap, &p.Data, &p.Last}, func() error {
		p.Stream = wire.Stream(stream)
		pieces, size = append(pieces, p), size+len(p.Data)
		return nil
	})
	if err != nil {
		return nil, false, fmt.Errorf("read the output of launch %d: %w", w.launchID, err)
	}
	return pieces, len(pieces) == w.rows || size >= w.bytes, nil
}

// each calls visit with every piece, oldest first. It
// holds no connection while visit runs, so visit may write to a slow client.
func (s Streams) each(ctx context.Context, visit func(Piece) error) error {
	w := window{Streams: s, rows: 1000, bytes: 4 << 20, gaps: true}
	for {
		pieces, full, err := w.read(ctx)
		for i := 0; err == nil && i < len(pieces); i++ {
			w.after, err = pieces[i].ID, visit(pieces[i])
		}
		if err != nil || !full {
			return err
		}
	}
}
