package output

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	// maxHeadBytes bounds what is read, for one run of pieces, of the lines that began before it.
	maxHeadBytes = 16 << 20
	// redrawnBytes is how much is read of a line that keeps returning to its start, as a
	// progress bar does for hours. What came before has been written over.
	redrawnBytes = 8 << 10
	// headRows is about how many rows one query for those lines reads.
	headRows = 2048
)

// linesIn returns the lines that end in a run of pieces, oldest first. Each is whole, wherever
// it began. A line that goes on in a later piece ends there, so no two runs share a line.
func (s Streams) linesIn(ctx context.Context, pieces []Piece) ([]Line, error) {
	first, last := map[streamKey]*Piece{}, map[streamKey]*Piece{}
	for i := range pieces {
		p := &pieces[i]
		first[p.key()], last[p.key()] = cmp.Or(first[p.key()], p), p
	}
	heads, err := s.readHeads(ctx, first)
	if err != nil {
		return nil, err
	}
	goesOn, err := s.goOn(ctx, last)
	if err != nil {
		return nil, err
	}

	var lines []Line
	splitter := NewSplitter(func(l Line) { lines = append(lines, l) })
	splitter.longest = maxHeadBytes
	for _, h := range heads {
		if len(h.parts) > 0 {
			slices.Reverse(h.parts)
			begun := Line{Place: h.end, Rank: h.Rank, Stream: h.Stream, Data: slices.Concat(h.parts...), Open: true, Cut: h.cut}
			splitter.open[h.key()] = openLine{begun, h.Offset}
		}
	}
	for _, p := range pieces {
		splitter.Add(p)
	}
	for _, key := range goesOn {
		delete(splitter.open, key)
	}
	splitter.Flush()
	slices.SortFunc(lines, func(a, b Line) int { return cmp.Compare(a.Place, b.Place) })
	return lines, nil
}

// lineHead is what precedes a piece in its first line.
type lineHead struct {
	*Piece
	parts   [][]byte // the latest first
	end     Place
	before  int64 // the id of the earliest piece that was read
	from    int64 // its offset
	redrawn bool
	found   bool // there is no more to read
	cut     bool // it is not known to be whole
}

// add takes the piece before those that were read.
func (h *lineHead) add(id, offset int64, data []byte) {
	if offset+int64(len(data)) != h.from {
		h.found = true // a gap
		return
	}
	start := bytes.LastIndexByte(data, '\n') + 1
	if start < len(data) {
		h.parts = append(h.parts, bytes.Clone(data[start:]))
	}
	h.end, h.before, h.from = cmp.Or(h.end, placeOf(id, len(data))), id, offset
	h.redrawn = h.redrawn || bytes.IndexByte(data[start:], '\r') >= 0
	h.found = start > 0 || offset == 0 || h.redrawn && h.Offset-offset >= redrawnBytes
	if !h.found && h.Offset-offset >= maxLineBytes {
		h.found, h.cut = true, true
	}
}

// readHeads reads back from each stream's piece to the start of its line.
func (s Streams) readHeads(ctx context.Context, first map[streamKey]*Piece) ([]*lineHead, error) {
	var all []*lineHead
	for _, p := range first {
		if p.Offset > 0 && p.Gap == 0 {
			all = append(all, &lineHead{Piece: p, before: p.ID, from: p.Offset})
		}
	}
	sought, read := slices.Clone(all), 0
	for rows := 1; len(sought) > 0 && read < maxHeadBytes; rows = max(1, min(4*rows, headRows/max(len(sought), 1))) {
		keys, ids, answered := make([]streamKey, len(sought)), make([]int64, len(sought)), make([]bool, len(sought))
		for i, h := range sought {
			keys[i], ids[i] = streamKey{s.launchID, h.Rank, h.Stream}, h.before
		}
		var n int
		var id, offset int64
		var data []byte
		err := postgres.Indexed(`
			SELECT s.n - 1, o.id, o.start, o.data
			FROM unnest($1::bigint[], $2::integer[], $3::smallint[], $4::bigint[]) WITH ORDINALITY s (launch_id, rank, stream, id, n)
			CROSS JOIN LATERAL (
				SELECT * FROM output WHERE (launch_id, rank, stream) = (s.launch_id, s.rank, s.stream) AND id < s.id
				ORDER BY id DESC LIMIT $5
			) o ORDER BY o.id DESC`, append(keyColumns(keys), ids, rows)...).ForEachRow(ctx, s.q, []any{&n, &id, &offset, &data}, func() error {
			if answered[n] = true; !sought[n].found {
				sought[n].add(id, offset, data)
			}
			if !sought[n].found {
				read += len(data) + rowOverhead
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("read the starts of lines of launch %d: %w", s.launchID, err)
		}
		for i, h := range sought {
			h.found = h.found || !answered[i]
		}
		sought = slices.DeleteFunc(sought, func(h *lineHead) bool { return h.found })
	}
	for _, h := range sought {
		h.cut = true
	}
	return all, nil
}

// goOn returns the streams whose given piece ends within a line that a later piece continues.
func (s Streams) goOn(ctx context.Context, last map[streamKey]*Piece) (goesOn []streamKey, err error) {
	var keys []streamKey
	var ids, ends []int64
	for _, p := range last {
		if !p.Last && !bytes.HasSuffix(p.Data, []byte("\n")) {
			keys, ids, ends = append(keys, streamKey{s.launchID, p.Rank, p.Stream}), append(ids, p.ID), append(ends, p.Offset+int64(len(p.Data)))
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	var key streamKey
	err = postgres.Indexed(`
		SELECT s.rank, s.stream
		FROM unnest($1::bigint[], $2::integer[], $3::smallint[], $4::bigint[], $5::bigint[]) s (launch_id, rank, stream, id, next)
		CROSS JOIN LATERAL (
			SELECT * FROM output WHERE (launch_id, rank, stream) = (s.launch_id, s.rank, s.stream) AND id > s.id ORDER BY id LIMIT 1
		) o WHERE o.start = s.next AND o.at <= $6`, append(keyColumns(keys), ids, ends, s.until)...).
		ForEachRow(ctx, s.q, []any{&key.rank, (*uint8)(&key.stream)}, func() error {
			goesOn = append(goesOn, key)
			return nil
		})
	if err != nil {
		return nil, fmt.Errorf("read the ends of lines of launch %d: %w", s.launchID, err)
	}
	return goesOn, nil
}
