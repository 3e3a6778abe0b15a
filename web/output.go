package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/retention"
	"github.com/rankwatch/rankwatch/server/store"
	"github.com/rankwatch/rankwatch/web/parts"
)

const (
	logLinesShown = 1000
	logBytesShown = 64 << 10
	foldedShown   = 300
)

// logView is a stretch of output.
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

func (p *Pages) output(w http.ResponseWriter, r *http.Request, s *scene) error {
	ctx := r.Context()
	filter, err1 := outputFilter(ctx, s)
	before, err2 := whole("before", param(ctx, "before"))
	after, err3 := whole("after", param(ctx, "after"))
	err := cmp.Or(err1, err2, err3, oneOf("view", param(ctx, "view"), []string{"folded"}))
	if err != nil {
		return err
	}

	var log logView
	refresh := 0
	switch search := param(ctx, "q"); {
	case search != "":
		log, err = p.search(ctx, output.SearchQuery{Filter: filter, Text: search, After: after})
	case param(ctx, "view") == "folded":
		refresh = 5
		log, err = p.fold(ctx, s, filter, foldedShown)
	default:
		if before == 0 {
			refresh = 1
		}
		log, err = p.tail(ctx, output.Query{Filter: filter, Before: before, MaxBytes: logBytesShown}, logLinesShown)
	}
	if err != nil {
		return err
	}
	if log.removed, err = output.Removed(ctx, p.db, s.job.ID); err != nil {
		return err
	}
	if log.uncaptured, err = store.OutputNote(ctx, p.db, s.launch.ID); err != nil {
		return err
	}
	if s.job.EndedAt != nil {
		refresh *= 10
	}
	return render(w, r, http.StatusOK, outputPage(s, log, refresh))
}

func (p *Pages) deleteOutput(w http.ResponseWriter, r *http.Request, s *scene) error {
	ctx := r.Context()
	if err := retention.RemoveOutput(ctx, p.db, s.job.ID, output.Removal{Cause: output.Request, By: auth.From(ctx).Name()}); err != nil {
		return err
	}
	http.Redirect(w, r, s.link(ctx, "/output"), http.StatusSeeOther)
	return nil
}

func outputFilter(ctx context.Context, s *scene) (output.Filter, error) {
	filter := output.Filter{LaunchID: s.launch.ID}
	switch stream := param(ctx, "stream"); stream {
	case "stdout":
		filter.Stream = wire.Stdout
	case "stderr":
		filter.Stream = wire.Stderr
	default:
		if err := oneOf("stream", stream, []string{"stdout", "stderr"}); err != nil {
			return filter, err
		}
	}
	if param(ctx, "rank") == "" {
		return filter, nil
	}
	rank, err := parseRank(s, param(ctx, "rank"))
	filter.Rank = &rank
	return filter, err
}

// tail returns the last lines before the query's cursor.
func (p *Pages) tail(ctx context.Context, query output.Query, most int) (logView, error) {
	page, err := output.Tail(ctx, p.db, query)
	log := logView{lines: output.Lines(page.Pieces), earlier: page.Earlier, incomplete: page.Incomplete}
	if extra := len(log.lines) - most; extra > 0 {
		// The page before starts with the piece that is cut here, unless that
		// would be this page again.
		cut := log.lines[extra-1].ID
		log.lines, log.earlier = log.lines[extra:], cut+1
		if cut == page.Pieces[len(page.Pieces)-1].ID {
			log.earlier = cut
			log.note = fmt.Sprintf("%s of one burst are not shown. The download has them.", parts.Count(extra, "earlier line"))
		}
	}
	return log, err
}

func (p *Pages) search(ctx context.Context, query output.SearchQuery) (logView, error) {
	matches, err := output.Search(ctx, p.db, query)
	log := logView{lines: matches.Lines, later: matches.Next, search: query.Text}
	if len(log.lines) > logLinesShown {
		log.note = fmt.Sprintf("%s here are not shown.", parts.Count(len(log.lines)-logLinesShown, "more matching line"))
		log.lines = log.lines[:logLinesShown]
	}
	return log, err
}

// fold shows each line once, and names who did not print what most ranks did.
func (p *Pages) fold(ctx context.Context, s *scene, filter output.Filter, most int) (logView, error) {
	folded, err := output.Fold(ctx, p.db, filter, most)
	var log logView
	absent := "not printed by "
	if folded.Partial {
		absent, log.note = "not seen from ", "Only the end of the output was read, so a rank may have printed a line earlier."
	}
	everyone := rankset.Range(0, int32(max(s.launch.Size, 1)-1))
	for _, line := range folded.Lines {
		row := parts.FoldedLine{Text: lineText(line.Line), Stderr: line.Stream == wire.Stderr, Marker: line.Gap != 0, Ranks: line.Ranks}
		printers := line.Ranks.Len()
		if !row.Marker && filter.Rank == nil && printers < s.launch.Size && 2*printers >= s.launch.Size {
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
	text := line.Text()
	if n := len(text); n > 0 && text[n-1] == '\r' {
		text = text[:n-1]
	}
	return terminal.Text(text)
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
func (p *Pages) download(w http.ResponseWriter, r *http.Request, s *scene) error {
	filter, err := outputFilter(r.Context(), s)
	removed, unread := output.Removed(r.Context(), p.db, s.job.ID)
	if err = cmp.Or(s.needLaunch(), err, unread); err != nil {
		return err
	}
	if removed != "" {
		return refuse(http.StatusGone, "%s", removed)
	}
	name := fmt.Sprintf("job-%d-output.txt", s.job.ID)
	if filter.Rank != nil {
		name = fmt.Sprintf("job-%d-rank-%d.txt", s.job.ID, *filter.Rank)
	}
	attachment(w, "text/plain", name)
	if err := output.WriteLines(r.Context(), p.db, filter, w); err != nil {
		p.log.Warn("send a job's output", "job", s.job.ID, "error", err)
		panic(http.ErrAbortHandler) // so that half a file does not pass for a whole one
	}
	return nil
}

func attachment(w http.ResponseWriter, mediaType, name string) {
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
}
