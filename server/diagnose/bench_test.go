package diagnose_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

// simulatedLaunch has teams of 100 ranks, 128 ranks to a node. If it is hung, the
// last rank of each team has skipped its reduction for the world's barrier.
func simulatedLaunch(size int, hung bool) diagnose.Launch {
	const teamSize, position = 100, 5000
	launch := diagnose.Launch{Size: size, StartedAt: epoch()}
	for rank := range int32(size) {
		if rank%128 == 0 {
			launch.Nodes = append(launch.Nodes, diagnose.Node{Name: fmt.Sprint("n", rank/128), Source: wire.FromProbe,
				SampledAt: epoch().Add(time.Hour), Frame: wire.Frame{Seq: 3600, Interval: time.Second}})
		}
		world := wire.Comm{ID: wire.World, Size: int32(size), Rank: rank, Position: position - 1}
		team := wire.Comm{ID: teamID(int(rank / teamSize)), Size: teamSize, Rank: rank % teamSize, Position: position}
		a := wire.Activity{Call: "MPI_Allreduce", Kind: wire.Collective, Comm: team.ID, Position: position, Site: wire.Site{File: "solver.c", Line: 88}}
		if team.Rank == teamSize-1 {
			a.Call, a.Comm, world.Position, team.Position = "MPI_Barrier", wire.World, position, position-1
		}
		detail := &wire.Detail{Full: hung}
		if hung {
			a.For = time.Minute
			for range 16 {
				world.Recent = append(world.Recent, wire.Step{Call: "MPI_Barrier", Root: wire.None})
				team.Recent = append(team.Recent, wire.Step{Call: "MPI_Allreduce", Root: wire.None})
			}
			detail.Threads = []wire.Thread{{Activity: a, Ops: []wire.Op{{Call: a.Call, Kind: a.Kind, Comm: a.Comm, Position: position, Bytes: 8}}}}
		}
		detail.Comms = []wire.Comm{world, team}
		frame := &launch.Nodes[len(launch.Nodes)-1].Frame
		frame.Ranks = append(frame.Ranks, wire.Rank{Rank: rank, Phase: wire.Active, State: wire.ProcRunning, Activity: a,
			Idle: a.For, SinceFileIO: time.Hour, SinceOutput: time.Hour, Detail: detail})
	}
	return launch
}

// BenchmarkJudge judges simulated ranks: 100,000 of them are on 1,001 communicators.
func BenchmarkJudge(b *testing.B) {
	for _, want := range []api.Health{api.OK, api.Stalled, api.Hung} {
		for _, size := range []int{10_000, 100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/ranks=%d", want, size), func(b *testing.B) {
				launch := simulatedLaunch(size, want != api.OK)
				if want == api.Stalled {
					eachRank(launch, func(r *wire.Rank) { r.Detail.MultiThreaded = true })
				}
				judgeAgain(b, launch, want)
			})
		}
	}
}

// BenchmarkRings judges teams in which each rank waits for a message from the
// next, so that no two wait alike.
func BenchmarkRings(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			launch := simulatedLaunch(size, true)
			eachRank(launch, func(r *wire.Rank) {
				team := r.Detail.Comms[1]
				r.Call, r.Kind = "MPI_Recv", wire.Receive
				receive := wire.Op{Call: r.Call, Kind: r.Kind, Comm: team.ID, Peer: (team.Rank + 1) % team.Size, Root: wire.None}
				r.Detail.Threads = []wire.Thread{{Activity: r.Activity, Ops: []wire.Op{receive}}}
			})
			judgeAgain(b, launch, api.Hung)
		})
	}
}

func judgeAgain(b *testing.B, launch diagnose.Launch, want api.Health) {
	b.Helper()
	asStored(b, launch)
	runtime.GC()
	b.ReportAllocs()
	for b.Loop() {
		if v, _ := explain.Verdict(launch, epoch().Add(time.Hour), diagnose.Limits{StallAfter: 30 * time.Second, HungAfter: time.Hour}); v.Health != want {
			b.Fatalf("%s: %s", v.Health, v.Summary)
		}
	}
}

func eachRank(launch diagnose.Launch, visit func(*wire.Rank)) {
	for _, node := range launch.Nodes {
		for i := range node.Frame.Ranks {
			visit(&node.Frame.Ranks[i])
		}
	}
}

// asStored lays the frames out in memory as reading them from Postgres does.
func asStored(b *testing.B, launch diagnose.Launch) {
	b.Helper()
	for i := range launch.Nodes {
		frame := &launch.Nodes[i].Frame
		frame.Launch = "simulated"
		encoded, err := wire.EncodeBatch(&wire.Batch{Node: "n", Frames: []wire.Frame{*frame}})
		if err != nil {
			b.Fatal(err)
		}
		decoded, err := wire.DecodeBatch(encoded)
		if err != nil {
			b.Fatal(err)
		}
		*frame = decoded.Frames[0]
	}
}
