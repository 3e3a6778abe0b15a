package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

// displayPriority orders the states by how much each is worth showing in a cell that
// stands for many ranks.
var displayPriority = [...]uint8{api.Exited: 0, api.Idle: 0, api.Ended: 0, api.Running: 1, api.Starting: 2, api.Waiting: 3, api.Stuck: 4, api.Missing: 5, api.Lost: 6, api.Silent: 7, api.Stopped: 8, api.Failed: 9}

const culpritPriority = 100

// Thumbnail shrinks the groups of a verdict to at most the given number of cells. Each shows
// a culprit if it has one, and otherwise the state of its ranks with the highest priority.
func Thumbnail(groups []api.Group, culprits rankset.Set, cells int) []byte {
	size := 0
	for _, g := range groups {
		size += g.Ranks.Len()
	}
	cells = min(cells, size)
	thumbnail, priorities := make([]byte, cells), make([]uint8, cells)
	paint := func(ranks rankset.Set, state api.RankState, priority uint8) {
		for first, last := range ranks.Ranges() {
			for cell := int(first) * cells / size; cell <= min(int(last)*cells/size, cells-1); cell++ {
				if priority > priorities[cell] {
					thumbnail[cell], priorities[cell] = byte(state), priority
				}
			}
		}
	}
	for _, g := range groups {
		paint(g.Ranks, g.State, 1+displayPriority[g.State])
		if !culprits.Empty() {
			paint(culprits.Intersect(g.Ranks), g.State, culpritPriority+displayPriority[g.State])
		}
	}
	return thumbnail
}

// Shrink folds states into at most n cells. Each takes the rarest state among
// its ranks, so that a single odd rank is never averaged away.
func Shrink(states []api.RankState, n int) []api.RankState {
	if len(states) <= n {
		return states
	}
	var counts [256]int
	for _, state := range states {
		counts[state]++
	}
	cells := make([]api.RankState, n)
	for i := range cells {
		band := states[i*len(states)/n : (i+1)*len(states)/n]
		cells[i] = slices.MinFunc(band, func(a, b api.RankState) int { return counts[a] - counts[b] })
	}
	return cells
}
