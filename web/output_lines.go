package web

import (
	"context"
	"fmt"
	"html"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

// A line of more than longLine characters shows briefLine of them until it is opened.
const longLine, briefLine = 500, 240

// logRow is a line as it is drawn.
type logRow struct {
	output.Line
	html   string // all of it, escaped
	brief  string // a part of it, likewise, if it is long
	length int
}

// logRows draws lines in their colours, or with the text that was searched for marked.
func logRows(log logView) []logRow {
	var sought *regexp.Regexp
	if search := terminal.Shown(log.search); search != "" {
		sought, _ = regexp.Compile("(?i)" + regexp.QuoteMeta(search)) // a text that is too long for that is not marked
	}
	type stream struct {
		rank   int32
		stream wire.Stream
	}
	colours := map[stream]string{}
	rows := make([]logRow, len(log.lines))
	for i, line := range log.lines {
		raw := colours[stream{line.Rank, line.Stream}] + string(line.Data)
		if !log.hits {
			colours[stream{line.Rank, line.Stream}] = terminal.ColourAfter(raw)
		}
		rows[i] = drawLine(line, raw, sought)
	}
	return rows
}

func drawLine(line output.Line, raw string, sought *regexp.Regexp) logRow {
	if line.Gap != 0 {
		return logRow{Line: line, html: gapText(line)}
	}
	text := terminal.Shown(raw)
	letters := []rune(text)
	row := logRow{Line: line, html: marked(text, sought), length: len(letters)}
	first := 0
	if sought != nil && sought.MatchString(text) {
		first = max(0, len([]rune(text[:sought.FindStringIndex(text)[0]]))-briefLine/3)
	} else if terminal.HasCommands(raw) {
		row.html = terminal.ShownHTML(raw)
	}
	if len(letters) > longLine {
		row.brief = marked(string(letters[first:min(first+briefLine, len(letters))]), sought) + "…"
	}
	if row.brief != "" && first > 0 {
		row.brief = "…" + row.brief
	}
	return row
}

// marked is a text as HTML, with its matches marked.
func marked(text string, sought *regexp.Regexp) string {
	var out strings.Builder
	end := 0
	if sought != nil {
		for _, at := range sought.FindAllStringIndex(text, 100) {
			out.WriteString(html.EscapeString(text[end:at[0]]) + "<mark>" + html.EscapeString(text[at[0]:at[1]]) + "</mark>")
			end = at[1]
		}
	}
	return out.String() + html.EscapeString(text[end:])
}

func gapText(line output.Line) string {
	return fmt.Sprintf("Gap: %s of output are missing here.", humanize.Bytes(uint64(line.Gap)))
}

// fold shows each line once, and names who did not print what most ranks did.
func fold(ctx context.Context, s *jobPage, out read.Output, allRanks bool, most int) (logView, error) {
	folded, err := out.Fold(ctx, most)
	log, absent := logView{tail: true}, "not printed by "
	if folded.Omitted {
		log.note = fmt.Sprintf("These are the last %d distinct lines. ", most)
	}
	if folded.Partial {
		absent, log.note = "not seen from ", log.note+"Only the end of the output was read, so a rank may have printed a line earlier."
	}
	everyone := rankset.Range(0, int32(max(s.Launch.Size, 1)-1))
	var absentBefore rankset.Set
	for _, line := range folded.Lines {
		row := parts.FoldedLine{Text: line.Text(), Stderr: line.Stream == wire.Stderr, Marker: line.Gap != 0, Ranks: line.Ranks}
		// That one rank prints for all is the ordinary thing.
		if printers := line.Ranks.Len(); row.Marker {
			row.Text = gapText(line.Line)
		} else if allRanks && printers > 1 && 2*printers >= s.Launch.Size {
			never := everyone.Minus(line.Ranks)
			row.Absent = absentees(absent, never, line.Behind)
			// So is a rank that never joins in: only where they part is a row picked out.
			row.Odd, absentBefore = !never.Union(line.Behind).Minus(absentBefore).Empty(), never
		}
		log.folded = append(log.folded, row)
	}
	return log, err
}

func absentees(words string, never, lately rankset.Set) string {
	var notes []string
	if !never.Empty() {
		notes = append(notes, words+parts.Ranks(never))
	}
	if !lately.Empty() {
		notes = append(notes, "not printed this time by "+parts.Ranks(lately))
	}
	return strings.Join(notes, "; ")
}
