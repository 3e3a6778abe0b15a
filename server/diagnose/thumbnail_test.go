package diagnose_test

import (
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func TestThumbnailShowsOneCulpritAmongMany(t *testing.T) {
	states := make([]api.RankState, 100_000)
	for i := range states {
		states[i] = api.Stuck
	}
	states[61_234] = api.Running
	for cell, state := range diagnose.Thumbnail(states, rankset.Of(61_234), 256) {
		if (api.RankState(state) == api.Running) != (cell == 156) {
			t.Errorf("cell %d shows %s", cell, api.RankState(state))
		}
	}
}
