package diagnose

import (
	"maps"
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Outlier is some ranks that differ from the rest of those in matching calls.
type Outlier struct {
	Kind     OutlierKind
	Ranks    rankset.Set
	Function string // that they stay in
}

// OutlierKind is how they differ.
type OutlierKind uint8

// The kinds of outlier.
const (
	NoOutlier OutlierKind = iota
	Spins
	Sleeps
	StaysInFunction
	OnOddNode
	LeftBehind // the others have returned
)

func (s *snapshot) findOutlier(inside rankset.Set) Outlier {
	if odd := s.oddSleepers(inside); !odd.Empty() {
		if s.sleepsIn(&s.ranks[odd.First()]) == busy {
			return Outlier{Kind: Spins, Ranks: odd}
		}
		return Outlier{Kind: Sleeps, Ranks: odd}
	}
	for _, d := range s.Differences {
		gone := d.Ranks.Minus(s.where(func(r *rank) bool { return r.staysInCall && r.activity.Call == d.Call }))
		if gone.Empty() && !d.Ranks.Empty() && d.Ranks.Minus(inside).Empty() {
			return Outlier{Kind: StaysInFunction, Ranks: d.Ranks, Function: d.Where}
		}
	}
	odd := s.oddNodes()
	if ranks := inside.Intersect(odd.Ranks); !ranks.Empty() && 2*len(odd.Nodes) < len(s.Nodes) {
		return Outlier{Kind: OnOddNode, Ranks: ranks}
	}
	return Outlier{}
}

// busy is what sleepsIn says of a rank that spins, as ranks in MPI mostly do.
const busy = ""

// sleepsIn returns the system call in which a rank sleeps, or busy.
func (s *snapshot) sleepsIn(r *rank) string {
	switch {
	case r.sinceCPU() < s.StallAfter/2 || r.state == wire.ProcRunning && r.thread == nil:
		return busy
	case r.thread == nil || r.thread.Syscall == "" && r.thread.State != wire.ProcRunning:
		return "asleep"
	}
	return r.thread.Syscall
}

// oddSleepers returns the ranks that do not spin or sleep as is usual in their call.
func (s *snapshot) oddSleepers(inside rankset.Set) (odd rankset.Set) {
	// Points for being the usual way: two a rank, and one to break a tie.
	points := map[string]int{}
	startsOrEnds := false
	for i := range inside.All() {
		r := &s.ranks[i]
		way := s.sleepsIn(r)
		points[way] += 2
		startsOrEnds = r.activity.Kind == wire.Init || r.activity.Kind == wire.Finalize
		if way != busy && r.thread != nil && (r.thread.Target == "socket" || way == "futex") {
			points[way] |= 1
		}
	}
	usual := busy
	// In MPI_Init and MPI_Finalize, healthy ranks may sleep until the launcher answers.
	if startsOrEnds || points[busy] == 0 {
		for _, way := range slices.Sorted(maps.Keys(points)) {
			if points[way] > points[usual] {
				usual = way
			}
		}
		if points[usual] < inside.Len() || points[usual] == inside.Len() && usual != busy {
			return odd
		}
	}
	for i := range inside.All() {
		if s.sleepsIn(&s.ranks[i]) != usual {
			odd.Add(i)
		}
	}
	return odd
}
