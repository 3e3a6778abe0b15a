package diagnose_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

// observe shows a tracker ten minutes of 1,000 ranks that work for the given share
// of their time, and returns every rank that it ever named, with its last finding.
func observe(working func(rank int32) float64) (named rankset.Set, last api.Finding) {
	random, launch := rand.New(rand.NewPCG(1, 1)), simulatedLaunch(1000, false)
	_, states := explain.Verdict(launch, launch.Nodes[0].SampledAt, defaultLimits())
	var tracker diagnose.StragglerTracker
	for range 600 {
		eachRank(launch, func(r *wire.Rank) { r.Call = pick(random.Float64() < working(r.Rank), "", "MPI_Allreduce") })
		tracker.Observe(launch, states)
		found, _ := tracker.Stragglers(launch)
		last = explain.Stragglers(found)
		named = named.Union(last.Ranks)
	}
	return named, last
}

func TestStragglerIsNamedWithTheTimeLost(t *testing.T) {
	named, f := observe(func(rank int32) float64 {
		if rank == 300 {
			return 0.95
		}
		return 0.55
	})
	if named.String() != "300" || len(f.Nodes) != 1 || f.Nodes[0] != "n2" || math.Abs(f.Share-0.4) > 0.05 {
		t.Errorf("named %q, and last found %+v", named, f)
	}
}

func TestBalancedJobHasNoStraggler(t *testing.T) {
	if named, _ := observe(func(int32) float64 { return 0.5 }); !named.Empty() {
		t.Errorf("named %q", named)
	}
}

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
