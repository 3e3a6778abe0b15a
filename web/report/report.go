// Package report writes all that is known of a job as one file for a support
// ticket. It works from plain data, so that it needs no server.
package report

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/web/parts"
	"github.com/rankwatch/rankwatch/web/static"
)

// Report is one launch of a job at one moment. What is left empty is left out.
type Report struct {
	Name  string
	Facts []Fact // who ran it, where and when
	At    time.Time
	// Past says that At is not the latest moment, and what has happened since.
	Past string

	Verdict         api.Verdict
	Outcome         string // of a launch that has ended
	WastedCoreHours float64
	States          []api.RankState  // by rank
	Nodes           []api.LaunchNode // for their MPI and settings

	// Output is the ranks' last lines. OutputNote says what it leaves out, or
	// why there is none.
	Output     []parts.FoldedLine
	OutputNote string
	Stacks     *stacktree.Tree
}

// Fact is a line of the report's heading.
type Fact struct {
	Label, Value string
	Code         bool // it is a command, which may be long
}

// Format is a kind of file.
type Format string

// The formats.
const (
	HTML     Format = "html"
	Markdown Format = "markdown"
)

// ParseFormat reads a format's name or file extension.
func ParseFormat(name string) (Format, error) {
	switch name {
	case "html", "htm":
		return HTML, nil
	case "markdown", "md":
		return Markdown, nil
	default:
		return "", fmt.Errorf("%q is not a format of the report; use html or markdown", name)
	}
}

// FormatOf is the format that a file's name asks for, or else HTML.
func FormatOf(file string) Format {
	format, _ := ParseFormat(strings.TrimPrefix(filepath.Ext(file), ".")) // empty for any other
	return cmp.Or(format, HTML)
}

// Write renders the report.
func (r Report) Write(ctx context.Context, w io.Writer, format Format) error {
	var text strings.Builder
	if format == Markdown {
		text.WriteString(r.markdown(ctx))
	} else if err := page(r).Render(ctx, &text); err != nil {
		return fmt.Errorf("draw the report: %w", err)
	}
	// A report may be printed, so not even the HTML holds a control character.
	if _, err := io.WriteString(w, terminal.Text(text.String())); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

// ContentPolicy lets an HTML report use its own style sheet and nothing else.
func ContentPolicy() string {
	sum := sha256.Sum256([]byte(static.ReportStyle()))
	return "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
