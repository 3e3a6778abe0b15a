package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// scenario is a program in the model, and what must be said of it after 40 s.
type scenario struct {
	name  string
	teams [][]int32
	// programs are by set of ranks. Each ends with MPI_Finalize.
	programs map[string][]statement
	// change alters the sample, for what the model does not have.
	change func(*diagnose.Launch)

	health   api.Health
	kind     api.Kind
	culprits string
	says     string
	finding  api.FindingKind
}

type programsByRanks = map[string][]statement

func defaultLimits() diagnose.Limits {
	return diagnose.Limits{StallAfter: 30 * time.Second, BusyAfter: 30 * time.Second, HungAfter: 10 * time.Minute}
}

func (c scenario) model(t *testing.T) *model {
	t.Helper()
	size := 0
	sets := map[string]rankset.Set{}
	for ranks := range c.programs {
		set, err := rankset.Parse(ranks)
		if err != nil {
			t.Fatal(err)
		}
		sets[ranks], size = set, size+set.Len()
	}
	m := newModel(size, c.teams...)
	for ranks, program := range c.programs {
		for rank := range sets[ranks].All() {
			m.add(rank, program...)
			m.add(rank, finalize())
		}
	}
	return m
}

func (m *model) judge(change func(*diagnose.Launch)) (api.Verdict, []api.RankState) {
	launch := m.sample()
	if change != nil {
		change(&launch)
	}
	return explain.Verdict(launch, epoch().Add(m.now), defaultLimits())
}

func check(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			m := c.model(t)
			m.runFor(40 * time.Second)
			v, _ := m.judge(c.change)
			t.Log(v.Summary)
			if c.kind == "" {
				c.kind = api.NoTrouble
			}
			if v.Health != c.health || v.Proved != (c.health == api.Hung) || v.Kind != c.kind || v.Culprits.String() != c.culprits {
				t.Errorf("got %s %s blaming %q, proved %t; want %s %s blaming %q", v.Health, v.Kind, v.Culprits, v.Proved, c.health, c.kind, c.culprits)
			}
			if !strings.Contains(v.Summary, c.says) || v.Health.Alarming() && v.NextStep == "" {
				t.Errorf("want a summary with %q, and a next step; the step is %q", c.says, v.NextStep)
			}
			if c.finding != "" && !slices.ContainsFunc(v.Findings, func(f api.Finding) bool { return f.Kind == c.finding }) {
				t.Errorf("no finding %s among %+v", c.finding, v.Findings)
			}
		})
	}
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func repeat(times int, statements ...statement) []statement { return slices.Repeat(statements, times) }

func on(ranks string, change func(*wire.Rank)) func(*diagnose.Launch) {
	set, _ := rankset.Parse(ranks)
	return func(launch *diagnose.Launch) {
		eachRank(*launch, func(r *wire.Rank) {
			if set.Has(r.Rank) {
				change(r)
			}
		})
	}
}

func sigstop(r *wire.Rank) { r.State, r.SinceCPU = wire.ProcStopped, r.Idle }

func sleepingIn(syscall, target string) func(*wire.Rank) {
	return func(r *wire.Rank) {
		r.State, r.SinceCPU = wire.ProcSleeping, r.Idle
		t := &r.Detail.Threads[0]
		t.State, t.SinceCPU, t.Syscall, t.Target = r.State, r.Idle, syscall, target
	}
}

func lastStepHas(bytes int64) func(*wire.Rank) {
	return func(r *wire.Rank) {
		steps := r.Detail.Comms[0].Recent
		steps[len(steps)-1].Bytes, steps[len(steps)-1].Sized = bytes, true
	}
}

func nameAll(name string) func(*wire.Rank) {
	return func(r *wire.Rank) {
		for i := range r.Detail.Comms {
			r.Detail.Comms[i].Name = name
		}
	}
}

func both(changes ...func(*diagnose.Launch)) func(*diagnose.Launch) {
	return func(launch *diagnose.Launch) {
		for _, change := range changes {
			change(launch)
		}
	}
}

