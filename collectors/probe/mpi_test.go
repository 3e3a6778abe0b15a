package probe_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// These put another MPI in place of Debian's two; docs/contributing/probe.md has an example.
var (
	otherC       = flag.String("mpicc", "", "C compiler of another MPI")
	otherFortran = flag.String("mpifort", "", "its Fortran compiler")
	otherLaunch  = flag.String("mpirun", "", "its launcher, with options")
)

type mpi struct{ name, c, fortran, launcher string }

func openMPI() mpi {
	return mpi{"openmpi", "mpicc.openmpi", "mpif90.openmpi", "mpirun.openmpi --allow-run-as-root --oversubscribe" +
		" --bind-to none --mca mpi_yield_when_idle 1 --mca btl self,vader --mca oob_tcp_if_include lo" +
		" --mca odls_base_sigkill_timeout 0"}
}

func mpich() mpi { return mpi{"mpich", "mpicc.mpich", "mpif90.mpich", "mpirun.mpich -iface lo"} }

// orOther returns the MPI given with flags, if there is one.
func orOther(defaults ...mpi) []mpi {
	if *otherC != "" {
		return []mpi{{"other", *otherC, *otherFortran, *otherLaunch}}
	}
	return defaults
}

func eachMPI(t *testing.T, test func(*testing.T, mpi)) {
	for _, m := range orOther(openMPI(), mpich()) {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

func (m mpi) launch(t *testing.T, ranks int, program ...string) *job {
	t.Helper()
	return newJob(t, slices.Concat(strings.Fields(m.launcher), []string{"-n", strconv.Itoa(ranks)}, program)...)
}

func (m mpi) scenes(t *testing.T) string {
	t.Helper()
	return compile(t, strings.Fields(m.c), "scenes.c")
}

func (m mpi) play(t *testing.T, ranks int, scene string) *job {
	t.Helper()
	return m.launch(t, ranks, m.scenes(t), scene).start()
}

// in says that each rank's first thread is in its call of these.
func in(calls ...string) func(probe.Snapshot) bool {
	return func(s probe.Snapshot) bool { return s.Threads[0].Call == calls[s.Rank] }
}

func message(call string, kind wire.Kind, peer, tag int32, bytes int64) wire.Op {
	return wire.Op{Call: call, Kind: kind, Comm: wire.World, Root: wire.None, Peer: peer, Tag: tag, Bytes: bytes}
}

func cuts(s probe.Snapshot) [3]bool {
	return [3]bool{s.Detail.CommsCut, s.Detail.PendingCut, s.Detail.TrafficCut}
}

// joinComms puts the ranks' views together by id, as the server does.
func joinComms(ranks []probe.Snapshot) []string {
	joined := map[wire.CommID]string{}
	for _, rank := range ranks {
		for _, comm := range rank.Detail.Comms {
			if joined[comm.ID] == "" {
				joined[comm.ID] = comm.Name + ":"
			}
			joined[comm.ID] += fmt.Sprintf(" %d=%d/%d@%d", rank.Rank, comm.Rank, comm.Size, comm.Position)
			if comm.RemoteSize > 0 {
				joined[comm.ID] += fmt.Sprintf("(side %d)", comm.Side)
			}
		}
	}
	var lines []string
	for _, line := range joined {
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func TestMPICommunicatorsHaveOneIDInAllMembers(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		j := m.play(t, 4, "communicators")
		j.until("rank 3 rests", func() bool { return strings.Contains(j.stdout.String(), "resting") })
		ranks := j.await(4, in("MPI_Barrier", "MPI_Barrier", "MPI_Barrier", ""))
		same(t, "world rank=rank/size@position", joinComms(ranks), []string{
			"MPI_COMM_WORLD: 0=0/4@7 1=1/4@7 2=2/4@7 3=3/4@6",
			"MPI_Cart_create(MPI_COMM_WORLD): 0=0/3@1 1=1/3@1 2=2/3@1",
			"MPI_Comm_create_group: 1=0/2@0 2=1/2@0",
			"MPI_Comm_create_group: 1=0/2@0 2=1/2@0",
			"MPI_Comm_idup(half): 0=1/2@0 2=0/2@0",
			"MPI_Comm_idup(half): 1=1/2@0 3=0/2@0",
			"MPI_Intercomm_create: 0=1/2@1(side 0) 1=1/2@1(side 1) 2=0/2@1(side 0) 3=0/2@1(side 1)",
			"MPI_Intercomm_merge: 0=1/4@0 1=3/4@0 2=0/4@0 3=2/4@0",
			"MPI_Win_create(MPI_COMM_WORLD): 0=0/4@1 1=1/4@1 2=2/4@1 3=3/4@1",
			"freed: 0=0/4@1 1=1/4@1 2=2/4@1 3=3/4@1",
			"half: 0=1/2@2 2=0/2@2",
			"half: 1=1/2@2 3=0/2@2",
			"scene.dat: 0=0/4@1 1=1/4@1 2=2/4@1 3=3/4@1",
		})
		same(t, "last steps", ranks[0].Detail.Comms[0].Recent[4:], []wire.Step{
			{Call: "MPI_Comm_dup", Root: wire.None}, {Call: "MPI_Bcast", Root: 2, Bytes: 4, Sized: true}, {Call: "MPI_Barrier", Root: wire.None},
		})
		same(t, "ops", ranks[0].Threads[0].Ops, []wire.Op{{
			Call: "MPI_Barrier", Kind: wire.Collective, Comm: wire.World, Position: 7,
			Root: wire.None, Peer: wire.None, Tag: wire.None, Bytes: -1,
		}})
		same(t, "cuts", cuts(ranks[1]), [3]bool{})
		same(t, "pages", len(j.open()), 4)
		t.Log(ranks[0].Library)
	})
}

func TestMPIMessagesAreCountedAndPendingOnesListed(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		ranks := m.play(t, 2, "messages").await(2, func(s probe.Snapshot) bool {
			return in("MPI_Waitall", "MPI_Sendrecv")(s) && (s.Rank == 1 || len(s.Detail.Pending) == 4 && len(s.Threads[0].Ops) == 3)
		})
		pending := []wire.Op{
			message("MPI_Issend", wire.Send, 1, 5, 40),
			message("MPI_Irecv", wire.Receive, wire.Any, wire.Any, 3),
			{Call: "MPI_Ibcast", Kind: wire.Collective, Comm: wire.World, Position: 1, Root: 1, Peer: wire.None, Tag: wire.None, Bytes: 4},
			message("MPI_Irecv", wire.Receive, 1, 6, 4),
		}
		same(t, "pending", ranks[0].Detail.Pending, pending)
		same(t, "behind Waitall", ranks[0].Threads[0].Ops, pending[:3])
		same(t, "behind Sendrecv", ranks[1].Threads[0].Ops, []wire.Op{message("MPI_Sendrecv", wire.Receive, 0, 4, 24)})
		same(t, "pending of rank 1", ranks[1].Detail.Pending, nil)
		toRank0, toRank1 := 37*wire.TagWeight(1)+wire.TagWeight(2), wire.TagWeight(2)
		same(t, "traffic of rank 0", ranks[0].Detail.Traffic, []wire.Traffic{{
			Comm: wire.World, Peer: 1, Sent: 2, Received: 38, LastTag: 5, SentTags: toRank1 + wire.TagWeight(5), ReceivedTags: toRank0,
		}})
		same(t, "traffic of rank 1", ranks[1].Detail.Traffic, []wire.Traffic{{
			Comm: wire.World, Peer: 0, Sent: 38, Received: 1, LastTag: 2, SentTags: toRank0, ReceivedTags: toRank1,
		}})
		for _, rank := range ranks {
			same(t, "cuts", cuts(rank), [3]bool{})
			same(t, "ops cut or threaded", rank.Threads[0].OpsCut || rank.Detail.MultiThreaded, false)
		}
	})
}

