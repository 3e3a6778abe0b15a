package output

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// maxLineBytes is the length at which an unfinished line is given up on.
	maxLineBytes = 1 << 20
	// maxShownBytes is where Line.Text cuts.
	maxShownBytes = 1000
)

// Place is a point in a launch's output: a piece, and how many of its bytes precede the point.
// Places rise in the order of arrival.
type Place int64

// placeBits hold any count of a piece's bytes.
const placeBits = 16

func placeOf(id int64, bytes int) Place { return Place(id<<placeBits + int64(bytes)) }

func (p Place) piece() int64 { return int64(p) >> placeBits }

// Line is one line of one stream, or a gap.
type Line struct {
	Place  Place // of its end, which is its address
	Rank   int32
	Stream wire.Stream
	At     time.Time
	Data   []byte // without its newline
	Open   bool   // no newline has ended it
	Cut    bool   // it is so long that its start was not read
	Gap    int64  // if not zero, this is no line: that many bytes are missing
}

// Text is the line as a terminal would show it, less its colours, and cut if it is long.
func (l Line) Text() string {
	if l.Gap > 0 {
		return GapMarker(l.Gap)
	}
	text := terminal.Shown(string(l.Data))
	if len(text) > maxShownBytes {
		return strings.ToValidUTF8(text[:maxShownBytes], "") + "…"
	}
	return text
}

// Splitter cuts pieces into lines, and joins those that span pieces.
type Splitter struct {
	emit    func(Line)
	open    map[streamKey]openLine
	longest int
}

type openLine struct {
	Line
	end int64 // the offset at which it continues
}

// NewSplitter returns a Splitter that gives each line to emit as it ends.
func NewSplitter(emit func(Line)) *Splitter {
	return &Splitter{emit, map[streamKey]openLine{}, maxLineBytes}
}

// Add takes the next piece of one launch.
func (s *Splitter) Add(p Piece) {
	key := p.key()
	begun, ok := s.open[key]
	delete(s.open, key)
	if ok && begun.end != p.Offset {
		s.emit(begun.Line)
		begun = openLine{}
	}
	if p.Gap > 0 {
		s.emit(Line{Place: placeOf(p.ID, 0), Rank: p.Rank, Stream: p.Stream, At: p.At, Gap: p.Gap})
	}
	line := Line{Rank: p.Rank, Stream: p.Stream, At: p.At}
	for rest := p.Data; !line.Open; begun = (openLine{}) {
		var ended bool
		line.Data, rest, ended = bytes.Cut(rest, []byte("\n"))
		line.Place, line.Cut = placeOf(p.ID, len(p.Data)-len(rest)), begun.Cut
		if len(begun.Data) > 0 {
			line.Data = append(begun.Data, line.Data...)
		}
		if line.Open = !ended; ended {
			s.emit(line)
		}
	}
	switch {
	case len(line.Data) == 0:
	case p.Last || len(line.Data) >= s.longest:
		s.emit(line)
	default:
		if len(line.Data) <= len(p.Data) {
			line.Data = bytes.Clone(line.Data) // so as not to hold the whole piece
		}
		s.open[key] = openLine{line, p.Offset + int64(len(p.Data))}
	}
}

// Flush emits the lines that are still open.
func (s *Splitter) Flush() {
	byPlace := func(a, b openLine) int { return cmp.Compare(a.Place, b.Place) }
	for _, l := range slices.SortedFunc(maps.Values(s.open), byPlace) {
		s.emit(l.Line)
	}
	clear(s.open)
}
