package diagnose_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

// A job can overwrite its own page, so a frame may be well formed and yet make no sense.
func TestNonsenseStillGetsAVerdict(t *testing.T) {
	t.Parallel()
	for seed := range *programs {
		random := rand.New(rand.NewPCG(seed, 3))
		m := randomProgram(random)
		plant(m, random)
		m.runFor(time.Minute)
		for range 10 {
			launch := m.sample()
			eachRank(launch, func(r *wire.Rank) {
				for random.IntN(2) == 0 {
					garble(r, random)
				}
			})
			switch node := &launch.Nodes[random.IntN(len(launch.Nodes))]; random.IntN(8) {
			case 0:
				node.SampledAt = epoch()
			case 1:
				node.Frame.Ranks = nil
			case 2:
				node.Source = wire.FromStacks
			}
			v, states := explain.Verdict(launch, epoch().Add(m.now), diagnose.Limits{StallAfter: 5 * time.Second, HungAfter: time.Hour})
			if v.Summary == "" || len(states) != len(m.ranks) {
				t.Fatalf("seed %d: %d states, and the summary %q", seed, len(states), v.Summary)
			}
		}
	}
}

func garble(r *wire.Rank, random *rand.Rand) {
	small := func() int32 { return random.Int32N(16) - 3 }
	d := r.Detail
	if d == nil || len(d.Threads) == 0 {
		r.State, r.Phase = wire.ProcState(random.IntN(8)), wire.Phase(random.IntN(6))
		return
	}
	thread, view := &d.Threads[0], &d.Comms[random.IntN(len(d.Comms))]
	switch random.IntN(9) {
	case 0:
		r.Detail = nil
	case 1:
		r.State = wire.ProcState(random.IntN(8))
	case 2:
		r.Phase = wire.Phase(random.IntN(6))
	case 3:
		r.Kind, r.Call = wire.Kind(random.IntN(11)), pick(random.IntN(2) == 0, "MPI_Finalize", "MPI_Wait")
	case 4:
		view.Position = uint64(random.IntN(6))
		view.Recent = append(view.Recent, wire.Step{Call: "MPI_Comm_free"})
	case 5:
		view.ID, view.Rank, view.Size, view.RemoteSize, view.Side = teamID(random.IntN(3)), small(), small(), small(), uint8(small())
	case 6:
		thread.Ops = append(thread.Ops, wire.Op{Kind: wire.Kind(random.IntN(11)), Comm: view.ID, Peer: small(), Tag: small(), Position: uint64(random.IntN(4))})
	case 7:
		thread.Ops, thread.OpsCut = nil, random.IntN(2) == 0
	case 8:
		d.Threads, r.Idle = append(d.Threads, wire.Thread{Activity: wire.Activity{Call: "MPI_Recv", For: time.Hour}}), 0
	}
}
