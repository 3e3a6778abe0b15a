package waitgraph_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/web/waitgraph"
)

func arrows(graph waitgraph.Graph) (names []string) {
	for _, arrow := range graph.Arrows {
		names = append(names, graph.Boxes[arrow.From].Ranks.String()+" > "+graph.Boxes[arrow.To].Ranks.String())
	}
	return names
}

func TestAChainRunsDownToItsCulprit(t *testing.T) {
	graph := waitgraph.Draw(api.Verdict{Culprits: rankset.Of(0), Edges: []api.Edge{
		{From: rankset.Range(2, 999), To: rankset.Of(0, 1)},
		{From: rankset.Of(1), To: rankset.Of(0)},
	}})
	if diff := cmp.Diff([]string{"2-999 > 0", "2-999 > 1", "1 > 0"}, arrows(graph)); diff != "" {
		t.Error(diff)
	}
	culprit, link, crowd := graph.Boxes[0], graph.Boxes[1], graph.Boxes[2]
	if !culprit.Culprit || crowd.Y >= link.Y || link.Y >= culprit.Y {
		t.Errorf("the boxes are out of order: %+v", graph.Boxes)
	}
}

func TestALongRingStaysSmallAndClosed(t *testing.T) {
	const size = 1000
	verdict := api.Verdict{Culprits: rankset.Range(0, size-1)}
	for rank := range int32(size) {
		verdict.Edges = append(verdict.Edges, api.Edge{From: rankset.Of(rank), To: rankset.Of((rank + 1) % size), InCycle: true})
	}
	want := []string{"0 > 1", "1 > 2", "2 > 3", "3 > 4", "4 > 5", "5 > 6-999", "6-999 > 0"}
	if diff := cmp.Diff(want, arrows(waitgraph.Draw(verdict))); diff != "" {
		t.Error(diff)
	}
}

// crosses reports whether an arrow passes through a box, and not only along its edge.
func crosses(arrow waitgraph.Arrow, box waitgraph.Box, height int) bool {
	const steps, edge = 100, 2
	for i, to := range arrow.Points[1:] {
		for step, from := 0, arrow.Points[i]; step <= steps; step++ {
			x, y := from.X+(to.X-from.X)*step/steps-box.X, from.Y+(to.Y-from.Y)*step/steps-box.Y
			if x > edge && x < waitgraph.BoxWidth-edge && y > edge && y < height-edge {
				return true
			}
		}
	}
	return false
}

func TestNothingOverlapsABoxOrLeavesThePicture(t *testing.T) {
	set := rapid.Map(rapid.SliceOfN(rapid.Int32Range(0, 12), 1, 4), func(ranks []int32) rankset.Set { return rankset.Of(ranks...) })
	edge := rapid.Custom(func(t *rapid.T) api.Edge { return api.Edge{From: set.Draw(t, "from"), To: set.Draw(t, "to")} })
	rapid.Check(t, func(t *rapid.T) {
		graph := waitgraph.Draw(api.Verdict{Culprits: set.Draw(t, "culprits"), Edges: rapid.SliceOfN(edge, 1, 10).Draw(t, "edges")})
		if len(graph.Boxes) == 0 {
			t.Fatal("it was not laid out")
		}
		for i, box := range graph.Boxes {
			outside := box.X < 0 || box.X+waitgraph.BoxWidth > graph.Width || box.Y+graph.BoxHeight > graph.Height
			covers := func(other waitgraph.Box) bool {
				return other.Y == box.Y && max(box.X-other.X, other.X-box.X) < waitgraph.BoxWidth
			}
			if outside || slices.ContainsFunc(graph.Arrows, func(a waitgraph.Arrow) bool { return crosses(a, box, graph.BoxHeight) }) || slices.ContainsFunc(graph.Boxes[:i], covers) {
				t.Fatalf("box %d is misplaced in %+v", i, graph)
			}
		}
	})
}