func TestMissingRanks(t *testing.T) {
	team := teamID(0)
	check(t, []scenario{
		{name: "gone on to finalize", programs: programsByRanks{"0-1,3": {allreduce()}, "2": {}},
			health: api.Hung, kind: api.MissingRank, culprits: "2",
			says: "Rank 2 (n2) went on to MPI_Finalize at app.c:1; ranks 0-1,3 have waited 40 s for it in MPI_Allreduce #1 on MPI_COMM_WORLD at app.c:1."},
		{name: "exited", programs: programsByRanks{"0": {recv(1, 4)}, "1": {crash()}}, change: on("1", func(r *wire.Rank) { r.Exit = 3 }),
			health: api.Hung, kind: api.MissingRank, culprits: "1", says: "exited with status 3 without MPI_Finalize"},
		{name: "at the end of a chain", programs: programsByRanks{
			"0": {send(1, 0).big()}, "1": {send(2, 0).big()}, "2": {send(3, 0).big()}, "3": {block("read", "stdin")}, "4": {barrier()}},
			health: api.Stalled, kind: api.MissingRank, culprits: "3", says: "is blocked in read on stdin; rank 2 has waited"},
		{name: "behind a team", teams: [][]int32{{2, 3}}, programs: programsByRanks{
			"0-1": {barrier()}, "2": {allreduce().on(team)}, "3": {compute(forever)}},
			health: api.Stalled, kind: api.MissingRank, culprits: "3", says: "is computing outside MPI"},
		{name: "stopped beside one that computes", programs: programsByRanks{"0-1": {barrier()}, "2": {compute(forever)}, "3": {stop()}},
			health: api.Stalled, kind: api.MissingRank, culprits: "3", says: "stopped by a signal"},
		{name: "stopped while another team runs", teams: [][]int32{{0, 1}, {2, 3}}, programs: programsByRanks{
			"0-1": repeat(99, compute(time.Second), allreduce().on(team)), "2": {allreduce().on(teamID(1))}, "3": {stop()}},
			health: api.Stalled, kind: api.MissingRank, culprits: "3"},
		{name: "in the kernel", programs: programsByRanks{"0": {barrier()}, "1": {block("write", "/scratch/out")}},
			change: on("1", func(r *wire.Rank) {
				r.Detail.Threads[0].State, r.Detail.Threads[0].Wchan = wire.ProcInKernel, "rpc_wait"
			}),
			health: api.Stalled, kind: api.MissingRank, culprits: "1", says: "stuck in the kernel (write on /scratch/out, rpc_wait)"},
		{name: "the one worker left to a wildcard", programs: programsByRanks{"0": {recv(wire.Any, 0)}, "1-2": {}, "3": {block("pause", "")}},
			health: api.Stalled, kind: api.MissingRank, culprits: "3"},
		{name: "awaited only by ranks in finalize", programs: programsByRanks{"0": {compute(forever)}, "1-3": {}},
			health: api.Stalled, kind: api.MissingRank, culprits: "0", says: "in MPI_Finalize"},
		{name: "has started a collective and never waits for it", programs: programsByRanks{
			"0-2": {allreduce().taking(forever).nonBlocking(), waitall()}, "3": {allreduce().nonBlocking(), compute(forever)}},
			health: api.Stalled, kind: api.MissingRank, culprits: "3"},
		{name: "never reported", programs: programsByRanks{"0-1": {barrier()}, "2-3": {compute(forever)}},
			change: func(l *diagnose.Launch) { l.Nodes = l.Nodes[:1] },
			health: api.Stalled, kind: api.MissingRank, culprits: "2-3", says: "Ranks 2-3 never reported", finding: api.Unreported},
		{name: "prints, but does nothing else", programs: programsByRanks{"0": {barrier()}, "1": {compute(forever)}},
			change: on("1", func(r *wire.Rank) { r.SinceOutput = 0 }), health: api.Stalled, kind: api.MissingRank, culprits: "1"},
	})
}

