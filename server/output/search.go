package output

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// maxScanBytes bounds the work of one call of Search or Fold. Each piece also
// counts as its rowOverhead.
const maxScanBytes = 48 << 20

// Matches is one part of a search's answer.
type Matches struct {
	Lines []Line // oldest first
	// Next is the after that goes on, or 0 if all was searched. One call reads
	// a bounded amount, so Next may be set although no line was found.
	Next int64
}

// Search finds the lines that hold a plain text, whatever the case of its ASCII letters,
// also those that arrived in several pieces. It stops at the end of the piece that
// reaches limit lines: 200 if zero, and 5,000 at most.
func (s Streams) Search(ctx context.Context, text string, after int64, limit int) (Matches, error) {
	var found Matches
	var folded []byte
	needle, limit := foldCase(nil, []byte(text)), min(cmp.Or(max(limit, 0), 200), 5000)
	lines := NewSplitter(func(l Line) {
		if folded = foldCase(folded[:0], l.Data); l.Gap == 0 && bytes.Contains(folded, needle) {
			l.Data = bytes.Clone(l.Data)
			found.Lines = append(found.Lines, l)
		}
	})
	w := window{Streams: s, after: after, rows: 5000, bytes: 4 << 20}
	begun := map[streamKey]bool{}
	for scanned := 0; ; {
		pieces, full, err := w.read(ctx)
		if err == nil && after > 0 {
			err = s.resume(ctx, pieces, begun, lines)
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
func (s Streams) resume(ctx context.Context, pieces []Piece, begun map[streamKey]bool, lines *Splitter) error {
	var keys []streamKey
	var firstIDs []int64
	for _, p := range pieces {
		if key := (streamKey{s.launchID, p.Rank, p.Stream}); !begun[key] {
			begun[key] = true
			keys, firstIDs = append(keys, key), append(firstIDs, p.ID)
		}
	}
	query := postgres.Indexed(`
		SELECT s.n, o.id, o.at, o.start + length(o.data), substring(o.data FROM greatest(1, length(o.data) - $5))
		FROM unnest($1::bigint[], $2::integer[], $3::smallint[], $4::bigint[]) WITH ORDINALITY s (launch_id, rank, stream, id, n)
		CROSS JOIN LATERAL (
			SELECT * FROM output WHERE (launch_id, rank, stream) = (s.launch_id, s.rank, s.stream) AND id < s.id
			ORDER BY id DESC LIMIT 1
		) o`, append(keyColumns(keys), firstIDs, maxShownBytes)...)
	var p Piece
	var n int
	var end int64
	err := query.ForEachRow(ctx, s.q, []any{&n, &p.ID, &p.At, &end, &p.Data}, func() error {
		p.Data = p.Data[bytes.LastIndexByte(p.Data, '\n')+1:]
		p.Rank, p.Stream, p.Offset = keys[n-1].rank, keys[n-1].stream, end-int64(len(p.Data))
		lines.Add(p)
		return nil
	})
	if err != nil {
		return fmt.Errorf("resume a search of launch %d: %w", s.launchID, err)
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
