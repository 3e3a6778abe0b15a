package output

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// maxLineBytes is the length at which an unfinished line is given up on.
	maxLineBytes = 64 << 10
	// maxShownBytes is where Line.Text cuts.
	maxShownBytes = 1000
)

// Line is one line of one stream, or a gap.
type Line struct {
	ID     int64 // of the piece in which it ends
	Rank   int32
	Stream wire.Stream
	At     time.Time
	Data   []byte // without its newline
	Open   bool   // no newline has ended it
	Gap    int64  // if not zero, this is no line: that many bytes are missing
}

// Text is the line as valid UTF-8 without NUL, cut if it is long. It may still
// hold control characters and markup.
func (l Line) Text() string {
	if l.Gap > 0 {
		return GapMarker(l.Gap)
	}
	data, more := bytes.TrimSuffix(l.Data, []byte("\r")), ""
	if len(data) > maxShownBytes {
		data, more = data[:maxShownBytes], "…"
	}
	return wire.ValidText(string(data)) + more
}

// Lines cuts pieces into lines, and joins those that span pieces. Lines that
// are still open come last.
func Lines(pieces []Piece) []Line {
	var lines []Line
	s := NewSplitter(func(l Line) { lines = append(lines, l) })
	for _, p := range pieces {
		s.Add(p)
	}
	s.Flush()
	return lines
}

// Splitter is Lines for pieces that come a few at a time.
type Splitter struct {
	emit func(Line)
	open map[streamKey]openLine
}

type openLine struct {
	Line
	end int64 // the offset at which it continues
}

// NewSplitter returns a Splitter that gives each line to emit as it ends.
func NewSplitter(emit func(Line)) *Splitter { return &Splitter{emit, map[streamKey]openLine{}} }

// Add takes the next piece of one launch.
func (s *Splitter) Add(p Piece) {
	key := streamKey{rank: p.Rank, stream: p.Stream}
	begun, ok := s.open[key]
	delete(s.open, key)
	if ok && begun.end != p.Offset {
		s.emit(begun.Line)
		begun.Data = nil
	}
	if p.Gap > 0 {
		s.emit(Line{ID: p.ID, Rank: p.Rank, Stream: p.Stream, At: p.At, Gap: p.Gap})
	}
	line := Line{ID: p.ID, Rank: p.Rank, Stream: p.Stream, At: p.At}
	for rest := p.Data; !line.Open; begun.Data = nil {
		var ended bool
		line.Data, rest, ended = bytes.Cut(rest, []byte("\n"))
		if len(begun.Data) > 0 {
			line.Data = append(begun.Data, line.Data...)
		}
		if line.Open = !ended; ended {
			s.emit(line)
		}
	}
	switch {
	case len(line.Data) == 0:
	case p.Last || len(line.Data) >= maxLineBytes:
		s.emit(line)
	default:
		line.Data = bytes.Clone(line.Data) // so as not to hold the whole piece
		s.open[key] = openLine{line, p.Offset + int64(len(p.Data))}
	}
}

// Flush emits the lines that are still open.
func (s *Splitter) Flush() {
	byID := func(a, b openLine) int { return cmp.Compare(a.ID, b.ID) }
	for _, l := range slices.SortedFunc(maps.Values(s.open), byID) {
		s.emit(l.Line)
	}
	clear(s.open)
}