func TestMPIFailedPollsAreOneWait(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		j := m.play(t, 1, "polling")
		first := j.await(1, func(s probe.Snapshot) bool { return s.Threads[0].Polls > 2 })[0].Threads[0]
		later := j.await(1, func(s probe.Snapshot) bool { return s.Threads[0].Polls > first.Polls+10 })[0].Threads[0]
		same(t, "changes", later.Changes, first.Changes)
		same(t, "activity", later.Activity, wire.Activity{Call: "MPI_Test", Kind: wire.WaitAll, Polling: true})
		same(t, "ops", later.Ops, []wire.Op{
			message("MPI_Irecv", wire.Receive, 0, 1, 4), message("MPI_Iprobe", wire.Receive, 0, 2, -1),
		})
	})
}

func TestMPIRepeatedTestsMissNoChange(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		last := []wire.Op{message("MPI_Irecv", wire.Receive, 0, 12, 4)}
		first := m.play(t, 2, "repeats_with_thread").await(2, func(s probe.Snapshot) bool {
			return s.Rank == 1 || len(s.Threads) > 1 && s.Threads[1].Call == "" && len(s.Threads[0].Ops) == 1 && s.Threads[0].Ops[0].Tag == 12
		})[0]
		same(t, "awaited", first.Threads[0].Ops, last)
		same(t, "pending", first.Detail.Pending, last)
		same(t, "cuts", cuts(first), [3]bool{})
		i := slices.IndexFunc(first.Detail.Traffic, func(with wire.Traffic) bool { return with.Peer == 1 })
		same(t, "traffic", first.Detail.Traffic[i], wire.Traffic{
			Comm: wire.World, Peer: 1, Sent: 14, Received: 14, SentTags: 14 * wire.TagWeight(0), ReceivedTags: 14 * wire.TagWeight(2),
		})
	})
}

