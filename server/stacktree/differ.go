package stacktree

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// minSamples is how often a rank must be seen in one place for it to count.
const minSamples = 3

// callOf returns the MPI call that a thread is in, and the frames inside that
// call, innermost first.
func callOf(thread *wire.ThreadStack) (string, []wire.StackFrame) {
	if thread == nil {
		return "", nil
	}
	for i := len(thread.Frames) - 1; i >= 0; i-- {
		if call := thread.Frames[i].Call; call != "" {
			return call, thread.Frames[:i]
		}
	}
	return "", nil
}

// differences finds, for each MPI call, a minority that stays in a place of its
// own while the others wait or stay somewhere else.
func differences(entries []entry) []Difference {
	type key struct{ call, where string }
	var places []Difference
	index, inCall := map[key]int{}, map[string]int{}
	for _, e := range entries {
		call, inner := callOf(e.main())
		if call == "" {
			continue
		}
		inCall[call]++
		where, notMPI := lastingPlace(e.main(), inner)
		if where == "" || !notMPI && mayBeRoot(e, call) {
			continue
		}
		i, seen := index[key{call, where}]
		if !seen {
			i, index[key{call, where}] = len(places), len(places)
			places = append(places, Difference{Call: call, Where: where, Samples: e.main().Samples})
		}
		places[i].Ranks.Add(e.rank)
	}

	odd := map[string]rankset.Set{}
	places = slices.DeleteFunc(places, func(d Difference) bool { return 2*d.Ranks.Len() > inCall[d.Call] })
	for _, d := range places {
		odd[d.Call] = odd[d.Call].Union(d.Ranks)
	}
	// With no crowd to differ from, nobody is odd.
	places = slices.DeleteFunc(places, func(d Difference) bool { return 2*odd[d.Call].Len() > inCall[d.Call] })
	slices.SortStableFunc(places, func(a, b Difference) int { return cmp.Compare(a.Ranks.Len(), b.Ranks.Len()) })
	return places
}

// lastingPlace names where a thread stayed through all samples, or returns ""
// if it moved about or was only waiting. handler says that it is in a signal's
// handler, which is no part of any rank's role in the call.
func lastingPlace(thread *wire.ThreadStack, inner []wire.StackFrame) (where string, handler bool) {
	if thread.Samples < minSamples || thread.Moving >= len(inner) {
		return "", false
	}
	steady := inner[thread.Moving:]
	if i := slices.IndexFunc(steady, func(f wire.StackFrame) bool { return f.Function == wire.SignalFrame }); i > 0 {
		return "the signal handler " + steady[i-1].Function, true
	}
	// Ranks that poll are caught in different frames by chance. One that stays
	// on one spot in the kernel is not polling, whatever called it.
	if thread.State != wire.ProcInKernel && (thread.Moving > 0 || slices.ContainsFunc(inner, isWaiting)) {
		return "", false
	}
	// A busy thread in code without names may be in a polling loop that cannot be recognised.
	if thread.State == wire.ProcRunning && strings.Contains(steady[0].Function, "+0x") {
		return "", false
	}
	return steady[0].Function, false
}

// isWaiting reports whether a frame is one in which MPI libraries wait for other ranks.
func isWaiting(frame wire.StackFrame) bool {
	name := strings.ToLower(frame.Function)
	for _, word := range []string{"progress", "poll", "yield", "_wait", "_test", "_fence", "barrier", "pmix_", "pmi_", "pmi2_", "pmiu_", "cq_read"} {
		if strings.Contains(name, word) {
			return frame.Language == wire.Native
		}
	}
	return false
}

// mayBeRoot reports whether a rank may be the root of the call, whose work
// differs from the others' by design. Without the probe any rank may be.
func mayBeRoot(e entry, call string) bool {
	if !calls.Named(call).Rooted {
		return false
	}
	if e.beat == nil || e.beat.Detail == nil {
		return true
	}
	for _, thread := range e.beat.Detail.Threads {
		for _, op := range thread.Ops {
			for _, comm := range e.beat.Detail.Comms {
				if op.Call == call && comm.ID == op.Comm && op.Root >= 0 {
					return comm.Rank == op.Root
				}
			}
		}
	}
	return true
}
