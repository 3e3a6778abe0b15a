package diagnose

import (
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/collectors/rankset"
)

// RankState is what a cell of the grid shows. Its numbers are stored, and sent
// to the page, so they never change. In JSON it is a word.
type RankState uint8

// The states of a rank.
const (
	Missing RankState = iota
	Starting
	Running
	Stuck
	Waiting
	Silent
	Stopped
	Lost
	Exited
	Failed
)

var stateNames = [...]string{"missing", "starting", "running", "stuck", "waiting", "silent", "stopped", "lost", "exited", "failed"}

func (s RankState) String() string {
	if int(s) >= len(stateNames) {
		return "unknown"
	}
	return stateNames[s]
}

// MarshalText writes the state as its word.
func (s RankState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's word.
func (s *RankState) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a state of a rank", text)
	}
	*s = RankState(i)
	return nil
}

// telling orders the states by how much each is worth showing in a cell that
// stands for many ranks.
var telling = [...]uint8{Exited: 0, Running: 1, Starting: 2, Waiting: 3, Stuck: 4, Missing: 5, Lost: 6, Silent: 7, Stopped: 8, Failed: 9}

// Thumbnail shrinks the states to at most the given number of cells. Each shows
// a culprit if it has one, and otherwise the most telling state of its ranks.
func Thumbnail(states []RankState, culprits rankset.Set, cells int) []byte {
	cells = min(cells, len(states))
	thumbnail := make([]byte, cells)
	for cell := range thumbnail {
		first, end := (cell*len(states)+cells-1)/cells, ((cell+1)*len(states)+cells-1)/cells
		shown := states[first]
		for _, state := range states[first:end] {
			if telling[state] > telling[shown] {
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
