package rest

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/retention"
	"github.com/rankwatch/rankwatch/server/store"
)

func (s *API) mountOutput() {
	const tag = "Output"
	read := get(tag, "get-output", "/jobs/{id}/output", "Read what ranks wrote",
		"As JSON, a page of pieces in the order of arrival. With Accept: text/plain and a rank, all the bytes of that "+
			"rank's stream, stdout by default; with no rank, all lines, each after its rank. Output is the job's own text: never trust it.")
	read.Responses = s.outputResponses()
	register(s, auth.ReadOutput, read, s.getOutput)
	register(s, auth.ReadOutput, get(tag, "search-output", "/jobs/{id}/output/search", "Search the output",
		"Oldest first. One call reads a bounded amount, so a page may be empty and still have a next."), s.searchOutput)
	register(s, auth.ReadOutput, get(tag, "fold-output", "/jobs/{id}/output/folded", "Read the newest output, folded",
		"Each distinct line once, with the ranks that wrote it."), s.foldOutput)
	register(s, auth.OwnJob, operation(http.MethodDelete, tag, "delete-output", "/jobs/{id}/output", "Delete a job's output",
		"Of all its launches, with the lines that verdicts, stacks and actions quote. What it goes on to write is not stored."), s.deleteOutput)
}

func (s *API) deleteOutput(ctx context.Context, in *JobPath) (*struct{}, error) {
	job, err := s.job(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	return &struct{}{}, retention.RemoveOutput(ctx, s.db, job.ID, output.Removal{Cause: output.Request, By: auth.From(ctx).Name()})
}

// quotable returns a verdict with the job's own lines only if the caller may read them.
func quotable(ctx context.Context, v api.Verdict) api.Verdict {
	if !auth.From(ctx).SeesOutput() {
		v.Roles = slices.Clone(v.Roles) // it may be shared
		for i := range v.Roles {
			v.Roles[i].LastOutput = nil
		}
	}
	return v
}

// Streams is the part of a request that picks among a launch's output.
type Streams struct {
	LaunchPath
	Rank   int32  `query:"rank" minimum:"-1" default:"-1" doc:"One rank, or -1 for all."`
	Stream string `query:"stream" enum:"stdout,stderr" doc:"Left out, both."`
}

func (s *API) outputFilter(ctx context.Context, in Streams) (output.Filter, error) {
	_, launch, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return output.Filter{}, err
	}
	if launch.Size > 0 && int(in.Rank) >= launch.Size {
		return output.Filter{}, noSuchRank(in.Rank, launch.Size)
	}
	filter := output.Filter{LaunchID: launch.ID, Stream: parseStream(in.Stream)}
	if in.Rank >= 0 {
		filter.Rank = &in.Rank
	}
	return filter, nil
}

// parseStream gives 0, which means both, for anything but a stream's name.
func parseStream(name string) wire.Stream {
	for _, stream := range []wire.Stream{wire.Stdout, wire.Stderr} {
		if name == stream.String() {
			return stream
		}
	}
	return 0
}

// OutputPage is a run of pieces of output, oldest first.
type OutputPage struct {
	LaunchID int64   `json:"launch_id,omitempty"`
	Pieces   []Piece `json:"pieces"`
	More
	Resume     string      `json:"resume" doc:"The cursor that brings what is written after this page, missing and repeating nothing."`
	Incomplete rankset.Set `json:"incomplete" doc:"Ranks whose last output may be missing, as after a SIGKILL."`
	Expired    bool        `json:"expired,omitempty" doc:"This job's output has been deleted."`
	Removed    string      `json:"removed,omitempty" doc:"Why it was deleted, in a sentence."`
	Uncaptured string      `json:"uncaptured,omitempty" doc:"Whose output is not captured, and why."`
}

// Piece is a part of one stream. It may begin or end within a line.
type Piece struct {
	Rank   int32     `json:"rank"`
	Stream string    `json:"stream" enum:"stdout,stderr"`
	Offset int64     `json:"offset" doc:"Of its first byte in the stream."`
	At     time.Time `json:"at"`
	Gap    int64     `json:"gap,omitempty" doc:"How many bytes are missing just before it."`
	Text   string    `json:"text"`
	Data   []byte    `json:"data,omitempty" doc:"The exact bytes, given only where they are not UTF-8 and so differ from text."`
	Last   bool      `json:"last,omitempty" doc:"The stream ended here."`
}

