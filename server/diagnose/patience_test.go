package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

func sleepsForATime(r *wire.Rank) { r.Detail.Threads[0].Timed = true }

func awaitsChild(state wire.ProcState) func(*wire.Rank) {
	return func(r *wire.Rank) {
		r.Detail.Relatives = []wire.Relative{{Relation: wire.Child, Name: "gzip", State: state, Syscall: "read", Target: "stdin"}}
		if state == wire.ProcRunning {
			r.SinceCPU, r.Detail.Threads[0].SinceCPU = 0, 0
		}
	}
}

func withoutMPI(r *wire.Rank) { r.Phase, r.Detail.Comms = wire.BeforeInit, nil }

// steppedUntil has the last step come ten seconds into the run.
func steppedUntil(longest time.Duration) func(*wire.Rank) {
	return func(r *wire.Rank) {
		r.Counter = wire.Counter{HasStep: true, Step: 9, Unit: "step", SinceStep: r.SinceOutput - 10*time.Second, LongestStep: longest}
	}
}

func TestHowLongEachKindOfWaitIsBorne(t *testing.T) {
	const ok, stalled, hung = api.OK, api.Stalled, api.Hung
	awaited := func(s statement) programsByRanks { return programsByRanks{"0": {s}, "1-3": {barrier()}} }
	asleep := programsByRanks{"0-3": {block("read", "stdin")}}
	exchanging := programsByRanks{"0-3": repeat(9999, compute(time.Second), allreduce())}
	ownThreshold := func(l *diagnose.Limits) { l.Own.StallAfter = true }
	for name, c := range map[string]struct {
		programs programsByRanks
		change   func(*diagnose.Launch)
		limits   func(*diagnose.Limits)
		// After a minute, after a quarter of an hour, and after an hour.
		want [3]api.Health
		says string // at first, in the summary or a finding
	}{
		"the awaited rank is blocked": {awaited(block("read", "stdin")), nil, nil, [3]api.Health{stalled, hung, hung}, "blocked in read on stdin"},
		"it is stopped":               {awaited(stop()), nil, nil, [3]api.Health{stalled, hung, hung}, "stopped"},
		"it is in a fatal signal's handler": {awaited(compute(forever)), on("0", func(r *wire.Rank) { r.Detail.Threads[0].Signal = 11 }), nil,
			[3]api.Health{stalled, hung, hung}, "got SIGSEGV, and is stuck in the signal's handler"},
		"it computes": {awaited(compute(forever)), nil, nil, [3]api.Health{ok, stalled, stalled},
			"Ranks 1-3 have been idle for 60 s in MPI_Barrier #1 on MPI_COMM_WORLD at app.c:1, while rank 0 (n1) is computing"},
		"it sleeps for a set time": {awaited(block("sleep", "")), on("0", sleepsForATime), nil, [3]api.Health{ok, stalled, stalled}, "is asleep"},
		"its child computes": {awaited(block("wait", "")), on("0", awaitsChild(wire.ProcRunning)), nil,
			[3]api.Health{ok, stalled, stalled}, "waiting for gzip, which is computing"},
		"its child is blocked": {awaited(block("wait", "")), on("0", awaitsChild(wire.ProcSleeping)), nil,
			[3]api.Health{stalled, hung, hung}, "waiting for gzip, which is blocked in read on stdin"},
		"most ranks compute": {programsByRanks{"0-2": {compute(forever)}, "3": {barrier()}}, nil, nil, [3]api.Health{ok, ok, ok}, "Rank 3 has been idle"},

		"no parallel runtime":         {asleep, on("0-3", withoutMPI), nil, [3]api.Health{ok, ok, ok}, "Idle: ranks 0-3 (n1, n2) are blocked in read on stdin"},
		"none, and its own threshold": {asleep, on("0-3", withoutMPI), ownThreshold, [3]api.Health{stalled, hung, hung}, "blocked in read"},
		"one rank, with MPI":          {programsByRanks{"0": {block("read", "stdin")}}, nil, nil, [3]api.Health{ok, ok, ok}, "has only one rank"},
		"none, asleep, and its own steps": {asleep, both(on("0-3", withoutMPI), on("0-3", sleepsForATime)), func(l *diagnose.Limits) { l.Own.Steps = true },
			[3]api.Health{ok, stalled, stalled}, "may wake by themselves"},
		"all blocked after MPI_Init":     {asleep, nil, nil, [3]api.Health{stalled, hung, hung}, "blocked in read"},
		"all asleep for a set time":      {asleep, on("0-3", sleepsForATime), nil, [3]api.Health{ok, stalled, stalled}, "may wake by themselves"},
		"messages, and never a step":     {exchanging, nil, nil, [3]api.Health{ok, ok, ok}, "running"},
		"messages, and no more steps":    {exchanging, on("0", steppedUntil(time.Second)), nil, [3]api.Health{ok, stalled, stalled}, "running"},
		"steps that were slow all along": {exchanging, on("0", steppedUntil(5*time.Minute)), nil, [3]api.Health{ok, ok, stalled}, "running"},
		"steps that had no rhythm":       {exchanging, on("0", steppedUntil(0)), nil, [3]api.Health{ok, ok, ok}, "running"},
		"no more steps, but file work": {exchanging, both(on("0", steppedUntil(time.Second)), on("2", func(r *wire.Rank) { r.SinceFileIO = 0 })), nil,
			[3]api.Health{ok, ok, ok}, "running"},
	} {
		t.Run(name, func(t *testing.T) {
			m, limits := scenario{programs: c.programs}.model(t), defaultLimits()
			if limits.BusyAfter = 10 * time.Minute; c.limits != nil {
				c.limits(&limits)
			}
			for i, at := range []time.Duration{time.Minute, 15 * time.Minute, time.Hour} {
				m.runFor(at - m.now)
				launch := m.sample()
				if c.change != nil {
					c.change(&launch)
				}
				v, _ := explain.Verdict(launch, epoch().Add(m.now), limits)
				text := v.Summary
				for _, f := range v.Findings {
					text += " " + f.Text
				}
				if v.Health != c.want[i] || v.Proved || i == 0 && !strings.Contains(text, c.says) {
					t.Errorf("after %v it is %s, want %s and %q: %s", at, v.Health, c.want[i], c.says, text)
				}
			}
		})
	}
}

