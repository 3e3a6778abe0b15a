package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
)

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
