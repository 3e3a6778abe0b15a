package report_test

import (
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/web/parts"
	"github.com/rankwatch/rankwatch/web/report"
)

// withText is a report that has the text everywhere that a job can put some.
func withText(text string) report.Report {
	one := rankset.Of(1)
	return report.Report{
		Name: text, Facts: []report.Fact{{Label: "Command", Value: text}},
		States: []api.RankState{api.Stuck, api.Silent},
		Verdict: api.Verdict{
			Health: api.Stalled, Kind: api.MissingRank, Culprits: one, Summary: text, NextStep: text,
			Roles:         []api.Role{{Ranks: one, Nodes: []string{text}, Doing: text, LastOutput: []string{text}}},
			Groups:        []api.Group{{Ranks: one, Call: text, Text: text}},
			Communicators: []api.Communicator{{Name: text, Call: "MPI_Allreduce", Size: 2, Absent: one}},
			Edges:         []api.Edge{{From: rankset.Of(0), To: one, Call: text}},
			Findings:      []api.Finding{{Text: text}},
		},
		Nodes:  []api.LaunchNode{{Name: text, Library: text, Note: text, Settings: map[string]string{"UCX_TLS": text}}},
		Output: []parts.FoldedLine{{Text: text, Ranks: one}},
		Stacks: &stacktree.Tree{
			Size: 2, Ranks: one,
			Branches:  []*stacktree.Branch{{StackFrame: wire.StackFrame{Site: wire.Site{Function: text, File: text}}, Ranks: one}},
			Missing:   []stacktree.Absence{{Ranks: rankset.Of(0), Reason: "node lost"}},
			Unflushed: []stacktree.Unflushed{{Ranks: one, Stream: "stdout", Text: text}},
			Messages:  stacktree.Messages{Unavailable: rankset.Of(0, 1)},
		},
	}
}

func write(t *testing.T, r report.Report, format report.Format) string {
	t.Helper()
	var text strings.Builder
	if err := r.Write(t.Context(), &text, format); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestBothFormatsSayWhatIsNotKnown(t *testing.T) {
	for _, format := range []report.Format{report.HTML, report.Markdown} {
		text := write(t, withText("plain"), format)
		for _, want := range []string{"MPI_Allreduce", "rank 0: node lost", "unavailable", "not yet flushed", "UCX_TLS=plain"} {
			if !strings.Contains(text, want) {
				t.Errorf("the %s report lacks %q", format, want)
			}
		}
		if text := write(t, report.Report{}, format); !strings.Contains(text, "Cannot tell") {
			t.Errorf("an empty %s report claims to know something:\n%s", format, text)
		}
	}
}

// Reports go to stdout, which may be a terminal.
func TestAJobsTextStaysText(t *testing.T) {
	hostile := withText("<script>@all</script> [a](http://x) |\n```\n# h \x1b]0;title\a\u202e\xff")
	html, markdown := write(t, hostile, report.HTML), write(t, hostile, report.Markdown)
	for _, bad := range []string{"\x1b", "\a", "\u202e", "\xff"} {
		if strings.Contains(html+markdown, bad) {
			t.Errorf("a report holds %q", bad)
		}
	}
	if strings.Contains(html, "<script") {
		t.Error("the HTML report holds a script")
	}

	fence := ""
	for line := range strings.Lines(markdown) {
		switch {
		case fence != "":
			if strings.HasPrefix(line, fence) {
				fence = ""
			}
		case strings.HasPrefix(line, "```"):
			fence = strings.TrimSuffix(line, "text\n")
		case strings.Contains(line, "<script>") || strings.Contains(line, "[a]") || strings.Contains(line, "http://") || strings.HasPrefix(line, "# h"):
			t.Errorf("markup outside a fence: %q", line)
		}
	}
	if fence != "" {
		t.Error("a fence is left open")
	}
}
