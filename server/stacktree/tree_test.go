package stacktree

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// stack makes a rank's stack from its functions, outermost first. Those after a
// "|" changed between the samples.
func stack(rank int32, functions string) wire.Stack {
	_, moving, _ := strings.Cut(functions, "|")
	thread := wire.ThreadStack{State: wire.ProcSleeping, Samples: 5, Moving: len(strings.Fields(moving))}
	for _, function := range slices.Backward(strings.Fields(strings.Replace(functions, "|", "", 1))) {
		frame := wire.StackFrame{Site: wire.Site{Function: strings.Replace(function, "SIGNAL", wire.SignalFrame, 1)}}
		if strings.HasPrefix(function, "MPI_") {
			frame.Call = function
		}
		thread.Frames = append(thread.Frames, frame)
	}
	return wire.Stack{Rank: rank, Threads: []wire.ThreadStack{thread}}
}

func TestEveryRankIsAccountedFor(t *testing.T) {
	stopped := stack(3, "_start main MPI_Gather copy SIGNAL freeze")
	stopped.Threads[0].State, stopped.Stdout = wire.ProcStopped, []byte("step 9\n\x1b[2Jhalf")
	tree := Merge(10, []Node{
		{Name: "n2", Stacks: []wire.Stack{stack(2, "_start main MPI_Barrier | poll"), stopped, {Rank: 4, Missing: wire.StackForbidden, Detail: "a debugger is attached"}}},
		{Name: "n1", Stacks: []wire.Stack{stack(0, "_start main MPI_Barrier | yield"), stack(1, "_start main MPI_Barrier")}},
		{Name: "n3", Silence: wire.StackNodeLost, Ranks: []wire.Rank{{Rank: 5}, {Rank: 6}, {Rank: 7, State: wire.ProcKilled}}},
	}, time.Time{})

	const want = `Stacks of 4 of 10 ranks, outermost frame first

└─ ranks 0-3 (4)
   main
   ├─ rank 3, stopped
   │  MPI_Gather
   │  copy
   │  <signal handler called>
   │  freeze
   └─ ranks 0-2 (3)
      MPI_Barrier

No stack:
  rank 4 (n2): tracing forbidden; a debugger is attached
  ranks 5-6 (n3): node lost
  rank 7 (n3): exited
  ranks 8-9: never reported

Printed to stdout by rank 3 but not yet flushed:
  | step 9
  | \x1b[2Jhalf

Pending sends and receives:
  ranks 0-9: unavailable (the probe lists them for a rank that is standing still)
`
	if got := tree.Text(false); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if !strings.Contains(tree.Text(true), "yield") {
		t.Error("the full text hides MPI's frames")
	}
}

func TestFramesOfTwoLanguagesStayApartWhenStored(t *testing.T) {
	python := stack(1, "main")
	python.Threads[0].Frames[0].Language = "python"
	stored, err := json.Marshal(Merge(2, []Node{{Stacks: []wire.Stack{stack(0, "main"), python}}}, time.Time{}).Branches)
	if want := `[{"function":"main","ranks":"0"},{"function":"main","language":"python","ranks":"1"}]`; err != nil || string(stored) != want {
		t.Errorf("got %s, %v", stored, err)
	}
}

func TestWhichDifferencesCount(t *testing.T) {
	for _, c := range []struct {
		name, call, odd string
		root            int32 // -1 with no probe
		change          func(*wire.ThreadStack)
		want            string
	}{
		{name: "lasts", call: "MPI_File_write_all", odd: "lock fcntl", want: "fcntl"},
		{name: "seen once", call: "MPI_File_write_all", odd: "lock fcntl", change: func(s *wire.ThreadStack) { s.Samples = 1 }},
		{name: "moves about", call: "MPI_File_write_all", odd: "| lock fcntl"},
		{name: "a polling frame", call: "MPI_Allreduce", odd: "opal_progress check_boxes"},
		{name: "busy without names", call: "MPI_Allreduce", odd: "libmpi.so+0x10", change: func(s *wire.ThreadStack) { s.State = wire.ProcRunning }},
		{name: "in the kernel below a poll", call: "MPI_Allreduce", odd: "progress ioctl", change: func(s *wire.ThreadStack) { s.State = wire.ProcInKernel }, want: "ioctl"},
		{name: "the root's role", call: "MPI_Reduce", odd: "combine", root: 1},
		{name: "not the root", call: "MPI_Reduce", odd: "combine", root: 2, want: "combine"},
		{name: "the root is not known", call: "MPI_Reduce", odd: "combine", root: -1},
		{name: "the root in a handler", call: "MPI_Reduce", odd: "progress SIGNAL on_fault pause", root: 1, want: "the signal handler on_fault"},
	} {
		node := Node{}
		for rank := range int32(4) {
			node.Stacks = append(node.Stacks, stack(rank, "main "+c.call+" request_wait | poll"))
			if c.root >= 0 {
				node.Ranks = append(node.Ranks, wire.Rank{Rank: rank, Detail: &wire.Detail{
					Comms:   []wire.Comm{{ID: wire.World, Rank: rank}},
					Threads: []wire.Thread{{Ops: []wire.Op{{Call: c.call, Comm: wire.World, Root: c.root}}}},
				}})
			}
		}
		if node.Stacks[1] = stack(1, "main "+c.call+" "+c.odd); c.change != nil {
			c.change(&node.Stacks[1].Threads[0])
		}
		var want []string
		if c.want != "" {
			want = []string{"1 " + c.want}
		}
		var got []string
		for _, d := range Merge(4, []Node{node}, time.Time{}).Differences {
			got = append(got, d.Ranks.String()+" "+d.Where)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", c.name, got, want)
		}
	}
}

