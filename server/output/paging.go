package output

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// maxScanBytes bounds the work of one call that reads lines. Each piece also counts as its rowOverhead.
const maxScanBytes = 48 << 20

// emulationCost is how many times more a line counts there if it must be played on a terminal.
const emulationCost = 8

// walk is a pass over whole lines, in either direction.
type walk struct {
	window
	// at is how far it has come: it has passed the line there, and all on the way to it.
	// 0 is before the first line, or going backward after the last.
	at      Place
	scanned int
}

// run gives visit each line until it refuses one, which is then not passed. It reports whether any may be left.
func (w *walk) run(ctx context.Context, visit func(Line) bool) (more bool, err error) {
	if w.backward && w.at != 0 {
		w.before = w.at.piece() + 1
	} else if !w.backward {
		w.after = w.at.piece() - 1
	}
	for more = true; more && w.scanned < maxScanBytes; {
		var pieces []Piece
		if pieces, more, err = w.read(ctx); err != nil || len(pieces) == 0 {
			return false, err
		}
		reached := pieces[len(pieces)-1]
		if w.backward {
			slices.Reverse(pieces)
		}
		lines, err := w.linesIn(ctx, pieces)
		if err != nil {
			return false, err
		}
		if w.backward {
			slices.Reverse(lines)
		}
		for _, line := range lines {
			if w.at != 0 && (line.Place == w.at || line.Place > w.at == w.backward) {
				continue
			}
			if !visit(line) {
				return true, nil
			}
			w.at = line.Place
		}
		for _, p := range pieces {
			w.scanned += len(p.Data) + rowOverhead
		}
		if w.backward {
			w.before, w.at = reached.ID, placeOf(reached.ID, 0)
		} else {
			w.after, w.at = reached.ID, placeOf(reached.ID, len(reached.Data))
		}
	}
	return more, nil
}

// LinePage is a run of whole lines, oldest first.
type LinePage struct {
	Lines []Line
	// Next is the place from which to go on in the same direction, or 0 if there is nothing further.
	Next Place
}

// Before returns up to limit lines that precede a place, or with 0 the last.
func (s Streams) Before(ctx context.Context, place Place, limit int) (LinePage, error) {
	page, err := s.page(ctx, place, true, limit)
	slices.Reverse(page.Lines)
	return page, err
}

// After returns up to limit lines that follow a place, or with 0 the first.
func (s Streams) After(ctx context.Context, place Place, limit int) (LinePage, error) {
	return s.page(ctx, place, false, limit)
}

func (s Streams) page(ctx context.Context, from Place, backward bool, limit int) (page LinePage, err error) {
	// A page of long lines has fewer. A progress bar shows only a small share of its bytes.
	const bytesALine, redrawnShare = 256, 16
	w := walk{window: window{Streams: s, backward: backward, rows: limit + 16, bytes: 2 * maxRowBytes, gaps: true}, at: from}
	size := 0
	more, err := w.run(ctx, func(line Line) bool {
		if len(page.Lines) >= limit || size >= max(limit*bytesALine, maxRowBytes) {
			return false
		}
		page.Lines = append(page.Lines, line)
		if bytes.Count(line.Data, []byte("\r")) > 1 {
			size += len(line.Data) / redrawnShare
		} else {
			size += len(line.Data)
		}
		return true
	})
	if more {
		page.Next = w.at
	}
	return page, err
}

// Find returns where the line with an address ends now, which is later if it was open when the
// address was given. If that line is no longer stored, it returns 0.
func (s Streams) Find(ctx context.Context, address Place) (Place, error) {
	pieces, _, err := window{Streams: s, after: address.piece() - 1, before: address.piece() + 1, rows: 1, bytes: 1}.read(ctx)
	if len(pieces) == 0 {
		return 0, err
	}
	s.rank, s.stream = &pieces[0].Rank, pieces[0].Stream
	page, err := s.After(ctx, address-1, 1)
	if len(page.Lines) == 0 {
		return 0, err
	}
	return page.Lines[0].Place, nil
}

// Matches is one part of a search's answer.
type Matches struct {
	LinePage
	// Count is how many lines matched in what was read, with those past the limit.
	Count int
	// Whole says that it read to the end. One call reads a bounded amount.
	Whole bool
}

// Search returns up to limit of the lines after a place that show a plain text, whatever its case.
// With count, it reads on past them to count the rest.
func (s Streams) Search(ctx context.Context, text string, after Place, limit int, count bool) (found Matches, err error) {
	needle := strings.ToLower(terminal.Shown(text))
	w := walk{window: window{Streams: s, rows: 5000, bytes: 1 << 20}, at: after}
	more, err := w.run(ctx, func(l Line) bool {
		line := string(l.Data)
		if terminal.HasCommands(line) {
			w.scanned += emulationCost * len(line)
		}
		if strings.Contains(strings.ToLower(terminal.Shown(line)), needle) {
			if found.Count++; found.Count <= limit {
				l.Data = []byte(line) // so as not to hold the whole piece
				found.Lines = append(found.Lines, l)
			}
		}
		return count || found.Count <= limit
	})
	if found.Whole = !more; found.Count > limit {
		found.Next = found.Lines[limit-1].Place
	} else if more {
		found.Next = w.at
	}
	return found, err
}

// LastLines returns up to n of the last lines that a rank wrote to either
// stream, oldest first, as Line.Text gives them. Blank ones are left out.
func LastLines(ctx context.Context, q postgres.Querier, launchID int64, rank int32, n int) ([]string, error) {
	page, err := Select(q, launchID, &rank, 0).Before(ctx, 0, 4*n+16)
	var texts []string
	for _, line := range page.Lines {
		if text := line.Text(); line.Gap == 0 && strings.TrimSpace(text) != "" {
			texts = append(texts, text)
		}
	}
	return texts[max(0, len(texts)-n):], err
}
