package output

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/rankwatch/rankwatch/server/indexed"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// maxScanBytes bounds the work of one call of Search or Fold. Each piece also
// counts as its rowOverhead.
const maxScanBytes = 48 << 20

// SearchQuery asks for the lines that hold a text.
type SearchQuery struct {
	Filter
	Text  string // not a pattern; the case of ASCII letters is ignored
	After int64  // the Next of an earlier answer
	// Limit is the number of lines after which the search stops, at the end of
	// a piece. It is 200 if zero, and 5,000 at most.
	Limit int
}

// Matches is one part of a search's answer.
type Matches struct {
	Lines []Line // oldest first
	// Next is the After that goes on, or 0 if all was searched. One call reads
	// a bounded amount, so Next may be set although no line was found.
	Next int64
}

// Search finds lines, also those that arrived in several pieces.
func Search(ctx context.Context, q postgres.Querier, query SearchQuery) (Matches, error) {
	var found Matches
	var folded []byte
	needle, limit := foldCase(nil, []byte(query.Text)), min(cmp.Or(max(query.Limit, 0), 200), 5000)
	lines := NewSplitter(func(l Line) {
		if folded = foldCase(folded[:0], l.Data); l.Gap == 0 && bytes.Contains(folded, needle) {
			l.Data = bytes.Clone(l.Data)
			found.Lines = append(found.Lines, l)
		}
	})
	w := window{Filter: query.Filter, after: query.After, rows: 5000, bytes: 4 << 20}
	begun := map[streamKey]bool{}
	for scanned := 0; ; {
		pieces, full, err := w.read(ctx, q)
		if err == nil && query.After > 0 {
			err = resume(ctx, q, query.LaunchID, pieces, begun, lines)
		}
		if err != nil {
			return Matches{}, err
		}
		for _, p := range pieces {
			if len(found.Lines) >= limit || scanned >= maxScanBytes {
				found.Next = w.after // the next call picks the open lines up again
				return found, nil
			}
			lines.Add(p)
			w.after, scanned = p.ID, scanned+len(p.Data)+rowOverhead
		}
		if !full {
			lines.Flush()
			return found, nil
		}
	}
}

// resume gives the splitter, for each stream that it has not yet met, the line
// that the piece before left open.
func resume(ctx context.Context, q postgres.Querier, launchID int64, pieces []Piece, begun map[streamKey]bool, lines *Splitter) error {
	var keys []streamKey
	var firstIDs []int64
	for _, p := range pieces {
		if key := (streamKey{launchID, p.Rank, p.Stream}); !begun[key] {
			begun[key] = true
			keys, firstIDs = append(keys, key), append(firstIDs, p.ID)
		}
	}
	query := indexed.SQL(`
		SELECT s.n, o.id, o.at, o.start + length(o.data), substring(o.data FROM greatest(1, length(o.data) - $5))
		FROM unnest($1::bigint[], $2::integer[], $3::smallint[], $4::bigint[]) WITH ORDINALITY s (launch_id, rank, stream, id, n)
		CROSS JOIN LATERAL (
			SELECT * FROM output WHERE (launch_id, rank, stream) = (s.launch_id, s.rank, s.stream) AND id < s.id
			ORDER BY id DESC LIMIT 1
		) o`, append(keyColumns(keys), firstIDs, maxShownBytes)...)
	var p Piece
	var n int
	var end int64
	err := query.ForEachRow(ctx, q, []any{&n, &p.ID, &p.At, &end, &p.Data}, func() error {
		p.Data = p.Data[bytes.LastIndexByte(p.Data, '\n')+1:]
		p.Rank, p.Stream, p.Offset = keys[n-1].rank, keys[n-1].stream, end-int64(len(p.Data))
		lines.Add(p)
		return nil
	})
	if err != nil {
		return fmt.Errorf("resume a search of launch %d: %w", launchID, err)
	}
	return nil
}

// foldCase appends text with its ASCII letters in lower case. Output need not
// be UTF-8, so other bytes stay as they are.
func foldCase(out, text []byte) []byte {
	out = append(out, text...)
	for i, c := range out {
		if c-'A' < 26 {
			out[i] = c + 'a' - 'A'
		}
	}
	return out
}
