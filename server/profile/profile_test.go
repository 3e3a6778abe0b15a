package profile_test

import (
	"math/rand/v2"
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
		counts.Add(ranks)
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
