package explain

import (
	"testing"
	"time"
)

func TestLaterMovesOnlyWhatGoesOn(t *testing.T) {
	const then = "Ranks 0-1 have waited 3 s for it. Rank 2 has polled 119 s. There has been no step for 1 h 58 min, and none took over 4 s. Every rank ended 2 d 3 h ago."
	const want = "Ranks 0-1 have waited 6 min for it. Rank 2 has polled 7 min. There has been no step for 2 h 4 min, and none took over 4 s. Every rank ended 2 d 3 h ago."
	if got := Later(then, 6*time.Minute); got != want {
		t.Error(got)
	}
}
