package parts

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/web/grid"
)

// Drawing is SVG path data for each state, so that a thousand cells cost a few elements.
type Drawing struct {
	Width, Height int
	paths         [api.RankStates]strings.Builder
}

// Add draws a rectangle in a state's colour.
func (d *Drawing) Add(state api.RankState, x, y, width, height int) {
	if int(state) < len(d.paths) {
		fmt.Fprintf(&d.paths[state], "M%d %dh%dv%dh-%dz", x, y, width, height, width)
	}
}

// States lists the states that have been drawn.
func (d *Drawing) States() []api.RankState {
	return slices.DeleteFunc(grid.ByUrgency(), func(state api.RankState) bool { return d.paths[state].Len() == 0 })
}

func (d *Drawing) viewBox() string { return fmt.Sprintf("0 0 %d %d", d.Width, d.Height) }

const thumbnailPitch, thumbnailSide = 8, 7

// thumbnail draws at most the given number of cells, twice as wide as high.
func thumbnail(stored []byte, most, size int, culprits rankset.Set) *still {
	const pitch = thumbnailPitch
	states := make([]api.RankState, len(stored))
	for i, state := range stored {
		states[i] = api.RankState(state)
	}
	states = diagnose.Shrink(states, most)
	rows := max(1, int(math.Round(math.Sqrt(float64(len(states))/2))))
	columns := max(4, (len(states)+rows-1)/rows)
	s := &still{side: thumbnailSide}
	s.Width, s.Height = columns*pitch-1, rows*pitch-1
	s.place(states, size, culprits, func(i int) (x, y int) { return i % columns * pitch, i / columns * pitch })
	return s
}

// still is a grid as a picture.
type still struct {
	Drawing
	side     int
	shapes   []spot // of the cells that are not in a common state
	culprits []spot
	merged   bool // a cell stands for several ranks
}

type spot struct {
	x, y  int
	state api.RankState
}

func drawStill(states []api.RankState, verdict api.Verdict) *still {
	const mostCells, width = 2048, 960
	cells := diagnose.Shrink(states, mostCells)
	columns := min(64, max(24, int(4*math.Sqrt(float64(len(cells))))/8*8))
	pitch := width / columns
	s := &still{side: pitch - max(2, pitch/10), merged: len(cells) < len(states)}
	s.Width, s.Height = min(columns, len(cells))*pitch+4, (len(cells)+columns-1)/columns*pitch+4
	s.place(cells, len(states), verdict.Culprits, func(i int) (x, y int) { return i%columns*pitch + 3, i/columns*pitch + 3 })
	return s
}

// place draws cells that stand for a launch of the given size.
func (s *still) place(cells []api.RankState, size int, culprits rankset.Set, corner func(int) (x, y int)) {
	const mostMarks = 256
	blamed := make([]bool, len(cells))
	for rank := range culprits.All() {
		if int(rank) < size && len(cells) > 0 {
			blamed[((int(rank)+1)*len(cells)-1)/size] = true // the inverse of Shrink's division
		}
	}
	var counts [256]int
	for _, state := range cells {
		counts[state]++
	}
	for i, state := range cells {
		x, y := corner(i)
		s.Add(state, x, y, s.side, s.side)
		if counts[state] <= mostMarks {
			s.shapes = append(s.shapes, spot{x, y, state})
		}
		if blamed[i] && len(s.culprits) < mostMarks {
			s.culprits = append(s.culprits, spot{x, y, state})
		}
	}
}
