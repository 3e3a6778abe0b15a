package efficiency_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/efficiency"
)

// launch plays simulated ranks to a meter, a frame a second.
type launch struct {
	*testing.T
	diagnose.Launch
	meter   efficiency.Meter
	job     efficiency.Job
	verdict api.Verdict
	random  *rand.Rand
	seconds int
	// phase is drawn for each node's frame, from 0 to 1: where in its step the program is.
	phase float64
	ever  map[api.FindingKind]bool
}

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newLaunch(t *testing.T, seed uint64, nodes, each int) *launch {
	l := &launch{T: t, random: rand.New(rand.NewPCG(seed, 1)), ever: map[api.FindingKind]bool{}, job: efficiency.Job{Alone: true}}
	l.Size, l.StartedAt, l.verdict.Health = nodes*each, start, api.OK
	for n := range nodes {
		l.Nodes = append(l.Nodes, diagnose.Node{Name: fmt.Sprint("n", n), Frame: wire.Frame{Ranks: make([]wire.Rank, each)}})
	}
	return l
}

func (l *launch) run(seconds int, edit func(*wire.Rank)) *launch {
	for range seconds {
		l.seconds++
		now := start.Add(time.Duration(l.seconds) * time.Second)
		for n := range l.Nodes {
			node := &l.Nodes[n]
			node.SampledAt, l.phase = now, l.random.Float64()
			for i := range node.Frame.Ranks {
				r := &node.Frame.Ranks[i]
				*r = wire.Rank{Rank: int32(n*len(node.Frame.Ranks) + i), Phase: wire.Active, State: wire.ProcRunning, CPU: 100, RSSMiB: 100}
				r.Costs = wire.Costs{Seconds: uint32(l.seconds), CPU: 100, SharedMiB: 20}
				edit(r)
			}
		}
		if l.meter.Observe(l.Launch, &l.verdict, l.job, now); l.seconds%10 == 0 {
			for _, f := range l.sum().Findings {
				l.ever[f.Kind] = true
			}
		}
	}
	return l
}

func (l *launch) sum() api.Verdict { return l.verdict.WithEfficiency(l.meter.Sum(false)) }

func (l *launch) want(kind api.FindingKind, ranks string, share float64, words string) {
	l.Helper()
	found := l.sum().Findings
	if len(found) == 0 || found[0].Kind != kind || found[0].Ranks.String() != ranks || math.Abs(found[0].Share-share) > 0.05 || !strings.Contains(found[0].Text, words) {
		l.Errorf("found %+v, and want %s of ranks %q at %.2f with %q", found, kind, ranks, share, words)
	}
}

func (l *launch) wantNone() {
	l.Helper()
	if len(l.ever) > 0 {
		l.Errorf("it has had %v, and has %+v", l.ever, l.sum().Findings)
	}
}

func call(name string, line int32) wire.Activity {
	return wire.Activity{Call: name, Kind: wire.Collective, Comm: wire.World, Site: wire.Site{File: "a/b.c", Line: line}}
}

// works has each rank work for a share of a step, and then wait.
func (l *launch) works(share func(rank int32) float64) func(*wire.Rank) {
	return func(r *wire.Rank) {
		if l.phase >= share(r.Rank) {
			r.Activity = call("MPI_Allreduce", 7)
		}
	}
}

func among(first, last int32, share, others float64) func(int32) float64 {
	return func(rank int32) float64 {
		if rank >= first && rank <= last {
			return share
		}
		return others
	}
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 0.05 {
		t.Errorf("%s is %.3f, not %.3f", what, got, want)
	}
}

func TestWellRunJobsHaveNoFinding(t *testing.T) {
	for seed := range uint64(40) {
		l := newLaunch(t, seed, []int{1, 2, 3, 8}[seed%4], []int{1, 2, 16}[seed%3])
		l.job.Cores, l.job.EndsAt, l.verdict.Progress = l.Size, start.Add(24*time.Hour), &api.Progress{}
		for i := range l.Nodes {
			l.Nodes[i].Machine.MemoryMiB = 8000
		}
		share, step := []float64{0.95, 0.8, 0.5, 0.2, 0.05}[seed%5], 0.0
		l.run(600, func(r *wire.Rank) {
			if l.random.Float64() > share {
				r.Activity = call("MPI_Allreduce", l.random.Int32N(3))
			}
			if r.Rank == 0 {
				step += 10 * l.random.ExpFloat64()
			}
			r.HasStep, r.Step, r.RSSMiB = true, int64(step), uint32(min(40*l.seconds, 300))+l.random.Uint32N(50)
		}).wantNone()
		if e := l.sum().Efficiency; l.Size > 1 && e.LoadBalance < 0.9 {
			t.Errorf("seed %d gives a load balance of %.2f", seed, e.LoadBalance)
		}
	}
}

