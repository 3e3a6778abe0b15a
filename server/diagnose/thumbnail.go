package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

// displayPriority orders the states by how much each is worth showing in a cell that
// stands for many ranks.
var displayPriority = [...]uint8{api.Exited: 0, api.Idle: 0, api.Ended: 0, api.Running: 1, api.Starting: 2, api.Waiting: 3, api.Stuck: 4, api.Missing: 5, api.Lost: 6, api.Silent: 7, api.Stopped: 8, api.Failed: 9}

// Thumbnail shrinks the states to at most the given number of cells. Each shows
// a culprit if it has one, and otherwise the state of its ranks with the highest priority.
func Thumbnail(states []api.RankState, culprits rankset.Set, cells int) []byte {
	cells = min(cells, len(states))
	thumbnail := make([]byte, cells)
	for cell := range thumbnail {
		first, end := (cell*len(states)+cells-1)/cells, ((cell+1)*len(states)+cells-1)/cells
		shown := states[first]
		for _, state := range states[first:end] {
			if displayPriority[state] > displayPriority[shown] {
				shown = state
			}
		}
		thumbnail[cell] = byte(shown)
	}
	for rank := range culprits.All() {
		if int(rank) < len(states) {
			thumbnail[int(rank)*cells/len(states)] = byte(states[rank])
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
