package output

import (
	"bytes"
	"context"
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
)

const maxFoldedLines = 500_000

// FoldedLine is a line with all the ranks that wrote it.
type FoldedLine struct {
	Line  // its latest occurrence
	Ranks rankset.Set
	Count int
}

// Folded is the newest output with each distinct line shown once.
type Folded struct {
	Lines []FoldedLine // in the order of their latest occurrence
	// Partial says that older output was not read, so a rank may have written a
	// line earlier and yet be absent from its set.
	Partial bool
}

// Fold returns the newest limit distinct lines. It reads a bounded amount from
// the end, enough for a line or two from each of 100,000 ranks.
func (s Streams) Fold(ctx context.Context, limit int) (Folded, error) {
	pieces, partial, err := s.newest(ctx)
	if err != nil {
		return Folded{}, err
	}
	lines := Lines(pieces)
	var folded []FoldedLine
	var ranks [][]int32
	index := map[string]int{}
	for _, l := range slices.Backward(lines) {
		i, ok := index[string(l.Data)]
		if !ok {
			if len(folded) >= limit {
				continue
			}
			i, index[string(l.Data)] = len(folded), len(folded)
			folded, ranks = append(folded, FoldedLine{Line: l}), append(ranks, nil)
		}
		folded[i].Count++
		ranks[i] = append(ranks[i], l.Rank)
	}
	for i := range folded {
		folded[i].Ranks = rankset.Of(ranks[i]...)
	}
	slices.Reverse(folded)
	return Folded{folded, partial}, nil
}

// newest returns the last pieces, oldest first, and whether there are others.
func (s Streams) newest(ctx context.Context) (all []Piece, partial bool, err error) {
	w := window{Streams: s, backward: true, rows: 20_000, bytes: 1 << 20}
	scanned, lines := 0, 0
	for partial = true; partial && scanned < maxScanBytes && lines < maxFoldedLines; {
		var pieces []Piece
		if pieces, partial, err = w.read(ctx); err != nil {
			return nil, false, err
		}
		for _, p := range pieces {
			w.before, scanned, lines = p.ID, scanned+len(p.Data)+rowOverhead, lines+bytes.Count(p.Data, []byte("\n"))
		}
		all = append(all, pieces...)
	}
	slices.Reverse(all)
	return all, partial, nil
}