func TestDeadlocks(t *testing.T) {
	team := teamID(0)
	threaded := on("0-1", func(r *wire.Rank) {
		r.Idle, r.Detail.MultiThreaded = 0, true
		r.Detail.Threads = append(r.Detail.Threads, wire.Thread{})
	})
	check(t, []scenario{
		{name: "two ranks receive first", programs: programsByRanks{"0": {recv(1, 7)}, "1": {recv(0, 8)}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1", says: "for a message from rank 1 with tag 7"},
		{name: "a ring of sends", programs: programsByRanks{"0": {send(1, 0).big()}, "1": {send(2, 0).big()}, "2": {send(0, 0).big()}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-2", says: "has posted no receive"},
		{name: "a rank receives from itself", programs: programsByRanks{"0": {recv(0, 0)}, "1": {compute(forever)}},
			health: api.Hung, kind: api.Deadlock, culprits: "0"},
		{name: "a pipeline behind the cycle", programs: programsByRanks{"0": {barrier()}, "1": {recv(0, 0)}, "2": {recv(1, 0)}, "3": {recv(2, 0)}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1", says: "Rank 0 never sent that message. Ranks 2-3 are held up"},
		{name: "sent on another communicator", teams: [][]int32{{0, 1}}, programs: programsByRanks{"0": {send(1, 5), barrier()}, "1": {recv(0, 5).on(team)}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1", says: "on MPI_COMM_WORLD, not on team0"},
		{name: "one of a team skips its call", teams: [][]int32{{0, 1, 2}}, programs: programsByRanks{"0-1": {allreduce().on(team)}, "2-4": {barrier()}},
			health: api.Hung, kind: api.Deadlock, culprits: "2", says: "Rank 2 left out MPI_Allreduce #1 on team0."},
		{name: "two communicators of one name", teams: [][]int32{{0, 1, 2}, {0, 1, 2}},
			programs: programsByRanks{"0,2": {barrier().on(team)}, "1": {barrier().on(teamID(1))}},
			change:   on("0-2", nameAll("copy")), health: api.Hung, kind: api.Deadlock, culprits: "1", says: "on copy [0065]"},
		{name: "the wrong tag", programs: programsByRanks{"0": {send(1, 40), barrier()}, "1": {recv(0, 50)}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1", says: "has tag 40, not 50"},
		{name: "the wrong tag, after a receive whose tag is not known", programs: programsByRanks{"0": {send(1, 40), barrier()}, "1": {recv(0, 50)}},
			change: on("1", func(r *wire.Rank) { r.Detail.ExactTags = false }),
			health: api.Stalled, kind: api.Deadlock, culprits: "0-1", says: "has tag 40, not 50"},
		{name: "one of a wait's tags is wrong", programs: programsByRanks{
			"0": {send(1, 1), send(1, 9), send(1, 3), barrier()}, "1": {recv(0, 1).nonBlocking(), recv(0, 2).nonBlocking(), recv(0, 3).nonBlocking(), waitall()}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1", says: "has tag 9, not 2"},
		{name: "a persistent send is never started", programs: programsByRanks{"0": {barrier()}, "1": {recv(0, 5)}},
			change: on("0", func(r *wire.Rank) {
				r.Detail.Unstarted = []wire.Op{{Call: "MPI_Send_init", Kind: wire.Send, Comm: wire.World, Peer: 1, Tag: 5, Site: wire.Site{File: "a.c", Line: 9}}}
			}), health: api.Hung, kind: api.Deadlock, culprits: "0-1", says: "Rank 0 made a request with MPI_Send_init at a.c:9, and never started it."},
		{name: "past a limit", programs: programsByRanks{"0-1": {recv(0, 5).nonBlocking(), waitall()}},
			change: on("0-1", func(r *wire.Rank) {
				r.Detail.Overflow, r.Detail.Threads[0].Ops, r.Detail.Threads[0].OpsCut = wire.TooManyRequests, nil, true
			}), health: api.Stalled, kind: api.Deadlock, says: "more open requests than rankwatch's limit", finding: api.PastLimit},
		{name: "two of three messages", programs: programsByRanks{"0": {send(1, 0), barrier()}, "1": {recv(0, 0).nonBlocking(), recv(0, 0).nonBlocking(), waitall()}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1"},
		{name: "a wildcard lacks one result", programs: programsByRanks{"0": repeat(3, recv(wire.Any, 2)), "1,3": {send(0, 2), barrier()}, "2": {barrier()}},
			health: api.Hung, kind: api.Deadlock, culprits: "2", says: "Rank 2 (n2) has sent rank 0 fewer messages than the others (0, not 1)"},
		{name: "everyone waits for anyone", programs: programsByRanks{"0-3": {recv(wire.Any, 0)}}, health: api.Hung, kind: api.Deadlock, culprits: "0-3"},
		{name: "two teams fail to find each other", teams: [][]int32{{0, 1}, {2, 3}}, programs: programsByRanks{
			"0-1": {collective("MPI_Intercomm_create", team, wire.None).taking(forever)},
			"2-3": {collective("MPI_Intercomm_create", teamID(1), wire.None).taking(forever)}},
			health: api.Stalled, kind: api.Deadlock, says: "No rank is left to answer"},
		{name: "polling proves nothing", programs: programsByRanks{"0,2": {barrier()}, "1": {recv(0, 0).nonBlocking(), poll()}},
			health: api.Stalled, kind: api.Deadlock, culprits: "0-1", says: "polls in MPI_Testall"},
		{name: "one polls while all wait for anyone", programs: programsByRanks{"0-1,3": {recv(wire.Any, 0)}, "2": {recv(wire.Any, 0).nonBlocking(), poll()}},
			health: api.Stalled, kind: api.Deadlock, culprits: "0-3", says: "rank 2 (n2) polls in MPI_Testall"},
		{name: "busy side threads hide nothing", programs: programsByRanks{"0": {recv(1, 0)}, "1": {recv(0, 0)}}, change: threaded,
			health: api.Stalled, kind: api.Deadlock, culprits: "0-1"},
		{name: "uncounted messages prove nothing", programs: programsByRanks{"0": {recv(1, 0)}, "1": {recv(0, 0)}},
			change: on("1", func(r *wire.Rank) { r.Detail.TrafficCut = true }), health: api.Stalled, kind: api.Deadlock, culprits: "0-1"},
		{name: "beside a rank that computes", programs: programsByRanks{"0": {barrier()}, "1": {recv(0, 0)}, "2": {compute(forever)}},
			health: api.Hung, kind: api.Deadlock, culprits: "0-1"},
	})
}

func TestMismatches(t *testing.T) {
	bcast := func(root int32) statement { return collective("MPI_Bcast", wire.World, root) }
	check(t, []scenario{
		{name: "another call", programs: programsByRanks{"0-2": {allreduce()}, "3": {barrier()}},
			health: api.Hung, kind: api.CollectiveMismatch, culprits: "3", says: "rank 3 (n2) called MPI_Barrier at app.c:1; ranks 0-2 called MPI_Allreduce"},
		{name: "another root, and the others ran ahead", programs: programsByRanks{"0-1,3": {bcast(0), bcast(0), barrier()}, "2": {bcast(1)}},
			health: api.Hung, kind: api.CollectiveMismatch, culprits: "2", says: "with root 1 at app.c:1; ranks 0-1,3 called MPI_Bcast with root 0. Ranks 0-1,3 have since run ahead"},
		// Libraries match by kind of call, so rank 0 could still join the reduction.
		{name: "the culprit ran ahead, and computes", programs: programsByRanks{"0": {bcast(0), compute(forever)}, "1-3": {allreduce()}},
			health: api.Stalled, kind: api.CollectiveMismatch, culprits: "0"},
		{name: "the culprit ran ahead", programs: programsByRanks{"0": {bcast(0), barrier()}, "1-3": {allreduce()}},
			health: api.Hung, kind: api.CollectiveMismatch, culprits: "0"},
		{name: "one makes a call too many", programs: programsByRanks{"0,2-3": {allreduce()}, "1": {allreduce(), allreduce()}},
			health: api.Hung, kind: api.CollectiveMismatch, culprits: "1", says: "Only rank 1 (n1) called MPI_Allreduce #2"},
		{name: "counts that disagree", programs: programsByRanks{"0-3": {allreduce().taking(forever)}},
			change: both(on("0-3", lastStepHas(800)), on("2", lastStepHas(80))),
			health: api.Stalled, kind: api.CollectiveMismatch, culprits: "2", says: "rank 2 (n2) called MPI_Allreduce with 80 bytes"},
		{name: "counts that agree", programs: programsByRanks{"0-3": {allreduce().taking(forever)}}, change: on("0-3", lastStepHas(800)),
			health: api.Stalled, kind: api.StuckInCollective, says: "the calls match"},
		{name: "no majority", programs: programsByRanks{"0": {allreduce()}, "1": {barrier()}}, health: api.Hung, kind: api.CollectiveMismatch, culprits: "0-1"},
		{name: "blocking against non-blocking", programs: programsByRanks{"0-1": {barrier()}, "2": {barrier().nonBlocking(), waitall()}},
			health: api.Hung, kind: api.CollectiveMismatch, culprits: "2", says: "MPI_Ibarrier"},
	})
}

func TestMatchingCalls(t *testing.T) {
	wedged := programsByRanks{"0-5": {allreduce().taking(forever)}}
	inside := func(phase wire.Phase, kind wire.Kind, call string) func(*diagnose.Launch) {
		return on("0-5", func(r *wire.Rank) {
			r.Phase, r.Activity = phase, wire.Activity{Call: call, Kind: kind, For: r.For}
			r.Detail.Threads[0] = wire.Thread{Activity: r.Activity}
		})
	}
	check(t, []scenario{
		{name: "none stands out", programs: wedged, health: api.Stalled, kind: api.StuckInCollective, says: "the calls match. No rank stands out"},
		{name: "one sleeps", programs: wedged, change: on("4", sleepingIn("pause", "")), health: api.Stalled, kind: api.StuckInCollective, culprits: "4"},
		{name: "one is stopped", programs: wedged, change: on("4", sigstop), health: api.Stalled, kind: api.StuckInCollective, culprits: "4"},
		{name: "one node has another MPI", programs: wedged, change: func(l *diagnose.Launch) {
			l.Nodes[0].Library, l.Nodes[1].Library, l.Nodes[2].Library = "Open MPI v4", "Open MPI v5", "Open MPI v4"
		}, health: api.Stalled, kind: api.StuckInCollective, culprits: "2-3", finding: api.OddNode},
		{name: "stacks show one elsewhere", programs: wedged, change: func(l *diagnose.Launch) {
			l.Differences = []stacktree.Difference{{Ranks: rankset.Of(3), Call: "MPI_Allreduce", Where: "fcntl"}}
		}, health: api.Stalled, kind: api.StuckInCollective, culprits: "3", says: "Rank 3 (n2) stays in fcntl inside it"},
		{name: "a slow transfer", programs: programsByRanks{"0": {send(1, 0).big().taking(forever)}, "1": {recv(0, 0)}},
			health: api.Stalled, kind: api.StuckInCollective, says: "the calls match"},
		{name: "in init", programs: wedged, change: inside(wire.Initializing, wire.Init, "MPI_Init"), health: api.Stalled, kind: api.StuckInInit},
		{name: "one spins in finalize", programs: wedged, change: both(inside(wire.Finalizing, wire.Finalize, "MPI_Finalize"), on("0-2,4-5", sleepingIn("read", "socket"))),
			health: api.Stalled, kind: api.StuckInFinalize, culprits: "3", says: "spins inside it while the others sleep"},
		{name: "all asleep outside", programs: programsByRanks{"0-3": {block("open", "/data/mesh")}}, health: api.Stalled, kind: api.Silence, says: "blocked in open on /data/mesh"},
	})
}

func TestHealthyLookAlikes(t *testing.T) {
	pingPong := func(peer int32) []statement { return repeat(99, send(peer, 0), recv(peer, 0), compute(time.Second)) }
	listener := on("0-1", func(r *wire.Rank) {
		waits := wire.Activity{Call: "MPI_Recv", Kind: wire.Receive, For: time.Hour}
		r.Detail.Threads = []wire.Thread{{Activity: r.Activity}, {Activity: waits, Ops: []wire.Op{{Kind: wire.Receive, Comm: wire.World, Peer: 1 - r.Rank}}}}
		r.Activity = waits
	})
	check(t, []scenario{
		{name: "all compute", programs: programsByRanks{"0-3": {compute(forever)}}, health: api.OK},
		{name: "a checkpoint", programs: programsByRanks{"0": {checkpoint(forever)}, "1": {recv(0, 0)}, "2": {recv(1, 0)}, "3": {barrier()}}, health: api.OK},
		{name: "collective file I/O", programs: programsByRanks{"0-3": {collective("MPI_File_write_all", wire.World, wire.None).taking(forever)}},
			change: on("0", func(r *wire.Rank) { r.SinceFileIO = time.Second }), health: api.OK},
		{name: "idle workers", programs: programsByRanks{"0": pingPong(1), "1": pingPong(0), "2": {recv(0, 1)}, "3": {}}, health: api.OK},
		{name: "one long task among short ones", programs: programsByRanks{"0": pingPong(1), "1": pingPong(0), "2": {compute(forever)}, "3": {barrier()}}, health: api.OK},
		{name: "the application counts steps", programs: programsByRanks{"0": {compute(forever)}, "1": {barrier()}},
			change: on("0", func(r *wire.Rank) { r.HasStep = true }), health: api.OK},
		{name: "listener threads", programs: programsByRanks{"0-1": {compute(forever)}}, change: listener, health: api.OK},
		{name: "the last rank has just arrived", programs: programsByRanks{"0": {compute(39 * time.Second), barrier().taking(forever)}, "1-3": {barrier().taking(forever)}}, health: api.OK},
	})
}

func TestWhatWeCannotSee(t *testing.T) {
	busy := programsByRanks{"0-3": repeat(99, compute(time.Second), barrier())}
	waiting := programsByRanks{"0-1": {barrier()}, "2-3": {compute(forever)}}
	unheard := func(nodes ...int) func(*diagnose.Launch) {
		return func(l *diagnose.Launch) {
			for _, n := range nodes {
				l.Nodes[n].SampledAt = epoch().Add(5 * time.Second)
			}
		}
	}
	attached := func(l *diagnose.Launch) {
		for i := range l.Nodes {
			l.Nodes[i].Source = wire.FromStacks
		}
		eachRank(*l, func(r *wire.Rank) { r.Comm, r.Position, r.Detail = 0, 0, nil })
	}
	check(t, []scenario{
		{name: "a dead collector", programs: busy, change: unheard(1), health: api.OK, finding: api.NoCollector},
		{name: "a lost node", programs: waiting, change: unheard(1), health: api.Stalled, kind: api.MissingRank, culprits: "2-3", says: "cannot hear", finding: api.LostNode},
		{name: "no node is heard", programs: waiting, change: unheard(0, 1), health: api.Unknown},
		{name: "our own outage", programs: waiting, change: both(unheard(1), func(l *diagnose.Launch) { l.HeardSince = epoch().Add(38 * time.Second) }), health: api.Unknown},
		{name: "suspended", programs: waiting, change: func(l *diagnose.Launch) { l.Suspended = true }, health: api.Unknown, says: "suspended"},
		{name: "just resumed", programs: waiting, change: func(l *diagnose.Launch) { l.ResumedAt = epoch().Add(38 * time.Second) }, health: api.OK},
		{name: "every rank is stopped", programs: waiting, change: on("0-3", sigstop), health: api.Unknown, says: "suspended"},
		{name: "Grid Engine stops the first node", programs: programsByRanks{"0-1": {stop()}, "2-3": {barrier()}},
			change: func(l *diagnose.Launch) { l.FirstNodePause = time.Hour }, health: api.Unknown, says: "first node, n1"},
		{name: "stacks: a rank in finalize", programs: programsByRanks{"0-2": {barrier()}, "3": {}}, change: attached,
			health: api.Stalled, kind: api.MissingRank, culprits: "3", finding: api.NoMPIDetail},
		{name: "stacks: all in one call", programs: programsByRanks{"0-3": {barrier().taking(forever)}}, change: attached,
			health: api.Stalled, kind: api.StuckInCollective, says: "cannot be ruled out"},
		{name: "stacks: one in another call", programs: programsByRanks{"0-2": {barrier()}, "3": {allreduce()}}, change: attached,
			health: api.Stalled, kind: api.CollectiveMismatch, culprits: "3"},
		{name: "history has no proof", programs: programsByRanks{"0-2": {barrier()}, "3": {}}, change: on("0-3", func(r *wire.Rank) { r.Detail = nil }),
			health: api.Stalled, kind: api.MissingRank, culprits: "3"},
	})
}

func TestTimeline(t *testing.T) {
	proved := scenario{programs: programsByRanks{"0": {barrier()}, "1": {}}}.model(t)
	suspected := scenario{programs: programsByRanks{"0": {barrier()}, "1": {block("read", "stdin")}}}.model(t)
	for _, step := range []struct {
		m      *model
		at     time.Duration
		health api.Health
		states []api.RankState
	}{
		{proved, time.Second, api.OK, []api.RankState{api.Running, api.Running}},
		{proved, 2 * time.Second, api.Hung, []api.RankState{api.Stuck, api.Stuck}},
		{suspected, 29 * time.Second, api.OK, []api.RankState{api.Running, api.Running}},
		{suspected, 31 * time.Second, api.Stalled, []api.RankState{api.Stuck, api.Silent}},
		{suspected, 629 * time.Second, api.Stalled, []api.RankState{api.Stuck, api.Silent}},
		{suspected, 631 * time.Second, api.Hung, []api.RankState{api.Stuck, api.Silent}},
	} {
		step.m.runFor(step.at - step.m.now)
		if v, states := step.m.judge(nil); v.Health != step.health || !slices.Equal(states, step.states) {
			t.Errorf("at %v: %s with states %v, want %s with %v", step.at, v.Health, states, step.health, step.states)
		}
	}
}

func TestEvidenceOfADeadlock(t *testing.T) {
	m := scenario{programs: programsByRanks{"0,2-3": {barrier()}, "1": {recv(0, 5)}}}.model(t)
	m.runFor(5 * time.Second)
	v, _ := m.judge(nil)
	var edges []string
	for _, e := range v.Edges {
		edges = append(edges, e.From.String()+" > "+e.To.String()+pick(e.InCycle, " in cycle", "")+pick(e.Tag != nil, " tagged", ""))
	}
	if want := []string{"0 > 1 in cycle", "1 > 0 in cycle tagged", "2-3 > 1"}; !slices.Equal(edges, want) {
		t.Errorf("the edges are %q, want %q", edges, want)
	}
	if c := v.Communicators; len(c) != 1 || c[0].Arrived.String() != "0,2-3" || c[0].Absent.String() != "1" {
		t.Errorf("the communicators are %+v", c)
	}
	if g := v.Groups; len(g) != 2 || g[0].Text != "MPI_Barrier #1 at app.c:1" || v.Waiting["MPI_Recv"].String() != "1" {
		t.Errorf("the groups are %+v, and waiting is %v", g, v.Waiting)
	}
}