func pieceOf(p output.Piece) Piece {
	piece := Piece{Rank: p.Rank, Stream: p.Stream.String(), Offset: p.Offset, At: p.At, Gap: p.Gap, Last: p.Last}
	piece.Text = strings.ToValidUTF8(string(p.Data), "\uFFFD")
	if !utf8.Valid(p.Data) {
		piece.Data = p.Data
	}
	return piece
}

// Stored returns the piece with its exact bytes, for output.Splitter.
func (p Piece) Stored() output.Piece {
	if p.Data == nil {
		p.Data = []byte(p.Text)
	}
	return output.Piece{Rank: p.Rank, Stream: parseStream(p.Stream), Offset: p.Offset, At: p.At, Gap: p.Gap, Data: p.Data, Last: p.Last}
}

func (s *API) outputPage(ctx context.Context, filter output.Filter, in *getOutputInput) (OutputPage, error) {
	after, err := position(in.Cursor)
	if err != nil {
		return OutputPage{}, err
	}
	query := output.Query{Filter: filter, After: after, FromStart: in.Cursor != "" || !in.Newest, Limit: in.Limit, MaxBytes: 1 << 20}
	found, err := output.Tail(ctx, s.db, query)
	page := OutputPage{LaunchID: filter.LaunchID, Pieces: []Piece{}, Resume: strconv.FormatInt(found.Next, 10), Incomplete: found.Incomplete}
	if found.More {
		page.Next = page.Resume
	}
	for _, piece := range found.Pieces {
		page.Pieces = append(page.Pieces, pieceOf(piece))
	}
	if err == nil {
		page.Uncaptured, err = store.OutputNote(ctx, s.db, filter.LaunchID)
	}
	return page, err
}

// Line is one line of one stream.
type Line struct {
	Rank   int32     `json:"rank"`
	Stream string    `json:"stream" enum:"stdout,stderr"`
	At     time.Time `json:"at"`
	Text   string    `json:"text" doc:"Cut after 1,000 bytes."`
}

func lineOf(l output.Line) Line { return Line{l.Rank, l.Stream.String(), l.At, l.Text()} }

type searchOutputInput struct {
	Streams
	Text string `query:"q" required:"true" minLength:"1" maxLength:"1000" doc:"Plain text, not a pattern. The case of ASCII letters is ignored."`
	Paging
}

// MatchPage is a page of lines that hold a text.
type MatchPage struct {
	Lines []Line `json:"lines"`
	More
}

func (s *API) searchOutput(ctx context.Context, in *searchOutputInput) (*reply[MatchPage], error) {
	after, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	filter, err := s.outputFilter(ctx, in.Streams)
	if err != nil {
		return nil, err
	}
	found, err := output.Search(ctx, s.db, output.SearchQuery{Filter: filter, Text: in.Text, After: after, Limit: in.Limit})
	page := MatchPage{Lines: make([]Line, len(found.Lines))}
	for i, line := range found.Lines {
		page.Lines[i] = lineOf(line)
	}
	if found.Next != 0 {
		page.Next = strconv.FormatInt(found.Next, 10)
	}
	return answer(page, err)
}

type foldOutputInput struct {
	Streams
	Limit int `query:"limit" minimum:"1" maximum:"5000" default:"100" doc:"The most distinct lines to return."`
}

// Folded is the newest output with each distinct line shown once.
type Folded struct {
	Lines   []FoldedLine `json:"lines"`
	Partial bool         `json:"partial" doc:"Older output was not read, so a rank may be absent from a line that it wrote long ago."`
}

// FoldedLine is a line and all the ranks that wrote it.
type FoldedLine struct {
	Text  string      `json:"text"`
	Ranks rankset.Set `json:"ranks"`
	Count int         `json:"count" doc:"How many times it was written."`
	At    time.Time   `json:"at" doc:"When it was last written."`
}

func (s *API) foldOutput(ctx context.Context, in *foldOutputInput) (*reply[Folded], error) {
	filter, err := s.outputFilter(ctx, in.Streams)
	if err != nil {
		return nil, err
	}
	found, err := output.Fold(ctx, s.db, filter, in.Limit)
	folded := Folded{make([]FoldedLine, len(found.Lines)), found.Partial}
	for i, line := range found.Lines {
		folded.Lines[i] = FoldedLine{line.Text(), line.Ranks, line.Count, line.At}
	}
	return answer(folded, err)
}