func TestMPIBusyThreadDoesNotHideStuckOne(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		j := m.play(t, 1, "threads")
		rank := j.await(1, func(s probe.Snapshot) bool {
			busy := slices.ContainsFunc(s.Threads, func(thread probe.Thread) bool { return thread.Position > 5 })
			return in("MPI_Recv")(s) && busy && s.Detail.MultiThreaded && cuts(s) == [3]bool{}
		})[0]
		same(t, "first thread", int(rank.Threads[0].TID), rank.PID)
		same(t, "pending", rank.Detail.Pending, nil)
		same(t, "counts", [2]uint64{rank.Detail.Traffic[0].Sent, rank.Detail.Traffic[0].Received}, [2]uint64{8000, 8000})
	})
}

func TestMPIOwnThreadsDoNotCount(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		rank := m.play(t, 1, "lone_thread").await(1, in("MPI_Recv"))[0]
		same(t, "multi-threaded", rank.Detail.MultiThreaded, false)
	})
}

func TestMPIFreedCommunicatorsMakeRoom(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		j := m.play(t, 1, "churn")
		j.until("it rests", func() bool { return strings.Contains(j.stdout.String(), "resting") })
		rank := snapshot(t, j.page())
		same(t, "cuts", cuts(rank), [3]bool{})
		same(t, "communicators and counts", [2]int{len(rank.Detail.Comms), len(rank.Detail.Traffic)}, [2]int{17, 16})
	})
}

func TestMPIThousandsOfRequestsFit(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		rank := m.play(t, 1, "thousands").await(1, func(s probe.Snapshot) bool { return len(s.Threads[0].Ops) == 3000 })[0]
		same(t, "cuts", cuts(rank), [3]bool{})
		same(t, "communicators, and limits passed", [2]int{len(rank.Detail.Comms), int(rank.Detail.Overflow)}, [2]int{301, 0})
	})
}

func TestMPIOverflowIsOwnedUpTo(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		rank := m.play(t, 1, "overflow").await(1, func(s probe.Snapshot) bool { return s.Threads[0].OpsCut })[0]
		same(t, "cuts", cuts(rank), [3]bool{false, true, true})
		same(t, "limits passed", rank.Detail.Overflow, wire.TooManyRequests)
	})
}

func TestMPIHasSmallTablesWhereFilesMayNotGrow(t *testing.T) {
	m := orOther(openMPI())[0] // MPICH's own files need more
	j := newJob(t, "dash", "-c", "ulimit -f 10000; exec "+m.launcher+" -n 1 "+m.scenes(t)+" thousands").with("PMIX_MCA_gds=hash")
	rank := j.start().await(1, func(s probe.Snapshot) bool { return s.Threads[0].OpsCut })[0]
	same(t, "cuts", cuts(rank), [3]bool{true, true, true})
	same(t, "limits passed", rank.Detail.Overflow, wire.TooManyComms|wire.TooManyRequests)
	same(t, "last collective", rank.Threads[0].Comm, 0)
}

func TestMPIPollingAWindowIsNoProgressButCountingIs(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		j := m.play(t, 1, "window")
		first := j.await(1, func(s probe.Snapshot) bool { return s.Threads[0].Polls > 100 })[0].Threads[0]
		later := j.await(1, func(s probe.Snapshot) bool { return s.Threads[0].Polls > first.Polls+100 })[0].Threads[0]
		same(t, "call and polling", [2]any{later.Call, later.Polling}, [2]any{"MPI_Rget", true})
		same(t, "changes", later.Changes, first.Changes)
		if later.Changes < 2*1000 {
			t.Errorf("taking 1,000 numbers from a counter made %d changes", later.Changes)
		}
	})
}

func TestMPISessionsAndLargeCounts(t *testing.T) {
	m := orOther(mpich())[0] // Debian's Open MPI has neither
	ranks := m.play(t, 2, "sessions").await(2, func(s probe.Snapshot) bool {
		return in("MPI_Wait", "MPI_Recv")(s) && len(s.Threads[0].Ops) > 0
	})
	same(t, "communicators", joinComms(ranks), []string{"MPI_Comm_create_from_group: 0=0/2@2 1=1/2@2"})
	same(t, "first step", ranks[0].Detail.Comms[0].Recent[0], wire.Step{Call: "MPI_Bcast", Root: 1, Bytes: 4, Sized: true})
	same(t, "persistent collective", ranks[0].Threads[0].Ops, []wire.Op{{
		Call: "MPI_Barrier_init", Kind: wire.Collective, Comm: ranks[0].Detail.Comms[0].ID,
		Root: wire.None, Peer: wire.None, Tag: wire.None, Bytes: -1,
	}})
	same(t, "bytes", ranks[1].Threads[0].Ops[0].Bytes, 5_000_000_000)
}

