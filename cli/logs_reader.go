package cli

import (
	"context"
	"fmt"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/output"
)

// quietRounds is how many rounds with no output pass before a line that has no
// end yet, such as a prompt, is printed as it is.
const quietRounds = 2

// logReader is the place reached in one launch's output.
type logReader struct {
	*logPrinter
	launch api.Launch

	cursor     string
	splitter   *output.Splitter
	lines      []output.Line // split, and not yet printed
	quiet      int           // rounds since the last output
	endedFor   int           // rounds in which the launch was seen to have ended
	incomplete rankset.Set
	finished   bool
}

// catchUp prints all that the server has. With last, it is the final call that does.
func (r *logReader) catchUp(ctx context.Context, last bool) error {
	for more := !r.finished; more; {
		tailing := r.cursor == "" && r.tail >= 0
		page, err := r.client.Output(ctx, client.OutputQuery{
			JobID: r.jobID, LaunchID: r.launch.ID, Rank: r.rank, Stream: r.stream, Cursor: r.cursor, Newest: tailing,
		})
		if err != nil {
			return err
		}
		r.cursor, more = page.Resume, page.Next != ""
		r.finished = last && !more
		r.split(page)
		if tailing {
			r.lines = r.lines[max(len(r.lines)-r.tail, 0):]
		}
		r.printLines()
		if r.finished {
			r.remark(page)
		}
	}
	return nil
}

func (r *logReader) split(page api.OutputPage) {
	r.incomplete = r.incomplete.Union(page.Incomplete)
	r.quiet++
	for _, piece := range page.Pieces {
		r.quiet = 0
		r.splitter.Add(output.Piece{
			Rank: piece.Rank, Stream: output.ParseStream(piece.Stream), Offset: piece.Offset, Gap: piece.Gap, Data: piece.Bytes(), Last: piece.Last,
		})
	}
	if r.finished || r.quiet == quietRounds {
		r.splitter.Flush()
	}
}

func (r *logReader) printLines() {
	for _, line := range r.lines {
		if r.launches > 1 && r.current != r.launch.ID {
			fmt.Fprintf(r.out, "==> launch %d: %s <==\n", r.launch.ID, terminal.Line(r.launch.Command))
		}
		r.current = r.launch.ID
		fmt.Fprint(r.out, r.format(line))
	}
	r.lines = r.lines[:0]
}

func (r *logReader) format(line output.Line) string {
	text := string(line.Data)
	if line.Gap > 0 {
		text = output.GapMarker(line.Gap)
	}
	if !r.raw {
		text = terminal.Shown(text)
	}
	// One rank's raw bytes get no line break that the rank did not write.
	if exact := r.raw && r.rank >= 0; !exact || !line.Open {
		text += "\n"
	}
	if r.rank < 0 {
		text = line.Label() + text
	}
	return text
}

func (r *logReader) remark(page api.OutputPage) {
	if page.Removed != "" {
		r.note("%s", page.Removed)
	}
	if page.Uncaptured != "" {
		r.note("%s", page.Uncaptured)
	}
	if !r.incomplete.Empty() {
		r.note("the last output of ranks %s may be missing: they did not end normally", r.incomplete.Brief(6))
	}
}
