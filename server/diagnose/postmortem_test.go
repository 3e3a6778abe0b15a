package diagnose_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

// end is a simulated rank's last heartbeat. Its death is so many milliseconds after the first sign of trouble.
type end struct {
	state wire.ProcState
	exit  uint8
	ms    time.Duration
	death *wire.Death
}

func diesOf(signal syscall.Signal, ms time.Duration, d wire.Death) end {
	return end{wire.ProcKilled, uint8(signal), ms, &d}
}

func exits(status uint8, ms time.Duration, d wire.Death) end {
	return end{wire.ProcExited, status, ms, &d}
}

// autopsy puts each rank on a node of its own, whose last frame comes at a time of its own.
func autopsy(how *diagnose.End, ends ...end) (api.Verdict, []api.RankState) {
	launch := diagnose.Launch{Size: len(ends), StartedAt: epoch().Add(-time.Hour), Scheduled: true, KillsSteps: true, End: how}
	for i, e := range ends {
		r, sampled := wire.Rank{Rank: int32(i), State: e.state, Exit: e.exit, Phase: wire.Active}, time.Duration(6-i)*time.Second
		if e.death == nil {
			sampled = -time.Second
		} else {
			death := *e.death
			death.Ago, r.Detail = sampled-e.ms*time.Millisecond, &wire.Detail{Death: &death}
		}
		launch.Nodes = append(launch.Nodes, diagnose.Node{
			Name: fmt.Sprint("n", i), Source: wire.FromProbe, SampledAt: epoch().Add(sampled),
			Frame: wire.Frame{Interval: time.Second, Final: e.death != nil, Ranks: []wire.Rank{r}},
		})
	}
	return explain.Verdict(launch, epoch().Add(7*time.Second), defaultLimits())
}

