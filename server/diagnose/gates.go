package diagnose

import (
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/wire"
)

// gates are the junctions of one communicator's collectives.
type gates struct {
	positions []uint64 // that members are at, rising, without the highest
	upTo      []vertex // all the members at or before each of those
}

func (w *waits) linkCollective(l *link, r *rank) {
	c := w.comm(l.op.Comm)
	if c == nil {
		return
	}
	if l.op.Position == 0 {
		l.to = w.anyMember(r, c.id)
		return
	}
	g := w.gatesOf(c)
	behind, _ := slices.BinarySearch(g.positions, l.op.Position)
	switch {
	case behind > 0:
		l.to, l.weight, l.certain = g.upTo[behind-1], unanswered, l.op.Kind == wire.Collective
	case w.elsewhere(c):
		l.to = w.add(satisfied)
	case c.whole() && !reachesOut(l.op.Call):
		l.to, l.weight = w.allArrived(c), underWay
	}
}

// reachesOut reports whether a collective also needs ranks outside its communicator.
func reachesOut(call string) bool {
	for _, prefix := range []string{"MPI_Intercomm_create", "MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_spawn"} {
		if strings.HasPrefix(call, prefix) {
			return true
		}
	}
	return false
}

func (w *waits) gatesOf(c *comm) *gates {
	if g := w.gates[c.id]; g != nil {
		return g
	}
	g := &gates{}
	w.gates[c.id] = g
	var highest uint64
	for _, m := range c.members {
		highest = max(highest, m.position)
	}
	// Without a view, a position is a guess, unless MPI never started.
	isBehind := func(m member) bool {
		r := &w.ranks[m.rank]
		return m.position < highest && (!w.strict || m.view != nil || r.Rank != nil && r.phase <= wire.Initializing)
	}
	for _, m := range c.members {
		if n := len(g.positions); isBehind(m) && (n == 0 || g.positions[n-1] != m.position) {
			g.positions = append(g.positions, m.position)
		}
	}
	slices.Sort(g.positions)
	g.positions = slices.Compact(g.positions)
	for i := range g.positions {
		if g.upTo = append(g.upTo, w.add(absentees)); i > 0 {
			w.connect(g.upTo[i], g.upTo[i-1])
		}
	}
	for _, m := range c.members {
		if isBehind(m) {
			i, _ := slices.BinarySearch(g.positions, m.position)
			w.connect(g.upTo[i], m.rank)
		}
	}
	return g
}

// allArrived is the wait in a collective that every member has entered. It may
// still need a member that cannot do its part.
func (w *waits) allArrived(c *comm) vertex {
	return w.share(sharedKey{junction: matched, comm: c.id}, func(v vertex) {
		for _, m := range c.members {
			r := &w.ranks[m.rank]
			w.free[v] = w.free[v] || w.live(r)
			if r.disabled() || !r.inCall() && r.hasPendingCollective(c.id) {
				w.connect(v, m.rank)
			}
		}
	})
}

// disabled reports whether a rank may be unable to finish what it has started.
func (r *rank) disabled() bool {
	return !r.visible || r.state == wire.ProcStopped || r.state.Gone() && r.phase != wire.Finalized
}

func (r *rank) hasPendingCollective(id wire.CommID) bool {
	return r.Detail != nil && slices.ContainsFunc(r.Detail.Pending, func(op wire.Op) bool {
		return op.Comm == id && (op.Kind == wire.Collective || op.Kind == wire.Neighbour)
	})
}

// phaseGate is the wait in MPI_Init or MPI_Finalize, which need every rank.
func (w *waits) phaseGate(phase wire.Phase) vertex {
	return w.share(sharedKey{junction: absentees, phase: phase}, func(v vertex) {
		edges := len(w.from)
		for i := range w.ranks {
			if r := &w.ranks[i]; r.Rank == nil || r.phase < phase || r.phase == wire.Unseen {
				w.connect(v, vertex(i))
			}
		}
		switch {
		case len(w.from) > edges:
		case w.strict:
			w.free[v] = true
		default:
			w.connect(v, w.allInPhase(phase))
		}
	})
}

// allInPhase is the wait in MPI_Init or MPI_Finalize once every rank has entered it.
func (w *waits) allInPhase(phase wire.Phase) vertex {
	v := w.add(matched)
	for i := range w.ranks {
		r := &w.ranks[i]
		w.free[v] = w.free[v] || r.phase == phase && w.live(r)
		if r.disabled() {
			w.connect(v, vertex(i))
		}
	}
	return v
}
