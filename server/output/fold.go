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
	// Behind are those of Ranks that wrote it fewer times than most did.
	Behind rankset.Set
}

// Folded is the newest output with each distinct line shown once.
type Folded struct {
	Lines []FoldedLine // in the order of their latest occurrence
	// Partial says that older output was not read, so a rank may have written a
	// line earlier and yet be absent from its set.
	Partial bool
	// Omitted says that there are earlier distinct lines, past the limit.
	Omitted bool
}

// Fold returns the newest limit distinct lines. It reads a bounded amount from
// the end, enough for a line or two from each of 100,000 ranks.
func (s Streams) Fold(ctx context.Context, limit int) (Folded, error) {
	pieces, partial, err := s.newest(ctx)
	if err != nil {
		return Folded{}, err
	}
	lines, err := s.linesIn(ctx, pieces)
	if err != nil {
		return Folded{}, err
	}
	folded := Folded{Partial: partial}
	var ranks [][]int32
	index := map[string]int{}
	for _, l := range slices.Backward(lines) {
		text := string(l.Data)
		if l.Gap > 0 {
			text = "\n" // which no line holds
		}
		i, ok := index[text]
		if !ok && len(ranks) >= limit {
			folded.Omitted = true
			continue
		}
		if !ok {
			i, index[text] = len(ranks), len(ranks)
			folded.Lines, ranks = append(folded.Lines, FoldedLine{Line: l}), append(ranks, nil)
		}
		ranks[i] = append(ranks[i], l.Rank)
	}
	for i := range folded.Lines {
		line := &folded.Lines[i]
		line.Ranks, line.Count = rankset.Of(ranks[i]...), len(ranks[i])
		if !partial { // or else the counts start at different rounds
			line.Behind = behind(ranks[i])
		}
	}
	slices.Reverse(folded.Lines)
	return folded, nil
}

// behind returns the ranks that occur less often than the most frequent, if those are at least half.
func behind(occurrences []int32) rankset.Set {
	times, most := map[int32]int{}, 0
	for _, rank := range occurrences {
		times[rank]++
		most = max(most, times[rank])
	}
	var fewer []int32
	for rank, n := range times {
		if n < most {
			fewer = append(fewer, rank)
		}
	}
	if 2*len(fewer) > len(times) {
		return rankset.Set{}
	}
	return rankset.Of(fewer...)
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
