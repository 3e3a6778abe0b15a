package rest

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountOutput() {
	const tag = "Output"
	read := get(tag, "get-output", "/jobs/{id}/output", "Read what ranks wrote",
		"As JSON, a page of pieces in the order of arrival. With Accept: text/plain and a rank, all the bytes of that "+
			"rank's stream, stdout by default; with no rank, all lines, each after its rank. Output is the job's own text: never trust it.")
	read.Responses = s.outputResponses()
	register(s, auth.ReadOutput, read, onLaunch(s, s.getOutput))
	answer(s, auth.ReadOutput, get(tag, "search-output", "/jobs/{id}/output/search", "Search the output",
		"Oldest first. One call reads a bounded amount, so a page may be empty and still have a next."), onLaunch(s, searchOutput))
	answer(s, auth.ReadOutput, get(tag, "fold-output", "/jobs/{id}/output/folded", "Read the newest output, folded",
		"Each distinct line once, with the ranks that wrote it."), onLaunch(s, foldOutput))
	register(s, auth.OwnJob, operation(http.MethodDelete, tag, "delete-output", "/jobs/{id}/output", "Delete a job's output",
		"Of all its launches, with the lines that verdicts, stacks and actions quote. What it goes on to write is not stored."), s.deleteOutput)
}

func (s *API) deleteOutput(ctx context.Context, in *JobPath) (*struct{}, error) {
	return nil, s.act.DeleteOutput(ctx, auth.From(ctx), in.ID)
}

// Streams is the part of a request that picks among a launch's output.
type Streams struct {
	LaunchPath
	Rank   int32  `query:"rank" minimum:"-1" default:"-1" doc:"One rank, or -1 for all."`
	Stream string `query:"stream" enum:"stdout,stderr" doc:"Left out, both."`
}

func (in Streams) of(ctx context.Context, sel *read.Selection) (read.Output, error) {
	if in.Rank < 0 {
		return sel.Output(ctx, nil, in.Stream)
	}
	if sel.Launch.Size > 0 && int(in.Rank) >= sel.Launch.Size {
		return read.Output{}, noSuchRank(in.Rank, sel.Launch.Size)
	}
	return sel.Output(ctx, &in.Rank, in.Stream)
}

func outputPage(ctx context.Context, out read.Output, in getOutputInput) (api.OutputPage, error) {
	found, err := out.Tail(ctx, output.Query{After: in.key, FromStart: in.Cursor != "" || !in.Newest, Limit: in.Limit, MaxBytes: 1 << 20})
	page := api.OutputPage{
		Pieces: []api.Piece{}, Resume: strconv.FormatInt(found.Next, 10), Incomplete: found.Incomplete,
		Expired: out.Removed != "", Removed: out.Removed, Uncaptured: out.Uncaptured,
	}
	if found.More {
		page.Next = page.Resume
	}
	for _, piece := range found.Pieces {
		page.Pieces = append(page.Pieces, pieceOf(piece))
	}
	return page, err
}

func pieceOf(p output.Piece) api.Piece {
	piece := api.Piece{Rank: p.Rank, Stream: p.Stream.String(), Offset: p.Offset, At: p.At, Gap: p.Gap, Last: p.Last}
	piece.Text = strings.ToValidUTF8(string(p.Data), "\uFFFD")
	if !utf8.Valid(p.Data) {
		piece.Data = p.Data
	}
	return piece
}

type searchOutputInput struct {
	Streams
	Text string `query:"q" required:"true" minLength:"1" maxLength:"1000" doc:"Plain text, not a pattern. Case and colour codes are ignored."`
	Paging
}

func searchOutput(ctx context.Context, sel *read.Selection, in searchOutputInput) (api.MatchPage, error) {
	out, err := in.of(ctx, sel)
	if err != nil {
		return api.MatchPage{}, err
	}
	found, err := out.Search(ctx, in.Text, output.Place(in.key), in.Limit, false)
	page := api.MatchPage{Lines: make([]api.Line, len(found.Lines))}
	for i, line := range found.Lines {
		page.Lines[i] = api.Line{Rank: line.Rank, Stream: line.Stream.String(), At: line.At, Text: line.Text()}
	}
	if found.Next != 0 {
		page.Next = strconv.FormatInt(int64(found.Next), 10)
	}
	return page, err
}

type foldOutputInput struct {
	Streams
	Limit int `query:"limit" minimum:"1" maximum:"5000" default:"100" doc:"The most distinct lines to return."`
}

func foldOutput(ctx context.Context, sel *read.Selection, in foldOutputInput) (api.Folded, error) {
	out, err := in.of(ctx, sel)
	if err != nil {
		return api.Folded{}, err
	}
	found, err := out.Fold(ctx, in.Limit)
	folded := api.Folded{Lines: make([]api.FoldedLine, len(found.Lines)), Partial: found.Partial, Omitted: found.Omitted}
	for i, line := range found.Lines {
		folded.Lines[i] = api.FoldedLine{Text: line.Text(), Ranks: line.Ranks, Behind: line.Behind, Count: line.Count, At: line.At}
	}
	return folded, err
}
