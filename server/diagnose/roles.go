package diagnose

import (
	"cmp"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const maxRoles = 8

// Role is some culprits that are doing the same thing instead of their part.
type Role struct {
	Ranks rankset.Set
	Doing Doing
	Site  wire.Site // of their current or last MPI call
}

// Doing is what a culprit is doing.
type Doing uint8

// From InKernel on, it is in no MPI call.
const (
	NeverReported Doing = iota
	NotHeard
	Gone
	Stopped
	Unprobed
	InFinalizeCallbacks
	InFinalize
	InLocalCall
	InSignalHandler
	ComputingBetweenPolls
	InKernel
	AwaitsChild
	Computing
	BlockedOnStdin
	BlockedOnFile // or a pipe or socket
	Asleep
)

func (s *snapshot) doing(r *rank) Doing {
	switch t := r.thread; {
	case r.freshness == never:
		return NeverReported
	case r.freshness != fresh:
		return NotHeard
	case r.state.Gone():
		return Gone
	case r.state == wire.ProcStopped:
		return Stopped
	case r.crashed:
		return InSignalHandler
	case r.worksBetweenPolls:
		return ComputingBetweenPolls
	case r.phase == wire.Unseen && !s.lifeless(r):
		return Unprobed
	case r.left && r.opsCut:
		return InFinalizeCallbacks
	case r.left && (r.inCall() || s.longestWait >= staysAfter):
		return InFinalize
	case r.inCall():
		return InLocalCall
	case (r.state == wire.ProcInKernel || t != nil && t.State == wire.ProcInKernel) && r.sinceCPU() >= staysAfter:
		return InKernel
	case r.Detail.Relative(wire.Child) != nil && (t == nil || t.Syscall != "" || t.State != wire.ProcRunning || r.Detail.Relative(wire.Child).Role != ""):
		return AwaitsChild
	case s.computes(r) && (t == nil || t.Syscall == "" || r.CPU >= 10):
		return Computing
	case t != nil && t.Target == "stdin":
		return BlockedOnStdin
	case t != nil && t.Target != "":
		return BlockedOnFile
	}
	return Asleep
}

// roles groups culprits by what they are doing.
func (s *snapshot) roles(culprits rankset.Set) []Role {
	type sameness struct {
		freshness freshness
		state     wire.ProcState
		phase     wire.Phase
		exit      uint8
		call      string
		syscall   string
		site      wire.Site
		opsCut    bool
		crashed   bool
		raisedAt  wire.Site
	}
	var roles []Role
	index := map[sameness]int{}
	for i := range culprits.All() {
		r := &s.ranks[i]
		key := sameness{freshness: r.freshness}
		if r.freshness == fresh {
			key = sameness{fresh, r.state, r.phase, r.Exit, r.activity.Call, s.sleepsIn(r), wire.Site{}, r.opsCut, r.crashed, wire.Site{}}
			if r.Detail != nil {
				key.raisedAt = r.Detail.RaisedAt
			}
		}
		if (r.left && r.inCall() || r.freshness == fresh && r.activity.Here && !s.computes(r)) && !r.state.Gone() {
			key.site = r.activity.Site
		}
		if key.state == wire.ProcSleeping {
			key.state = wire.ProcRunning // a sample catches a working rank in either
		}
		n, known := index[key]
		if !known {
			if len(roles) == maxRoles {
				continue
			}
			n, index[key] = len(roles), len(roles)
			roles = append(roles, Role{Doing: s.doing(r)})
			if r.freshness == fresh {
				roles[n].Site = cmp.Or(key.raisedAt, r.activity.Site)
			}
		}
		roles[n].Ranks.Add(i)
	}
	return roles
}
