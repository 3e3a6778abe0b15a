package profile_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/profile"
)

func TestAStragglerGetsAGroupOfItsOwn(t *testing.T) {
	const size, beats, straggler = 200, 300, 77
	random := rand.New(rand.NewPCG(1, 2))
	site := wire.Site{File: "solver.f90", Line: 88}
	counts := profile.New(size)
	for range beats {
		ranks := make([]wire.Rank, size)
		for i := range ranks {
			ranks[i].Rank = int32(i)
			if i != straggler && random.Float64() < 0.7 {
				ranks[i].Call, ranks[i].Site = "MPI_Allreduce", site
			}
		}
		ranks[size-1].State = wire.ProcExited
		counts.Add(ranks, false)
	}

	groups := counts.Groups()
	if len(groups) != 2 || groups[0].Ranks.String() != "77" || groups[1].Ranks.String() != "0-76,78-198" {
		t.Fatalf("got %+v", groups)
	}
	if only := groups[0].Shares; len(only) != 1 || only[0].Call != "outside MPI" || only[0].Beats != beats {
		t.Errorf("the straggler's time is %+v", only)
	}
	top := groups[1].Shares[0]
	if share := float64(top.Beats) / float64(groups[1].Beats); top.Site != site || share < 0.68 || share > 0.72 {
		t.Errorf("the others spend %.2f in %+v", share, top.Place)
	}
}

// stepping has each rank compute for its share of a step, and then wait for the slowest.
func stepping(size, beats int, share func(rank int) float64) []profile.Group {
	random, counts := rand.New(rand.NewPCG(3, 4)), profile.New(size)
	ranks := make([]wire.Rank, size)
	for range beats {
		for i := range ranks {
			if ranks[i] = (wire.Rank{Rank: int32(i)}); random.Float64() > share(i) {
				ranks[i].Call = "MPI_Allreduce"
			}
		}
		counts.Add(ranks, false)
		counts.Add(ranks, true)
	}
	return counts.Groups()
}

func TestARankThatIsAThirdSlowerStandsOut(t *testing.T) {
	for _, c := range []struct {
		size, beats, slow int
		share             float64
	}{{4, 60, 0, 1 / 1.3}, {4, 60, 3, 1 / 1.3}, {4, 1000, 1, 1.0 / 3}, {5000, 200, 4321, 1 / 1.3}} {
		groups := stepping(c.size, c.beats, func(rank int) float64 {
			if rank == c.slow {
				return 1.3 * c.share
			}
			return c.share
		})
		if len(groups) != 2 || groups[0].Ranks.String() != strconv.Itoa(c.slow) || groups[0].Heartbeats != c.beats {
			t.Errorf("%+v gives %d groups, the first %+v", c, len(groups), groups[0])
		}
	}
}

func TestRanksThatAreAlikeStayTogether(t *testing.T) {
	for _, c := range [][2]int{{4, 5}, {4, 60}, {64, 1000}, {20_000, 20}, {5000, 200}} {
		if groups := stepping(c[0], c[1], func(int) float64 { return 0.4 }); len(groups) != 1 {
			t.Errorf("%d ranks with %d heartbeats each are in %d groups", c[0], c[1], len(groups))
		}
	}
}
