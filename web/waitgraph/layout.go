package waitgraph

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/d2lang/dagro"
)

// BoxWidth is the same for all, and boxHeight is that of two lines.
const BoxWidth, boxHeight = 190, 50

// A label's size, from the font that the style sheet gives it.
const letterWidth, labelHeight = 6, 16

// arrange puts each box below those that wait for it, and routes the arrows round boxes and labels.
func (g *Graph) arrange() error {
	in := dagro.DefaultLayoutInput()
	in.RankSep, in.NodeSep, in.MarginX, in.MarginY = 44, 24, 6, 6
	if g.BoxHeight = boxHeight; slices.ContainsFunc(g.Boxes, func(b Box) bool { return b.Within }) {
		g.BoxHeight += labelHeight
	}
	for i := range g.Boxes {
		in.Nodes = append(in.Nodes, dagro.LayoutNode{ID: strconv.Itoa(i), Parent: -1, Width: BoxWidth, Height: float64(g.BoxHeight)})
	}
	for _, arrow := range g.Arrows {
		edge := dagro.NewLayoutEdge(arrow.From, arrow.To)
		edge.Width, edge.Height, edge.LabelPos = float64(letterWidth*len(arrow.Label)), labelHeight, "c"
		in.Edges = append(in.Edges, edge)
	}
	var out dagro.LayoutOutput
	if err := dagro.LayoutTyped(&in, &out); err != nil {
		return fmt.Errorf("lay out who waits for whom: %w", err)
	}

	g.Width, g.Height = int(out.Width+1), int(out.Height+1)
	for i, node := range out.Nodes {
		g.Boxes[i].X, g.Boxes[i].Y = int(node.X)-BoxWidth/2, int(node.Y-node.Height/2)
	}
	for i, route := range out.Edges {
		arrow := &g.Arrows[i]
		arrow.Points = g.skirt(*arrow, route.Points)
		arrow.LabelX, arrow.LabelY = int(route.X), int(route.Y)+labelHeight/4
	}
	return nil
}

// skirt keeps a route from cutting the corners of boxes: it leaves and enters by their tops
// and bottoms, and goes straight through each row on its way.
func (g *Graph) skirt(arrow Arrow, route []dagro.Point) []Point {
	const corner = 16
	from, to := g.Boxes[arrow.From], g.Boxes[arrow.To]
	leave, enter := g.BoxHeight, 0
	if to.Y < from.Y {
		leave, enter = enter, leave
	}
	along := func(box Box, p dagro.Point) int { return min(max(int(p.X), box.X+corner), box.X+BoxWidth-corner) }
	points := []Point{{along(from, route[0]), from.Y + leave}}
	for _, p := range route[1 : len(route)-1] {
		x, y := int(p.X), int(p.Y)
		if row := slices.IndexFunc(g.Boxes, func(b Box) bool { return b.Y < y && y < b.Y+g.BoxHeight }); row >= 0 {
			points = append(points, Point{x, g.Boxes[row].Y + enter}, Point{x, g.Boxes[row].Y + leave})
		} else {
			points = append(points, Point{x, y})
		}
	}
	return append(points, Point{along(to, route[len(route)-1]), to.Y + enter})
}
