package diagnose_test

import (
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func TestThumbnailShowsOneCulpritAmongMany(t *testing.T) {
	culprit := rankset.Of(61_234)
	groups := []api.Group{{State: api.Running, Ranks: culprit}, {State: api.Stuck, Ranks: rankset.Range(0, 99_999).Minus(culprit)}}
	for cell, state := range diagnose.Thumbnail(groups, culprit, 256) {
		if (api.RankState(state) == api.Running) != (cell == 156) {
			t.Errorf("cell %d shows %s", cell, api.RankState(state))
		}
	}
}
