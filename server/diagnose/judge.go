package diagnose

import (
	"time"
)

// Judge diagnoses a launch as of now. The states are indexed by rank.
func Judge(launch Launch, now time.Time, limits Limits) (Verdict, []RankState) {
	s := newScene(launch, now, limits)
	states := make([]RankState, len(s.ranks))
	for i := range s.ranks {
		states[i] = s.stateOf(&s.ranks[i])
	}
	return Verdict{Health: Unknown, Kind: NoTrouble}, states
}
