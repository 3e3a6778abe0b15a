package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const (
	logLinesShown = 500
	// linesAround are shown on each side of a line that is asked for.
	linesAround  = 100
	matchesShown = 200
	foldedShown  = 300
)

type logView struct {
	lines  []output.Line
	folded []parts.FoldedLine
	// earlier and later are where the pages on each side start, if there are any.
	earlier, later output.Place
	target         output.Place // the line that was asked for
	hits           bool         // lines are a search's, out of their context
	tail           bool         // they reach the end, and go on
	incomplete     rankset.Set
	note           string
	uncaptured     string
	removed        string
	rank           *int32
	stream, search string
}

func showOutput(ctx context.Context, s *jobPage) (templ.Component, error) {
	out, rank, err1 := chooseOutput(ctx, s)
	before, err2 := number(ctx, "before")
	after, err3 := number(ctx, "after")
	line, err4 := number(ctx, "line")
	err := cmp.Or(err1, err2, err3, err4, oneOf("view", param(ctx, "view"), "folded"), s.lookIfPast(ctx))
	if err != nil {
		return nil, err
	}

	var log logView
	refresh := 0
	switch text := param(ctx, "q"); {
	case line != 0:
		log, err = around(ctx, out, output.Place(line))
	case text != "":
		log, err = search(ctx, out, text, output.Place(after))
	case param(ctx, "view") == "folded":
		refresh = 5
		log, err = fold(ctx, s, out, rank == nil, foldedShown)
	case param(ctx, "after") != "":
		log, err = forward(ctx, out, output.Place(after))
	default:
		if log, err = backward(ctx, out, output.Place(before), logLinesShown); log.tail {
			refresh = 1
		}
	}
	log.removed, log.uncaptured, log.rank = out.Removed, out.Uncaptured, rank
	log.stream, log.search = param(ctx, "stream"), param(ctx, "q")
	if !s.At.IsZero() {
		refresh = 0
	} else if s.Job.EndedAt != nil {
		refresh *= 10
	}
	return outputPage(s, log, refresh), err
}

// chooseOutput returns the streams that the address asks for, and their rank if it names one.
func chooseOutput(ctx context.Context, s *jobPage) (out read.Output, rank *int32, err error) {
	stream := param(ctx, "stream")
	err = oneOf("stream", stream, "stdout", "stderr")
	if text := param(ctx, "rank"); err == nil && text != "" {
		rank = new(int32)
		*rank, err = parseRank(ctx, s, text)
	}
	if err == nil {
		out, err = s.Output(ctx, rank, stream)
	}
	return out, rank, err
}

// backward returns the lines before a place, or with 0 the last.
func backward(ctx context.Context, out read.Output, before output.Place, most int) (log logView, err error) {
	page, err := out.Before(ctx, before, most)
	log = logView{lines: page.Lines, earlier: page.Next, tail: before == 0}
	if !log.tail {
		log.later = before - 1
	} else if err == nil {
		log.incomplete, err = out.IncompleteAmong(ctx, page.Lines)
	}
	return log, err
}

// forward returns the lines after a place, or with 0 the first.
func forward(ctx context.Context, out read.Output, after output.Place) (logView, error) {
	page, err := out.After(ctx, after, logLinesShown)
	log := logView{lines: page.Lines, later: page.Next}
	if after != 0 {
		log.earlier = after + 1
	}
	return log, err
}

func around(ctx context.Context, out read.Output, address output.Place) (logView, error) {
	target, err1 := out.Find(ctx, address)
	place := cmp.Or(target, address)
	above, err2 := out.Before(ctx, place, linesAround)
	below, err3 := out.After(ctx, place-1, linesAround)
	log := logView{lines: append(above.Lines, below.Lines...), earlier: above.Next, later: below.Next, target: target}
	if target == 0 {
		log.note = "The line that was asked for is not among these: it is no longer stored, or is of another rank or launch."
	}
	return log, cmp.Or(err1, err2, err3)
}

func search(ctx context.Context, out read.Output, text string, after output.Place) (logView, error) {
	found, err := out.Search(ctx, text, after, matchesShown, true)
	log := logView{lines: found.Lines, later: found.Next, hits: true, note: parts.Count(found.Count, "matching line")}
	if after != 0 {
		log.note += " from here on"
	}
	if !found.Whole {
		log.note += " in the part that was read; there is more to search"
	}
	if found.Count > len(found.Lines) {
		log.note += fmt.Sprintf(". The first %d are shown", len(found.Lines))
	}
	log.note += "."
	return log, err
}

// pageLink leads to other lines of the same launch, which a place belongs to.
func pageLink(ctx context.Context, s *jobPage, name string, place output.Place, pairs ...string) string {
	return relink(ctx, append(pairs, "launch", idText(s.Launch.ID), "before", "", "after", "", "line", "", name, fmt.Sprint(place))...)
}

// lineLink is a line's address. It opens among its neighbours, with the view's filter.
func lineLink(ctx context.Context, s *jobPage, log logView, place output.Place) string {
	rank := ""
	if log.rank != nil {
		rank = fmt.Sprint(*log.rank)
	}
	return s.link(ctx, "/output", "launch", idText(s.Launch.ID), "rank", rank, "stream", log.stream, "q", log.search, "line", fmt.Sprint(place)) +
		fmt.Sprint("#line-", place)
}

func (p *Pages) deleteOutput(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	ctx := r.Context()
	if err := p.act.DeleteOutput(ctx, auth.From(ctx), s.Job.ID); err != nil {
		return err
	}
	http.Redirect(w, r, s.link(ctx, "/output"), http.StatusSeeOther)
	return nil
}

// download sends all the output that passes the filter: one rank's bytes as they
// are, or else each line after its rank.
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
	name, what, write := fmt.Sprint("job-", s.Job.ID), "output", out.WriteLines
	if s.launches.Count > 1 {
		name += fmt.Sprint("-launch-", s.launches.Number)
	}
	if rank != nil {
		what, write = fmt.Sprint("rank-", *rank), out.WriteBytes
	}
	attachment(w, "text/plain", name+"-"+what+".txt")
	if err := write(r.Context(), w); err != nil {
		p.log.Warn("send a job's output", "job", s.Job.ID, "error", err)
		panic(http.ErrAbortHandler) // so that half a file does not pass for a whole one
	}
	return nil
}

func attachment(w http.ResponseWriter, mediaType, name string) {
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
}
