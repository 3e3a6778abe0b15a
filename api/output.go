package api

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
)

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

// Bytes returns the piece's exact bytes.
func (p Piece) Bytes() []byte {
	if p.Data == nil {
		return []byte(p.Text)
	}
	return p.Data
}

// Line is one line of one stream.
type Line struct {
	Rank   int32     `json:"rank"`
	Stream string    `json:"stream" enum:"stdout,stderr"`
	At     time.Time `json:"at"`
	Text   string    `json:"text" doc:"As a terminal would show it, less its colours. Cut after 1,000 bytes."`
}

// MatchPage is a page of lines that hold a text.
type MatchPage struct {
	Lines []Line `json:"lines"`
	More
}

// Folded is the newest output with each distinct line shown once.
type Folded struct {
	Lines   []FoldedLine `json:"lines"`
	Partial bool         `json:"partial" doc:"Older output was not read, so a rank may be absent from a line that it wrote long ago."`
	Omitted bool         `json:"omitted,omitempty" doc:"There are earlier distinct lines, past the limit."`
}

// FoldedLine is a line and all the ranks that wrote it.
type FoldedLine struct {
	Text   string      `json:"text"`
	Ranks  rankset.Set `json:"ranks"`
	Behind rankset.Set `json:"behind,omitzero" required:"false" doc:"Those of them that wrote it fewer times than most did."`
	Count  int         `json:"count" doc:"How many times it was written."`
	At     time.Time   `json:"at" doc:"When it was last written."`
}