func TestWhoDiedFirst(t *testing.T) {
	var (
		plain     wire.Death
		inside    = wire.Death{Inside: true, LastCall: "MPI_Allreduce"}
		unseen    = end{state: wire.ProcRunning}
		ended     = diesOf(syscall.SIGKILL, 20, wire.Death{EndedBy: wire.ByLauncher})
		withJob   = diesOf(syscall.SIGTERM, 0, wire.Death{EndedBy: wire.WithJob})
		swept     = diesOf(syscall.SIGKILL, -5, inside)
		lostPeer  = exits(1, -50, wire.Death{Cause: wire.MPIError, Inside: true, LastCall: "MPI_Recv"})
		segfault  = diesOf(syscall.SIGSEGV, 0, wire.Death{Site: wire.Site{File: "app.c", Line: 7}})
		ctrlC     = diesOf(syscall.SIGINT, 0, wire.Death{Exception: "KeyboardInterrupt"})
		failed    = &diagnose.End{State: wire.Failed}
		cancelled = &diagnose.End{State: wire.Cancelled}
	)
	for _, c := range []struct {
		name              string
		how               *diagnose.End
		ends              []end
		health            api.Health
		culprits, victims string
		orderKnown        bool
		says              string
	}{
		{"a fault, then the launcher", failed, []end{ended, segfault, ended}, api.Crashed, "1", "0,2", true, "SIGSEGV (segmentation fault) at app.c:7"},
		{"its peers seem to go just before", failed, []end{lostPeer, segfault, swept}, api.Crashed, "1", "0,2", true, "SIGSEGV"},
		{"the others are killed with their collectors", failed, []end{unseen, segfault, unseen}, api.Crashed, "1", "0,2", true, "SIGSEGV"},
		{"a later fault is not the first", failed, []end{diesOf(syscall.SIGBUS, 2000, plain), exits(3, 0, plain), ended}, api.Crashed, "1", "2", true, "Rank 0 failed after that"},
		{"two at once", failed, []end{diesOf(syscall.SIGFPE, 100, plain), segfault, ended}, api.Crashed, "0-1", "2", false, "cannot be told"},
		{"SIGKILL, then the launcher's", failed, []end{ended, diesOf(syscall.SIGKILL, 0, plain), unseen}, api.Crashed, "1", "0,2", true, "killed by SIGKILL"},
		{"SIGKILL, which may be that of timeout srun", failed, []end{unseen, swept, unseen}, api.Unknown, "", "", false,
			"Rank 1 (n1) was killed by SIGKILL, inside MPI_Allreduce. The end of ranks 0,2 was not seen. Whether that was a crash cannot be told"},
		{"SIGKILL, which mpirun's daemon outlives", failed, []end{unseen, diesOf(syscall.SIGKILL, 0, wire.Death{Outlived: true}), unseen},
			api.Crashed, "1", "", false, "ranks 0,2 was not seen"},
		{"scancel of mpirun's step, with a collector outside it", failed, []end{{state: wire.ProcKilled, exit: uint8(syscall.SIGKILL)}, swept, unseen},
			api.Unknown, "", "", false, "Whether that was a crash cannot be told"},
		{"SIGKILL, and a peer fails", failed, []end{exits(1, 20, *lostPeer.death), diesOf(syscall.SIGKILL, 0, plain)}, api.Crashed, "1", "0", true, "killed by SIGKILL"},
		{"SIGKILL, in a job that ran out of memory", &diagnose.End{State: wire.Failed, Reason: wire.MemoryLimit}, []end{unseen, swept}, api.Crashed, "1", "", false, "SIGKILL"},
		{"several are killed as they wait", failed, []end{swept, swept, unseen}, api.Unknown, "", "", false, "rank 2 ended was not seen"},
		{"srun sends SIGTERM too", failed, []end{withJob, swept, unseen}, api.Crashed, "1", "0", false, "rank 2 was not seen"},
		{"SIGKILL of all, in a job that was not cancelled", failed, []end{swept, diesOf(syscall.SIGKILL, 0, plain)}, api.Unknown, "", "", false, "Whether that was a crash"},
		{"scancel, with no word from the scheduler", &diagnose.End{State: wire.Ended}, []end{withJob, swept}, api.OK, "", "", false, "ended from outside"},
		{"srun answers an exit with SIGKILL", failed, []end{swept, exits(0, 0, plain), swept}, api.Crashed, "1", "0,2", true, "status 0 without MPI_Finalize"},
		{"and an error", failed, []end{swept, lostPeer, swept}, api.Crashed, "1", "0,2", true, "fatal MPI error in MPI_Recv"},
		{"out of memory", failed, []end{swept, diesOf(syscall.SIGKILL, 0, wire.Death{Cause: wire.OutOfMemory, LimitMiB: 2048}), swept}, api.Crashed, "1", "0,2", true, "limit of 2.0 GiB"},
		{"only the scheduler knows of that", &diagnose.End{State: wire.Failed, Reason: wire.MemoryLimit}, []end{unseen, unseen}, api.Crashed, "", "", false, "ran out of memory"},
		{"nothing was seen", failed, []end{unseen, unseen}, api.Unknown, "", "", false, "not seen"},
		{"scancel", cancelled, []end{withJob, withJob, unseen}, api.OK, "", "", false, "ended from outside"},
		{"qdel", cancelled, []end{swept, lostPeer, unseen}, api.OK, "", "", false, "ended from outside"},
		{"SIGTERM, then the launcher", failed, []end{diesOf(syscall.SIGTERM, 0, plain), ended}, api.Crashed, "0", "1", true, "killed by SIGTERM"},
		{"timeout mpirun, and a node is killed before it says whose signal it was", failed,
			[]end{{state: wire.ProcKilled, exit: uint8(syscall.SIGTERM)}, ended}, api.OK, "", "", false, "ended from outside"},
		{"Ctrl-C", failed, []end{ctrlC, ctrlC}, api.OK, "", "", false, "ended from outside"},
		{"a time limit", &diagnose.End{State: wire.Failed, Reason: wire.TimeLimit}, []end{swept, unseen}, api.OK, "", "", false, "ended from outside"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v, states := autopsy(c.how, c.ends...)
			if v.Health != c.health || v.Culprits.String() != c.culprits || !strings.Contains(v.Summary, c.says) {
				t.Fatalf("%s, blaming %q: %s", v.Health, v.Culprits, v.Summary)
			}
			if v.Health == api.Crashed && (v.Crash.Victims.String() != c.victims || v.Crash.OrderKnown != c.orderKnown || v.NextStep == "") {
				t.Errorf("%+v: %s", v.Crash, v.Summary)
			}
			for rank, state := range states {
				if state != api.Failed && (state != api.Ended || v.Culprits.Has(int32(rank))) {
					t.Errorf("rank %d is shown as %s", rank, state)
				}
			}
		})
	}
}

func TestAPostMortemKeepsTheStepThatItsLastFramesLack(t *testing.T) {
	v, _ := autopsy(&diagnose.End{State: wire.Failed, Reached: &api.Progress{Unit: "step", Step: 35}}, diesOf(syscall.SIGSEGV, 0, wire.Death{}))
	if !strings.Contains(v.Summary, "had reached step 35") {
		t.Error(v.Summary)
	}
}