func TestPendingMessagesNamePeersByWorldRank(t *testing.T) {
	const half = 77
	beat := func(rank, inHalf int32, pending ...wire.Op) wire.Rank {
		comms := []wire.Comm{{ID: wire.World, Rank: rank}, {ID: half, Name: "odd ranks", Rank: inHalf}}
		return wire.Rank{Rank: rank, Detail: &wire.Detail{Full: true, Comms: comms, Pending: pending, Threads: []wire.Thread{{Ops: pending}}}}
	}
	text := Merge(4, []Node{{Ranks: []wire.Rank{
		beat(1, 0,
			wire.Op{Call: "MPI_Isend", Kind: wire.Send, Comm: half, Peer: 1, Tag: 7, Bytes: 80},
			wire.Op{Call: "MPI_Irecv", Kind: wire.Receive, Comm: half, Peer: wire.Any, Tag: wire.Any, Bytes: -1},
			wire.Op{Call: "MPI_Ibarrier", Kind: wire.Collective, Comm: half}),
		beat(3, 1),
	}}}, time.Time{}).Text(false)

	const want = `Pending sends and receives:
  rank 1: MPI_Isend to rank 3, tag 7, 80 bytes, on odd ranks
  rank 1: MPI_Irecv from any rank, any tag, unknown size, on odd ranks
  rank 3: none
  ranks 0,2: unavailable`
	if !strings.Contains(text, want) {
		t.Errorf("got\n%s", text)
	}
}

func TestPendingMessagesTellCommunicatorsApartAsVerdictsDo(t *testing.T) {
	detail := &wire.Detail{Full: true, Comms: []wire.Comm{{ID: 0x4d, Name: "row"}, {ID: 0x4e, Name: "row"}, {ID: 0x4f}}}
	for _, comm := range detail.Comms {
		detail.Pending = append(detail.Pending, wire.Op{Call: "MPI_Irecv", Kind: wire.Receive, Comm: comm.ID})
	}
	text := Merge(1, []Node{{Ranks: []wire.Rank{{Detail: detail}}}}, time.Time{}).Text(false)
	for _, want := range []string{"on row [004d]", "on row [004e]", "on communicator 004f"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestATreeStaysSmallWhenEveryRankIsElsewhere(t *testing.T) {
	var node Node
	for rank := range int32(5000) {
		node.Stacks = append(node.Stacks, stack(rank, fmt.Sprintf("main f%d g", rank)))
	}
	tree := Merge(0, []Node{node}, time.Time{})
	children := tree.Branches[0].Children
	if last := children[len(children)-1]; tree.Ranks.Len() != 5000 || last.Function != elsewhere || last.Ranks.Len() != 5000-maxChildren {
		t.Errorf("got\n%s", tree.Text(false))
	}
}

func TestCulpritsComeFirstHoweverManyTheyAre(t *testing.T) {
	var node Node
	for rank, function := range []string{"few", "many", "many", "many"} {
		frames := []wire.StackFrame{{Site: wire.Site{Function: function}}, {Site: wire.Site{Function: "main"}}}
		node.Stacks = append(node.Stacks, wire.Stack{Rank: int32(rank), Threads: []wire.ThreadStack{{Frames: frames}}})
	}
	tree := Merge(4, []Node{node}, time.Time{})
	if first := tree.Branches[0].Children[0].Function; first != "few" {
		t.Errorf("with nobody to blame, %s is first", first)
	}
	if tree.Blame(rankset.Range(1, 3)); tree.Branches[0].Children[0].Function != "many" {
		t.Errorf("the culprits are not first:\n%s", tree.Text(false))
	}
}
