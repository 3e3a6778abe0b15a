// Package waitgraph lays out who waits for whom. Ranks that play the same part
// share a box, so that the drawing stays small however large the job is.
package waitgraph

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

const (
	// maxBoxes is the most that is drawn; the last box then stands for the rest.
	maxBoxes = 7
	// maxSplits is how many edges may divide ranks into boxes.
	maxSplits = 32
)

// Graph is a drawing, in pixels.
type Graph struct {
	Width, Height int
	BoxHeight     int
	Boxes         []Box
	Arrows        []Arrow
}

// Box stands for some ranks.
type Box struct {
	Ranks   rankset.Set
	Doing   string
	Culprit bool
	X, Y    int  // of its top left corner
	Within  bool // its ranks wait for one another

	rest bool // stands for all that did not fit
}

// Title names the ranks in as much text as fits the box.
func (b Box) Title() string {
	const longest = 18
	switch ranges := b.Ranks.String(); {
	case b.Ranks.Len() == 1:
		return "Rank " + ranges
	case len(ranges) <= longest:
		return "Ranks " + ranges
	default:
		return humanize.Comma(int64(b.Ranks.Len())) + " ranks"
	}
}

// WithinText says what an arrow from the box to itself would.
func (b Box) WithinText() string {
	if b.Ranks.Len() == 1 {
		return "waits for itself"
	}
	return "wait for one another"
}

// Arrow says that one box waits for another.
type Arrow struct {
	From, To       int // in Graph.Boxes
	Label          string
	InCycle, AnyOf bool
	Points         []Point // joined by straight lines
	LabelX, LabelY int
}

// Point is a place in the drawing.
type Point struct{ X, Y int }

// Path is the arrow as SVG path data.
func (a Arrow) Path() (path string) {
	for _, p := range a.Points {
		path += fmt.Sprintf(" %d %d", p.X, p.Y)
	}
	return "M" + path
}

// Draw lays out the verdict's wait edges, with those who wait above those whom
// they wait for. Without edges, or if they cannot be laid out, the graph is empty.
func Draw(verdict api.Verdict) Graph {
	if len(verdict.Edges) == 0 {
		return Graph{}
	}
	graph := Graph{Boxes: boxes(verdict)}
	for i := range graph.Boxes {
		graph.Boxes[i].Doing = doing(graph.Boxes[i], verdict)
	}
	graph.Arrows = arrows(graph.Boxes, verdict.Edges)
	if graph.arrange() != nil {
		return Graph{}
	}
	return graph
}

// boxes divides the ranks so that no edge starts or ends at half a box.
func boxes(verdict api.Verdict) []Box {
	var all []int32
	for _, edge := range verdict.Edges {
		all = slices.AppendSeq(slices.AppendSeq(all, edge.From.All()), edge.To.All())
	}
	sets := split([]rankset.Set{rankset.Of(all...)}, verdict.Culprits)
	for _, edge := range verdict.Edges[:min(len(verdict.Edges), maxSplits)] {
		sets = split(split(sets, edge.From), edge.To)
	}

	found := make([]Box, len(sets))
	for i, set := range sets {
		found[i] = Box{Ranks: set, Culprit: overlap(set, verdict.Culprits)}
	}
	slices.SortFunc(found, func(a, b Box) int { return int(a.Ranks.First() - b.Ranks.First()) })
	if len(found) <= maxBoxes {
		return found
	}

	// Culprits keep their own boxes for as long as there is room.
	culprits := slices.DeleteFunc(slices.Clone(found), func(b Box) bool { return !b.Culprit })
	found = append(culprits, slices.DeleteFunc(found, func(b Box) bool { return b.Culprit })...)
	rest := Box{rest: true, Culprit: true}
	for _, box := range found[maxBoxes-1:] {
		rest.Ranks = rest.Ranks.Union(box.Ranks)
		rest.Culprit = rest.Culprit && box.Culprit
	}
	return append(found[:maxBoxes-1], rest)
}

func split(sets []rankset.Set, by rankset.Set) []rankset.Set {
	var pieces []rankset.Set
	for _, set := range sets {
		outside := set.Minus(by)
		pieces = append(pieces, set.Minus(outside), outside)
	}
	return slices.DeleteFunc(pieces, rankset.Set.Empty)
}

func overlap(a, b rankset.Set) bool { return a.Minus(b).Len() < a.Len() }

func doing(box Box, verdict api.Verdict) string {
	if box.rest {
		return "further links, not drawn"
	}
	for _, group := range verdict.Groups {
		if !group.Ranks.Has(box.Ranks.First()) {
			continue
		}
		if group.Call == "" || group.State == api.Stopped {
			return group.State.String()
		}
		return "in " + group.Call
	}
	return ""
}

// arrows draws one arrow for each pair of boxes that an edge joins.
func arrows(boxes []Box, edges []api.Edge) []Arrow {
	var found []Arrow
	for _, edge := range edges {
		for _, from := range touched(boxes, edge.From) {
			for _, to := range touched(boxes, edge.To) {
				drawn := slices.ContainsFunc(found, func(a Arrow) bool { return a.From == from && a.To == to })
				if from == to && !boxes[from].rest {
					boxes[from].Within = true
				} else if from != to && !drawn {
					found = append(found, Arrow{From: from, To: to, Label: label(edge), InCycle: edge.InCycle, AnyOf: edge.AnyOf})
				}
			}
		}
	}
	return found
}

func touched(boxes []Box, ranks rankset.Set) []int {
	var indexes []int
	for i, box := range boxes {
		if overlap(ranks, box.Ranks) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func label(edge api.Edge) string {
	text := "waits for"
	if edge.AnyOf {
		text = "waits for any of"
	}
	if edge.Tag != nil && *edge.Tag >= 0 {
		text += fmt.Sprintf(" (tag %d)", *edge.Tag)
	}
	return text
}