func TestMPIBehindScriptAndOtherTool(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		tool := compile(t, []string{"gcc"}, "tool.c", "-shared", "-fPIC")
		j := m.launch(t, 1, "sh", "-c", m.scenes(t)+" finish; /bin/echo , after")
		same(t, "status", j.with("LD_PRELOAD="+j.library+":"+tool).start().wait(), 0)
		same(t, "stdout", j.stdout.String(), "rank 0, unflushed, after\n")
		page := j.finishedPage()
		rank := snapshot(t, page)
		if rank.PID == rank.ClaimerPID {
			t.Error("the program did not take the claim over from its script")
		}
		same(t, "end", [2]any{rank.Phase, rank.State}, [2]any{wire.Finalized, wire.ProcExited})
		same(t, "cuts after a failed send", cuts(rank), [3]bool{false, true, true})
		stdout, _ := recorded(t, page, wire.Stdout)
		stderr, _ := recorded(t, page, wire.Stderr)
		same(t, "recorded", [2]any{stdout, strings.HasSuffix(stderr, "tool\n")}, [2]any{j.stdout.String(), true})
	})
}

func TestMPITakesOverAPageThatHasLostItsName(t *testing.T) {
	j := newRank(t, "echo ready; read; exec sh -c '"+standIn(t, "gcc")+"; exit $?'").with("STANDIN_VERSION=MPICH stand-in")
	stdin := j.feed()
	j.start().until("it is ready", func() bool { return j.stdout.String() != "" })
	page := j.page()
	must(t, os.RemoveAll(j.folder))
	_, err := stdin.Write([]byte("\n"))
	must(t, errors.Join(err, stdin.Close()))
	same(t, "status", j.wait(), 3)
	j.until("the page is finished", page.Finished)
	rank := snapshot(t, page)
	same(t, "size, status and other pages", [3]int{rank.Size, int(rank.Exit), len(j.open())}, [3]int{1, 3, 0})
}

func TestMPIWithNoLauncher(t *testing.T) {
	j := newJob(t, mpich().scenes(t), "finish")
	same(t, "status", j.start().wait(), 0)
	rank := snapshot(t, j.finishedPage())
	same(t, "rank and size", [2]int{rank.Rank, rank.Size}, [2]int{0, 1})
	same(t, "library", strings.HasPrefix(rank.Library, "MPICH 4."), true)
}

func TestMPICallLeftByException(t *testing.T) {
	program := compile(t, []string{"mpicxx.openmpi"}, "throws.cpp")
	rank := openMPI().launch(t, 1, program).start().await(1, in("MPI_Probe"))[0]
	same(t, "ops", rank.Threads[0].Ops, []wire.Op{message("MPI_Probe", wire.Receive, 0, 7, -1)})
	same(t, "cuts", cuts(rank), [3]bool{false, true, true})
}

func TestMPIFromPython(t *testing.T) {
	const script = "from mpi4py import MPI; MPI.COMM_WORLD.Barrier(); MPI.COMM_WORLD.recv(source=0, tag=7)"
	rank := openMPI().launch(t, 1, "/usr/bin/python3", "-c", script).start().await(1, in("MPI_Mprobe"))[0]
	same(t, "ops", rank.Threads[0].Ops, []wire.Op{message("MPI_Mprobe", wire.Receive, 0, 7, -1)})
	same(t, "multi-threaded", rank.Detail.MultiThreaded, false)
}

func TestMPIFromFortran(t *testing.T) {
	source, err := os.ReadFile("testdata/bindings.F90")
	must(t, err)
	before, _, _ := strings.Cut(string(source), "the call site")
	site := fmt.Sprint("bindings.F90:", strings.Count(before, "\n")+1)

	eachMPI(t, func(t *testing.T, m mpi) {
		for _, binding := range []string{"HEADER", "MODULE", "F08"} {
			t.Run(binding, func(t *testing.T) {
				program := compile(t, strings.Fields(m.fortran), "bindings.F90", "-no-pie", "-D"+binding)
				thread := m.launch(t, 1, program).start().await(1, func(s probe.Snapshot) bool {
					return in("MPI_Waitall")(s) && len(s.Threads[0].Ops) > 0
				})[0].Threads[0]
				same(t, "ops", thread.Ops, []wire.Op{message("MPI_Irecv", wire.Receive, 0, 7, 12)})
				same(t, "position", thread.Position, 1)
				line, err := exec.Command("addr2line", "-s", "-e", program, fmt.Sprintf("%x", thread.ReturnAddress-1)).Output()
				must(t, err)
				same(t, "call site", strings.Fields(string(line))[0], site)
			})
		}
	})
}
