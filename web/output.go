package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"
	"github.com/dustin/go-humanize"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const (
	logLinesShown = 1000
	logBytesShown = 64 << 10
	foldedShown   = 300
)

type logView struct {
	lines      []output.Line
	folded     []parts.FoldedLine
	search     string
	earlier    int64 // the cursor of what precedes it, if anything does
	later      int64 // the cursor at which a search goes on, if it has not finished
	incomplete rankset.Set
	note       string
	uncaptured string
	removed    string
}

func showOutput(ctx context.Context, s *jobPage) (templ.Component, error) {
	out, rank, err1 := chooseOutput(ctx, s)
	before, err2 := number(ctx, "before")
	after, err3 := number(ctx, "after")
	err := cmp.Or(err1, err2, err3, oneOf("view", param(ctx, "view"), "folded"))
	if err != nil {
		return nil, err
	}

	var log logView
	refresh := 0
	switch text := param(ctx, "q"); {
	case text != "":
		log, err = search(ctx, out, text, after)
	case param(ctx, "view") == "folded":
		refresh = 5
		log, err = fold(ctx, s, out, rank == nil, foldedShown)
	default:
		if before == 0 {
			refresh = 1
		}
		log, err = tail(ctx, out, output.Query{Before: before, MaxBytes: logBytesShown}, logLinesShown)
	}
	log.removed, log.uncaptured = out.Removed, out.Uncaptured
	if s.Job.EndedAt != nil {
		refresh *= 10
	}
	return outputPage(s, log, refresh), err
}

func (p *Pages) deleteOutput(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	ctx := r.Context()
	if err := p.act.DeleteOutput(ctx, auth.From(ctx), s.Job.ID); err != nil {
		return err
	}
	http.Redirect(w, r, s.link(ctx, "/output"), http.StatusSeeOther)
	return nil
}

// chooseOutput returns the streams that the address asks for, and their rank if it names one.
func chooseOutput(ctx context.Context, s *jobPage) (out read.Output, rank *int32, err error) {
	stream := param(ctx, "stream")
	err = oneOf("stream", stream, "stdout", "stderr")
	if text := param(ctx, "rank"); err == nil && text != "" {
		rank = new(int32)
		*rank, err = parseRank(s, text)
	}
	if err == nil {
		out, err = s.Output(ctx, rank, stream)
	}
	return out, rank, err
}

// tail returns the last lines before the query's cursor.
func tail(ctx context.Context, out read.Output, query output.Query, most int) (logView, error) {
	page, err := out.Tail(ctx, query)
	log := logView{lines: output.Lines(page.Pieces), earlier: page.Earlier, incomplete: page.Incomplete}
	if extra := len(log.lines) - most; extra > 0 {
		// The page before starts with the piece that is cut here, unless that
		// would be this page again.
		cut := log.lines[extra-1].ID
		log.lines, log.earlier = log.lines[extra:], cut+1
		if cut == page.Pieces[len(page.Pieces)-1].ID {
			log.earlier = cut
			log.note = parts.Count(extra, "earlier line") + " of one burst are not shown. The download has them."
		}
	}
	return log, err
}

func search(ctx context.Context, out read.Output, text string, after int64) (logView, error) {
	matches, err := out.Search(ctx, text, after, 0)
	log := logView{lines: matches.Lines, later: matches.Next, search: text}
	if len(log.lines) > logLinesShown {
		log.note = parts.Count(len(log.lines)-logLinesShown, "more matching line") + " here are not shown."
		log.lines = log.lines[:logLinesShown]
	}
	return log, err
}

// fold shows each line once, and names who did not print what most ranks did.
func fold(ctx context.Context, s *jobPage, out read.Output, allRanks bool, most int) (logView, error) {
	folded, err := out.Fold(ctx, most)
	var log logView
	absent := "not printed by "
	if folded.Partial {
		absent, log.note = "not seen from ", "Only the end of the output was read, so a rank may have printed a line earlier."
	}
	everyone := rankset.Range(0, int32(max(s.Launch.Size, 1)-1))
	for _, line := range folded.Lines {
		row := parts.FoldedLine{Text: lineText(line.Line), Stderr: line.Stream == wire.Stderr, Marker: line.Gap != 0, Ranks: line.Ranks}
		printers := line.Ranks.Len()
		if !row.Marker && allRanks && printers < s.Launch.Size && 2*printers >= s.Launch.Size {
			row.Absent = absent + parts.Ranks(everyone.Minus(line.Ranks))
		}
		log.folded = append(log.folded, row)
	}
	return log, err
}

func lineText(line output.Line) string {
	if line.Gap != 0 {
		return fmt.Sprintf("Gap: %s of output are missing here.", humanize.Bytes(uint64(line.Gap)))
	}
	return terminal.Text(strings.TrimSuffix(line.Text(), "\r"))
}

// around cuts a line at the first match of a search, which ignores the case of ASCII letters.
func around(text, search string) (before, match, after string) {
	lower := func(b byte) byte {
		if 'A' <= b && b <= 'Z' {
			return b + 'a' - 'A'
		}
		return b
	}
	for i := 0; search != "" && i+len(search) <= len(text); i++ {
		candidate := text[i : i+len(search)]
		if slices.EqualFunc([]byte(candidate), []byte(search), func(a, b byte) bool { return lower(a) == lower(b) }) {
			return text[:i], candidate, text[i+len(search):]
		}
	}
	return text, "", ""
}

// download sends all the output that passes the filter. With more than one
// rank, each line starts with its rank.
func (p *Pages) download(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	out, rank, err := chooseOutput(r.Context(), s)
	switch {
	case !s.Launched():
		return api.Refuse(http.StatusNotFound, "no rank of job %d has reported", s.Job.ID)
	case err != nil:
		return err
	case out.Removed != "":
		return api.Refuse(http.StatusGone, "%s", out.Removed)
	}
	name := fmt.Sprintf("job-%d-output.txt", s.Job.ID)
	if rank != nil {
		name = fmt.Sprintf("job-%d-rank-%d.txt", s.Job.ID, *rank)
	}
	attachment(w, "text/plain", name)
	if err := out.WriteLines(r.Context(), w); err != nil {
		p.log.Warn("send a job's output", "job", s.Job.ID, "error", err)
		panic(http.ErrAbortHandler) // so that half a file does not pass for a whole one
	}
	return nil
}

func attachment(w http.ResponseWriter, mediaType, name string) {
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
}
