package stacktree

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rankwatch/rankwatch/internal/rankset"
)

// rangesShown is how many ranges of a set fit on a line.
const rangesShown = 12

// Text draws the tree for a terminal or a report, with control characters
// escaped. With full it adds MPI's inner frames and the other threads.
func (t *Tree) Text(full bool) string {
	p := &printer{full: full}
	p.line("Stacks of %d of %d ranks, outermost frame first", t.Ranks.Len(), t.Size)
	if !t.Culprits.Empty() {
		p.line("To blame, and shown first: %s", named(t.Culprits))
	}
	for _, d := range t.Differences {
		p.line("Odd one out: %s stayed in %s inside %s through %d samples", named(d.Ranks), d.Where, d.Call, d.Samples)
	}
	p.line("")
	p.branches(t.Branches, "")
	if len(t.Children) > 0 {
		p.line("")
		p.line("Their child processes:")
		p.branches(t.Children, "")
	}
	if others := t.OtherThreads; len(others) > 0 && (full || HoldsGIL(others)) {
		p.line("")
		p.line("Other threads:")
		p.branches(slices.DeleteFunc(slices.Clone(others), func(b *Branch) bool { return !full && !HoldsGIL([]*Branch{b}) }), "")
	}
	for _, note := range t.Notes {
		p.line("")
		p.line("%s", note)
	}
	p.absences(t.Missing)
	p.unflushed(t.Unflushed)
	p.messages(t.Messages)
	return p.String()
}

type printer struct {
	strings.Builder
	full bool
}

func (p *printer) line(format string, args ...any) {
	for _, r := range fmt.Sprintf(format, args...) {
		if unicode.IsGraphic(r) || r == '\t' {
			p.WriteRune(r)
		} else {
			p.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	p.WriteByte('\n')
}

func named(ranks rankset.Set) string { return ranks.Named(rangesShown) }

// branches indents only where ranks part ways, so that deep stacks stay narrow.
func (p *printer) branches(branches []*Branch, indent string) {
	for i, b := range branches {
		corner, below := "├─ ", "│  "
		if i == len(branches)-1 {
			corner, below = "└─ ", "   "
		}
		p.line("%s%s%s", indent, corner, heading(b))
		p.chain(b, indent+below)
	}
}

func heading(b *Branch) string {
	text := named(b.Ranks)
	if n := b.Ranks.Len(); n > 1 {
		text += fmt.Sprintf(" (%d)", n)
	}
	if b.Stopped.Equal(b.Ranks) {
		text += ", stopped"
	}
	return text
}

func (p *printer) chain(b *Branch, indent string) {
	for {
		p.line("%s%s", indent, strings.TrimSpace(b.Label()+"  "+b.GILNote()))
		if b.Folded && !p.full {
			return
		}
		if len(b.Children) != 1 || !b.Children[0].Ranks.Equal(b.Ranks) {
			p.branches(b.Children, indent)
			return
		}
		b = b.Children[0]
	}
}

func (p *printer) absences(absences []Absence) {
	if len(absences) > 0 {
		p.line("")
		p.line("No stack:")
	}
	for _, a := range absences {
		p.line("  %s", a)
	}
}

// String is the absence in words: "ranks 4-5 (n3): node lost".
func (a Absence) String() string {
	const nodesShown = 4
	text := named(a.Ranks)
	if len(a.Nodes) > nodesShown {
		text += fmt.Sprintf(" (%s and %d more)", strings.Join(a.Nodes[:nodesShown], ", "), len(a.Nodes)-nodesShown)
	} else if len(a.Nodes) > 0 {
		text += " (" + strings.Join(a.Nodes, ", ") + ")"
	}
	text += ": " + a.Reason
	if a.Detail != "" {
		text += "; " + a.Detail
	}
	return text
}

func (p *printer) unflushed(texts []Unflushed) {
	const linesShown = 5
	for _, u := range texts {
		p.line("")
		p.line("Printed to %s by %s but not yet flushed:", u.Stream, named(u.Ranks))
		lines := strings.Split(strings.TrimSuffix(u.Text, "\n"), "\n")
		if hidden := len(lines) - linesShown; hidden > 0 && !p.full {
			p.line("  (%d earlier lines)", hidden)
			lines = lines[hidden:]
		}
		for _, line := range lines {
			p.line("  | %s", line)
		}
	}
}

func (p *printer) messages(m Messages) {
	const messagesShown = 40
	p.line("")
	p.line("Pending sends and receives:")
	var busy rankset.Set
	for i, message := range m.Pending {
		busy.Add(message.Rank)
		if i < messagesShown || p.full {
			p.line("  rank %d: %s", message.Rank, message)
		} else if i == messagesShown {
			p.line("  (%d more)", len(m.Pending)-i)
		}
	}
	if idle := m.Known.Minus(busy).Minus(m.Incomplete); !idle.Empty() {
		p.line("  %s: none", named(idle))
	}
	if !m.Incomplete.Empty() {
		p.line("  %s: more than are listed", named(m.Incomplete))
	}
	if !m.Unavailable.Empty() {
		p.line("  %s: unavailable (the probe lists them for a rank that is standing still)", named(m.Unavailable))
	}
}