func TestWhoTheOthersWaitFor(t *testing.T) {
	l := newLaunch(t, 1, 8, 128)
	l.run(600, l.works(among(300, 300, 0.95, 0.55))).want(api.Straggler, "300", 0.4, "rank 300 (n2), and lose about 4")
	l.want(api.Straggler, "300", 0.4, "mostly in MPI_Allreduce at b.c:7")
	near(t, "the load balance", l.sum().Efficiency.LoadBalance, 0.58)
	near(t, "the useful time", l.sum().Efficiency.Useful, 0.55)

	l = newLaunch(t, 1, 8, 16)
	l.run(600, l.works(among(32, 47, 0.95, 0.65))).want(api.SlowNode, "32-47", 0.3, "All the ranks on n2")
	l = newLaunch(t, 1, 4, 8) // most ranks are late
	l.run(900, l.works(among(0, 23, 0.95, 0.2))).want(api.Straggler, "0-23", 0.75, "")
	l = newLaunch(t, 1, 2, 4)
	l.run(20_000, l.works(among(0, 0, 0.6, 0.6))).run(900, l.works(among(1, 1, 0.95, 0.4))).want(api.Straggler, "1", 0.5, "in the last few minutes")
}

func TestRanksThatTakeTurnsAreFoundByCallSite(t *testing.T) {
	l := newLaunch(t, 1, 1, 2)
	l.run(900, func(r *wire.Rank) {
		if r.Rank == 0 && l.phase < 0.4 || r.Rank == 1 && l.phase > 0.75 {
			r.Activity = call("MPI_Allreduce", 10+r.Rank)
		}
	}).want(api.Imbalance, "1", 0.4, "in MPI_Allreduce at b.c:10, waiting for rank 1")

	l = newLaunch(t, 1, 1, 4) // the root has a line of its own
	l.run(900, func(r *wire.Rank) {
		if l.phase < 0.5 {
			r.Activity = call("MPI_Bcast", min(r.Rank, 1))
		}
	}).wantNone()
}

func TestTheCauseIsNamedAndNotItsVictim(t *testing.T) {
	l := newLaunch(t, 1, 2, 2)
	late := l.works(among(0, 0, 1, 0.5))
	l.run(300, func(r *wire.Rank) {
		if late(r); r.Rank == 0 {
			r.Costs.Files = 50
		}
	}).want(api.FileIO, "0", 0.5, "Rank 0 (n0) loses 50% of its time in file I/O.")
	if v := l.sum(); len(v.Findings) != 1 || math.Abs(v.Efficiency.Useful-0.5) > 0.05 {
		t.Errorf("it has %+v, and its time is %s", v.Findings, v.Efficiency.Time())
	}
	l = newLaunch(t, 1, 1, 4)
	l.run(600, func(r *wire.Rank) {
		if l.phase < 0.3 {
			r.Activity = call("MPI_File_write_at_all", 9)
		}
	}).want(api.FileIO, "0-3", 0.3, "mostly in MPI_File_write_at_all at b.c:9")
}

func TestRanksThatSpinOnOneCoreLoseMoreThanTheirWaitForIt(t *testing.T) {
	newLaunch(t, 1, 1, 2).run(20, func(r *wire.Rank) {
		r.Activity, r.Costs.Crowded, r.Costs.Threads, r.Costs.Cores = call("MPI_Send", 1), 50, 2, 1
	}).want(api.SharedCores, "0-1", 0.5, "share 1 core. It may cost far more: 100% of the time goes to MPI")
}

func TestAHungJobIsNotEfficient(t *testing.T) {
	l := newLaunch(t, 1, 2, 2).run(100, func(*wire.Rank) {})
	l.verdict.Health = api.Hung
	l.run(900, func(r *wire.Rank) {
		if r.Activity = call("MPI_Barrier", 1); r.Rank == 2 {
			r.Activity, r.State, r.CPU, r.SinceFileIO = wire.Activity{}, wire.ProcSleeping, 0, time.Minute
		}
	}).wantNone()
	if got := l.sum().Efficiency.Time(); got != "10% useful work, 68% in MPI, 22% asleep" {
		t.Error(got)
	}
}

func TestIdleCores(t *testing.T) {
	idle := func(cores int, change func(*launch)) *launch {
		l := newLaunch(t, 1, 1, 4)
		l.job.Cores = cores
		change(l)
		return l.run(20, func(*wire.Rank) {})
	}
	idle(16, func(*launch) {}).want(api.IdleCores, "", 0.75, "use 4 of the job's 16 cores")
	idle(8, func(l *launch) { l.Nodes[0].Machine.CoreThreads = 2 }).wantNone()
	idle(16, func(l *launch) { l.Nodes[0].Machine.GPU = true }).wantNone()
	idle(16, func(l *launch) { l.job.Alone = false }).wantNone()
	idle(16, func(l *launch) { l.Size = 16 }).wantNone()
	l := newLaunch(t, 1, 1, 4)
	l.job.Cores = 16
	l.run(20, func(r *wire.Rank) { r.Costs.CPU = 390 }).wantNone()
}

