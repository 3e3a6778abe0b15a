package output

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Query asks for one page of output. With no cursor it gets the newest.
type Query struct {
	After     int64 // a Page's Next, for what follows that page
	FromStart bool  // with no cursor, get the oldest
	Limit     int   // on pieces; 500 if zero, and 5,000 at most
	MaxBytes  int   // about; 256 kB if zero, and 4 MB at most
}

// Page is a run of pieces, oldest first.
type Page struct {
	Pieces []Piece
	// Next is the After that continues the page. It is 0 only if the page is
	// empty and had no After; continue that one with FromStart.
	Next int64
	// More says that asking for Next at once may bring more.
	More bool
	// Incomplete are those of the page's ranks, or the one asked for, whose
	// tail may be incomplete: the launch has ended, and their stream has not.
	Incomplete rankset.Set
}

// Tail returns a page, in the order of arrival. Following Next misses nothing and repeats nothing.
func (s Streams) Tail(ctx context.Context, query Query) (Page, error) {
	w := window{
		Streams: s, after: query.After, gaps: true,
		backward: query.After == 0 && !query.FromStart,
		rows:     min(cmp.Or(max(query.Limit, 0), 500), 5000),
		bytes:    min(cmp.Or(max(query.MaxBytes, 0), 256<<10), 4<<20),
	}
	pieces, full, err := w.read(ctx)
	if err != nil {
		return Page{}, err
	}
	page := Page{Pieces: pieces, Next: query.After, More: full && !w.backward}
	if w.backward {
		slices.Reverse(pieces)
	}
	var ranks []int32
	for _, p := range pieces {
		page.Next, ranks = p.ID, append(ranks, p.Rank)
	}
	page.Incomplete, err = s.incomplete(ctx, ranks)
	return page, err
}

// Incomplete reports whether the tail of one rank's output may be missing.
func (s Streams) Incomplete(ctx context.Context) (bool, error) {
	ranks, err := s.incomplete(ctx, nil)
	return !ranks.Empty(), err
}

// IncompleteAmong returns those of the lines' ranks whose tail may be missing.
func (s Streams) IncompleteAmong(ctx context.Context, lines []Line) (rankset.Set, error) {
	ranks := make([]int32, len(lines))
	for i, line := range lines {
		ranks[i] = line.Rank
	}
	return s.incomplete(ctx, ranks)
}

func (s Streams) incomplete(ctx context.Context, ranks []int32) (rankset.Set, error) {
	if s.rank != nil {
		ranks = []int32{*s.rank}
	}
	if len(ranks) == 0 {
		return rankset.Set{}, nil
	}
	slices.Sort(ranks)
	query := postgres.Indexed(`
		SELECT r.rank FROM unnest($2::integer[]) r (rank), unnest($3::smallint[]) s (stream)
		WHERE (SELECT coalesce(l.ended_at, j.ended_at) FROM launches l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1) <= $4
		  AND NOT (SELECT last FROM output WHERE (launch_id, rank, stream) = ($1, r.rank, s.stream) ORDER BY id DESC LIMIT 1)`,
		s.launchID, slices.Compact(ranks), s.numbers(), s.until)
	var open []int32
	var rank int32
	err := query.ForEachRow(ctx, s.q, []any{&rank}, func() error {
		open = append(open, rank)
		return nil
	})
	if err != nil {
		return rankset.Set{}, fmt.Errorf("find the unfinished output of launch %d: %w", s.launchID, err)
	}
	return rankset.Of(open...), nil
}
