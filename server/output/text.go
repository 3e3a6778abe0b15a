package output

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// GapMarker is the line that stands for missing bytes in plain text.
func GapMarker(missing int64) string {
	return fmt.Sprintf("[rankwatch: %d bytes of output are missing here]", missing)
}

// WriteBytes writes one rank's bytes to w, and adds nothing between its streams. Where bytes are missing, it writes
// a GapMarker on a line of its own.
func (s Streams) WriteBytes(ctx context.Context, w io.Writer) error {
	lineBreak := ""
	return s.each(ctx, func(p Piece) error {
		if p.Gap > 0 {
			if _, err := io.WriteString(w, lineBreak+GapMarker(p.Gap)+"\n"); err != nil {
				return err
			}
			lineBreak = ""
		}
		if len(p.Data) == 0 {
			return nil
		}
		if lineBreak = "\n"; bytes.HasSuffix(p.Data, []byte("\n")) {
			lineBreak = ""
		}
		_, err := w.Write(p.Data)
		return err
	})
}

// WriteLines writes the lines to w, in the order of arrival. Unless they are
// of one rank, each follows its Label.
func (s Streams) WriteLines(ctx context.Context, w io.Writer) error {
	buffered := bufio.NewWriter(w) // It keeps the first error for Flush.
	lines := NewSplitter(func(line Line) {
		label := ""
		if s.rank == nil {
			label = line.Label()
		}
		if line.Gap > 0 {
			line.Data = []byte(GapMarker(line.Gap))
		}
		fmt.Fprintf(buffered, "%s%s\n", label, line.Data)
	})
	err := s.each(ctx, func(p Piece) error {
		lines.Add(p)
		return ctx.Err()
	})
	lines.Flush()
	return cmp.Or(err, buffered.Flush())
}

// Label is what goes before a line where the output of ranks is merged.
func (l Line) Label() string {
	if l.Stream == wire.Stderr {
		return fmt.Sprintf("[%d stderr] ", l.Rank)
	}
	return fmt.Sprintf("[%d] ", l.Rank)
}