func TestMemory(t *testing.T) {
	leak := func(limit time.Duration) *launch {
		l := newLaunch(t, 1, 1, 2)
		l.Nodes[0].Machine, l.job.EndsAt = wire.Machine{MemoryMiB: 4000, Limited: true}, start.Add(limit)
		return l.run(400, func(r *wire.Rank) { r.RSSMiB = 100 + uint32(l.seconds) })
	}
	l := leak(2 * time.Hour)
	l.want(api.MemoryGrowth, "", 0.73, "grows by 120 MiB a minute. At this rate it reaches its limit of 3.9 GiB in about 25 min, before the job's time limit.")
	if e := l.sum().Efficiency; e.PeakMiB != 980 || e.LimitMiB != 4000 { // what both have mapped counts once
		t.Errorf("the peak is %d of %d", e.PeakMiB, e.LimitMiB)
	}
	if found := l.run(150, func(r *wire.Rank) { r.RSSMiB = 500 }).sum().Findings; len(found) > 0 {
		t.Errorf("it has stopped growing, and has %+v", found)
	}
	leak(20 * time.Minute).wantNone()
}

func TestStepRate(t *testing.T) {
	var l *launch
	var step int64
	steps := func(each int64) func(*wire.Rank) {
		return func(r *wire.Rank) {
			step += each
			r.HasStep, r.Step = true, step
		}
	}
	begin := func() *launch {
		l, step = newLaunch(t, 1, 1, 1), 0
		l.verdict.Progress = &api.Progress{}
		return l.run(3000, steps(10))
	}
	begin().run(1000, steps(6)).want(api.Slowdown, "", 0.1, "a second to 6 a second, at about step 30,0")
	begin().run(300, steps(0)).run(1000, steps(10)).wantNone() // one long checkpoint

	begin().verdict.Paused = true
	l.run(5000, steps(0)).verdict.Paused = false
	l.run(500, steps(10)).wantNone()
	near(t, "the rate, less a suspension,", l.sum().Efficiency.StepsPerSecond, 10)
}

func TestAnotherServerGoesOn(t *testing.T) {
	l := newLaunch(t, 1, 1, 4)
	l.meter = efficiency.Resume(l.run(900, l.works(among(1, 1, 1, 0.2))).sum())
	l.run(5, l.works(among(1, 1, 1, 0.2))).want(api.Straggler, "1", 0.8, "")
	near(t, "the useful time", l.run(895, func(*wire.Rank) {}).sum().Efficiency.Useful, 0.7)
}

func TestRareCallsOfStartUpMakeRoom(t *testing.T) {
	l := newLaunch(t, 1, 1, 100)
	l.run(1, func(r *wire.Rank) { r.Activity = call("MPI_Bcast", 100+r.Rank) }).run(400, l.works(among(0, 0, 0.5, 0.5)))
	if top := l.sum().Efficiency.Places[0]; top.Call != "MPI_Allreduce" || top.Share < 0.4 {
		t.Errorf("the largest is %+v", top)
	}
}

func TestWhatDiffersComesFirst(t *testing.T) {
	run := func(rate, waiting float64, second, transport string) efficiency.Run {
		settings := map[string]string{"UCX_TLS": transport}
		return efficiency.Run{
			Launch: api.Launch{Size: 4, Command: "./app"},
			Nodes:  []api.LaunchNode{{Name: "n1", Library: "MPICH 4", Settings: settings}, {Name: second, Library: "MPICH 4", Settings: settings}},
			Verdict: api.Verdict{Efficiency: &api.Efficiency{
				Seconds: 600, Heartbeats: 2400, Runtime: "MPI", Useful: 1 - waiting, InCalls: waiting, PeakMiB: 100, StepsPerSecond: rate, StepUnit: "step",
				Places: []api.ProfilePlace{{Call: "MPI_Wait", Share: waiting}},
			}},
		}
	}
	differing := func(a, b efficiency.Run) (text string) {
		for _, row := range efficiency.Compare(a, b) {
			if !row.Differs {
				break
			}
			text += fmt.Sprintf("%s: %s | %s | %s\n", row.What, row.This, row.Other, row.Change)
		}
		return text
	}
	const want = `Step rate: 6 a second | 10 a second | 40% slower
UCX_TLS: tcp | rc | 
Nodes: n3, n1 | n2, n1 | 1 in common
MPI_Wait: 50% | 20% | +30 points
Useful work: 50% | 80% | -30 points
In MPI: 50% | 20% | +30 points
`
	if got := differing(run(6, 0.5, "n3", "tcp"), run(10, 0.2, "n2", "rc")); got != want {
		t.Error(got)
	}
	if got := differing(run(10.2, 0.24, "n2", "rc"), run(10, 0.2, "n2", "rc")); got != "" {
		t.Errorf("two runs that are alike differ in\n%s", got)
	}
}
