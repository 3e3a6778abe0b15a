package waitgraph

import "fmt"

// The size of a box.
const (
	BoxWidth  = 190
	BoxHeight = 50
)

const (
	columnGap = 20
	rowGap    = 48
	margin    = 4
	// sideRoom is kept free on both sides, for arrows that go round other boxes.
	sideRoom = 110
	sideBend = 70
)

// arrange puts each box in a row below all that wait for it, and routes the arrows.
func (g *Graph) arrange() {
	g.assignLayers()
	rows := map[int]int{}
	widest := 0
	for _, box := range g.Boxes {
		rows[box.layer]++
		widest = max(widest, rows[box.layer])
	}
	side := margin
	for _, arrow := range g.Arrows {
		if !g.straight(arrow) {
			side = sideRoom
		}
	}
	g.Width = rowWidth(widest) + 2*side
	g.Height = len(rows)*(BoxHeight+rowGap) - rowGap + 2*margin

	placed := map[int]int{}
	for i := range g.Boxes {
		box := &g.Boxes[i]
		box.X = (g.Width-rowWidth(rows[box.layer]))/2 + placed[box.layer]*(BoxWidth+columnGap)
		box.Y = margin + box.layer*(BoxHeight+rowGap)
		placed[box.layer]++
	}
	for i := range g.Arrows {
		g.route(&g.Arrows[i])
	}
}

func rowWidth(boxes int) int { return boxes*(BoxWidth+columnGap) - columnGap }

// assignLayers orders the boxes depth first, which leaves out the arrows that
// close a cycle, and then takes the longest path to each.
func (g *Graph) assignLayers() {
	finished := make([]int, 0, len(g.Boxes))
	seen := make([]bool, len(g.Boxes))
	var visit func(box int)
	visit = func(box int) {
		if seen[box] {
			return
		}
		seen[box] = true
		for _, arrow := range g.Arrows {
			if arrow.From == box {
				visit(arrow.To)
			}
		}
		finished = append(finished, box)
	}
	for box := range g.Boxes {
		visit(box)
	}

	settled := make([]bool, len(g.Boxes))
	for i := len(finished) - 1; i >= 0; i-- {
		box := finished[i]
		settled[box] = true
		for _, arrow := range g.Arrows {
			if arrow.From == box && !settled[arrow.To] {
				g.Boxes[arrow.To].layer = max(g.Boxes[arrow.To].layer, g.Boxes[box].layer+1)
			}
		}
	}
}

func (g *Graph) straight(arrow Arrow) bool {
	return g.Boxes[arrow.To].layer == g.Boxes[arrow.From].layer+1
}

// route sends an arrow straight down to the next row, round the left to a later
// row, or round the right back up.
func (g *Graph) route(arrow *Arrow) {
	from, to := g.Boxes[arrow.From], g.Boxes[arrow.To]
	if g.straight(*arrow) {
		x1, y1 := from.X+BoxWidth/2, from.Y+BoxHeight
		// Arrows from several boxes end side by side, not on one point.
		x2, y2 := to.X+BoxWidth/2+(from.X-to.X)/5, to.Y
		middle := (y1 + y2) / 2
		arrow.Path = fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1, middle, x2, middle, x2, y2)
		arrow.LabelX, arrow.LabelY = (x1+x2)/2, middle
		return
	}
	x1, x2, bend := from.X+BoxWidth, to.X+BoxWidth, g.Width-sideRoom+sideBend
	if to.layer > from.layer {
		x1, x2, bend = from.X, to.X, sideRoom-sideBend
	}
	y1, y2 := from.Y+BoxHeight*2/3, to.Y+BoxHeight/3
	arrow.Path = fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, bend, y1, bend, y2, x2, y2)
	arrow.LabelX, arrow.LabelY = (x1+x2+6*bend)/8, (y1+y2)/2+4
	if arrow.From == arrow.To {
		arrow.LabelY = from.Y + margin*2
	}
}
