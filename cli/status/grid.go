package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

const (
	defaultWidth = 100
	maxGridRows  = 16
	// gridMargin is the room that a row's first rank takes.
	gridMargin = 10
	// legendRanges is how many ranges of a set of ranks are written out.
	legendRanges = 6
)

type mark struct {
	glyph  string
	colour terminal.Colour
	state  string
	ranks  rankset.Set
}

func markOf(state string, ranks rankset.Set) mark {
	looks := map[string]mark{
		"culprit":  {glyph: "X", colour: terminal.Alarm},
		"starting": {glyph: "o", colour: terminal.Cyan},
		"running":  {glyph: ".", colour: terminal.Green},
		"idle":     {glyph: "i", colour: terminal.Faint},
		"stuck":    {glyph: "#", colour: terminal.Yellow},
		"waiting":  {glyph: "w", colour: terminal.Blue},
		"silent":   {glyph: "z", colour: terminal.Magenta},
		"stopped":  {glyph: "T", colour: terminal.Magenta},
		"lost":     {glyph: "L", colour: terminal.Red},
		"missing":  {glyph: "_", colour: terminal.Red},
		"exited":   {glyph: "-", colour: terminal.Faint},
		"ended":    {glyph: "x", colour: terminal.Faint},
		"failed":   {glyph: "!", colour: terminal.Red},
	}
	m := looks[state]
	return mark{cmp.Or(m.glyph, "?"), m.colour, terminal.Line(state), ranks}
}

// marksOf lists the culprits and then the states, the rarest first. A cell that
// holds many ranks takes the first that any of them has, so that one odd rank
// shows at any size. If every rank is a culprit, the states say more.
func marksOf(size int, states map[string]rankset.Set, culprits rankset.Set) []mark {
	var marks []mark
	for state, ranks := range states {
		marks = append(marks, markOf(state, ranks))
	}
	slices.SortFunc(marks, func(a, b mark) int {
		return cmp.Or(cmp.Compare(a.ranks.Len(), b.ranks.Len()), cmp.Compare(a.state, b.state))
	})
	if !culprits.Empty() && culprits.Len() < size {
		marks = slices.Insert(marks, 0, markOf("culprit", culprits))
	}
	return marks
}

// grid draws a cell for each rank, or for each run of ranks, and a legend.
func grid(s terminal.Screen, size int, states map[string]rankset.Set, culprits rankset.Set) string {
	columns := 64
	for columns > 8 && gridMargin+columns+columns/8 > cmp.Or(s.Width, defaultWidth) {
		columns /= 2
	}
	perCell := 1
	for size > perCell*columns*maxGridRows {
		perCell *= 2
	}
	marks := marksOf(size, states, culprits)
	cells := slices.Repeat([]string{" "}, (size+perCell-1)/perCell)
	for _, m := range slices.Backward(marks) {
		painted := s.Paint(m.colour, m.glyph)
		for rank := range m.ranks.All() {
			if int(rank) < size {
				cells[int(rank)/perCell] = painted
			}
		}
	}

	var text strings.Builder
	digits := len(fmt.Sprint(size - 1))
	for first := 0; first < len(cells); first += columns {
		text.WriteString(s.Paint(terminal.Faint, fmt.Sprintf("  %*d ", digits, first*perCell)))
		for eight := range slices.Chunk(cells[first:min(first+columns, len(cells))], 8) {
			text.WriteString(" " + strings.Join(eight, ""))
		}
		text.WriteString("\n")
	}
	text.WriteString("\n")
	if perCell > 1 {
		fmt.Fprintf(&text, "  A cell is %d ranks, and shows the one that stands out most.\n", perCell)
	}
	for _, m := range marks {
		fmt.Fprintf(&text, "  %s %-8s %*d  %s\n", s.Paint(m.colour, m.glyph), m.state, digits+1, m.ranks.Len(), s.Paint(terminal.Faint, m.ranks.Brief(legendRanges)))
	}
	return text.String()
}