func TestTheGridMarksRanksThatWaitForWork(t *testing.T) {
	m := scenario{programs: programsByRanks{"0-2": {compute(forever)}, "3": {barrier()}}}.model(t)
	m.runFor(time.Minute)
	if v, states := m.judge(nil); v.Health != api.OK || !slices.Equal(states, []api.RankState{api.Running, api.Running, api.Running, api.Stuck}) {
		t.Errorf("%s, with the states %v", v.Health, states)
	}
}

func TestHangsThatLookBusy(t *testing.T) {
	exchanging := programsByRanks{"0-3": repeat(99, compute(time.Second), allreduce())}
	mainThread := func(main wire.Thread) func(*wire.Rank) {
		return func(r *wire.Rank) {
			main.Main, main.Woken, main.State, main.For, main.SinceCPU = true, true, wire.ProcSleeping, 35*time.Second, 35*time.Second
			side := wire.Thread{TID: 2, Activity: wire.Activity{Call: "MPI_Allreduce", Kind: wire.Collective}}
			r.Activity, r.Detail.Full, r.Detail.MultiThreaded, r.Detail.Threads = main.Activity, true, true, []wire.Thread{main, side}
		}
	}
	onALock := mainThread(wire.Thread{Syscall: "futex"})
	outlived := func(holder bool) func(*diagnose.Launch) {
		return on("0-1", func(r *wire.Rank) {
			r.Detail.Relatives = []wire.Relative{{Relation: wire.Launcher, Name: "mpirun", PID: 7, For: 35 * time.Second, Idle: 35 * time.Second}}
			if holder && r.Rank == 1 {
				r.Detail.Relatives = append(r.Detail.Relatives, wire.Relative{Relation: wire.Holder, Name: "monitor", PID: 9, Idle: 35 * time.Second})
			}
		})
	}
	check(t, []scenario{
		{name: "a livelock", programs: exchanging, change: on("0", func(r *wire.Rank) {
			steppedUntil(time.Second)(r)
			r.Detail.Loop = []wire.Op{{Call: "MPI_Allreduce", Site: wire.Site{File: "a.c", Line: 17}}}
		}), health: api.Stalled, kind: api.Livelock, says: "keep repeating MPI_Allreduce at a.c:17, but there has been no step for 30 s. The last was step 9"},
		{name: "only side threads move", programs: exchanging, change: both(on("0-3", onALock), on("2", mainThread(wire.Thread{Syscall: "read", Target: "pipe"}))),
			health: api.Stalled, kind: api.MissingRank, culprits: "2", says: "Only side threads still call MPI"},
		{name: "main threads that only wait for their workers to end", programs: exchanging,
			change: on("0-3", mainThread(wire.Thread{Syscall: "futex", Joins: true})), health: api.OK},
		{name: "one main thread still works", programs: exchanging, change: on("0-2", onALock), health: api.OK},
		{name: "a daemon holds the launcher", programs: programsByRanks{"0-1": {}}, change: outlived(true),
			health: api.Stalled, kind: api.StuckInLauncher, culprits: "1", says: "monitor (pid 9)"},
		{name: "nothing is seen to hold the launcher", programs: programsByRanks{"0-1": {}}, change: outlived(false),
			health: api.Stalled, kind: api.StuckInLauncher, says: "It is pid 7 on n1"},
		{name: "blocked after MPI_Finalize", programs: programsByRanks{"0": {finalize(), block("fsync", "/out")}, "1": {finalize(), crash()}},
			health: api.Stalled, kind: api.Silence, culprits: "0", says: "is blocked in fsync on /out after MPI_Finalize"},
	})
}
