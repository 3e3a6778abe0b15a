package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// slowestTransfer, in bytes a second, is far below what any network or busy node gives.
const slowestTransfer = 20 << 20

// arrivals are the junctions of one communicator's collectives.
type arrivals struct {
	positions []uint64 // that members are at, rising, without the highest
	upTo      []vertex // all the members at or before each of those
	// runnerUp is the position of the member that is second furthest.
	runnerUp uint64
	// aligned is set if no error can have shifted one member's positions against another's.
	aligned bool
	// still is how long all members have stood still.
	still time.Duration
}

func (w *waits) linkCollective(l *link, r *rank) {
	c := w.comm(l.op.Comm)
	if c == nil {
		return
	}
	if l.op.Position == 0 || c.elsewhere() {
		l.to = w.anyMember(r, c.id)
		return
	}
	a := w.arrivalsOf(c)
	behind, _ := slices.BinarySearch(a.positions, l.op.Position)
	switch {
	case behind > 0:
		l.to, l.state = a.upTo[behind-1], unanswered
	case c.whole() && !w.traits(l.op.Call).Outsiders:
		l.to, l.state = w.allArrived(c), underWay
	}
	if l.op.Kind != wire.Collective {
		return
	}
	if behind > 0 && w.linkNeeded(l, r, c) {
		l.certain = a.aligned
		return
	}
	if !w.strict() || !a.aligned || !c.whole() {
		return
	}
	// The call need not wait for those who are absent, but it has not returned. So it
	// waits for some member, unless it is still moving data.
	m := c.mismatch()
	differs := m != nil && m.position <= l.op.Position
	if (behind > 0 || differs) && a.outlastsItsWork(l.op, r) || differs && m.position == l.op.Position && l.op.Bytes < 0 {
		l.state, l.certain = unreceived, true
		if w.purpose == proving || behind == 0 {
			l.to, w.vague = w.someMember(c), true
		}
	}
}

// linkNeeded reports whether the standard has a collective need a member that is
// absent. If that is only its root, it points the link there.
func (w *waits) linkNeeded(l *link, r *rank, c *comm) bool {
	needs, op := w.traits(l.op.Call).Needs, l.op
	switch {
	case c.inter:
		return false // each side needs only the other
	case needs == calls.NeedsAll:
		return true
	case op.Bytes == 0:
		return false
	case needs == calls.NeedsDataOfAll:
		return true
	case needs == calls.RootNeedsDataOfAll:
		return op.Root >= 0 && op.Root == r.address(op.Comm)
	case needs != calls.NeedsDataOfRoot:
		return false
	}
	root := w.peerOf(r, op.Comm, op.Root)
	i, known := slices.BinarySearchFunc(c.members, root, func(m member, rank int32) int { return cmp.Compare(m.rank, rank) })
	if !known || !w.isBehind(c.members[i], op.Position) {
		return false
	}
	l.to = w.share(sharedKey{junction: absentees, comm: c.id, root: root + 1}, func(v vertex) { w.connect(v, root) })
	return true
}

// outlastsItsWork reports whether a collective would have ended by now, if the
// members who have come were all that it needs.
func (a *arrivals) outlastsItsWork(op *wire.Op, r *rank) bool {
	switch call := calls.Named(op.Call); {
	case call.OnFiles:
		return r.thread.Target == "" // it is not held by the file system
	case !call.Sized || op.Position > a.runnerUp:
		return true
	}
	return op.Bytes >= 0 && (a.still-proofAfter).Seconds()*slowestTransfer >= float64(op.Bytes)
}

// someMember is the wait for any one member of a communicator, on either side.
func (w *waits) someMember(c *comm) vertex {
	const bothSides = 2
	return w.share(sharedKey{junction: someOf, comm: c.id, side: bothSides}, func(v vertex) {
		for _, m := range c.members {
			w.connect(v, m.rank)
		}
	})
}

// isBehind is true without a view only as a guess, unless MPI never started.
func (w *waits) isBehind(m member, position uint64) bool {
	r := &w.ranks[m.rank]
	return m.position < position && (!w.strict() || m.view != nil || r.Rank != nil && earlier(r.phase, wire.Active))
}

func (w *waits) arrivalsOf(c *comm) *arrivals {
	if a := w.arrivals[c.id]; a != nil {
		return a
	}
	a := &arrivals{aligned: true, still: math.MaxInt64}
	w.arrivals[c.id] = a
	var highest uint64
	var first *wire.Comm
	for _, m := range c.members {
		highest, a.runnerUp = max(highest, m.position), max(a.runnerUp, min(highest, m.position))
		a.still = min(a.still, w.ranks[m.rank].still)
		first = cmp.Or(first, m.view)
		a.aligned = a.aligned && (m.view == nil || m.view.Failures == first.Failures)
	}
	isBehind := func(m member) bool { return w.isBehind(m, highest) }
	for _, m := range c.members {
		if n := len(a.positions); isBehind(m) && (n == 0 || a.positions[n-1] != m.position) {
			a.positions = append(a.positions, m.position)
		}
	}
	slices.Sort(a.positions)
	a.positions = slices.Compact(a.positions)
	for i := range a.positions {
		if a.upTo = append(a.upTo, w.add(absentees)); i > 0 {
			w.connect(a.upTo[i], a.upTo[i-1])
		}
	}
	for _, m := range c.members {
		if isBehind(m) {
			i, _ := slices.BinarySearch(a.positions, m.position)
			w.connect(a.upTo[i], m.rank)
		}
	}
	return a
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
	return !r.visible || r.halted() || r.state.Gone() && r.phase != wire.Finalized
}

func (r *rank) hasPendingCollective(id wire.CommID) bool {
	return r.Detail != nil && slices.ContainsFunc(r.Detail.Pending, func(op wire.Op) bool {
		return op.Comm == id && (op.Kind == wire.Collective || op.Kind == wire.Neighbour)
	})
}

// phaseWait is the wait in MPI_Init or MPI_Finalize, which need every rank.
func (w *waits) phaseWait(phase wire.Phase) vertex {
	return w.share(sharedKey{junction: absentees, phase: phase}, func(v vertex) {
		edges := len(w.from)
		for i := range w.ranks {
			if r := &w.ranks[i]; r.Rank == nil || earlier(r.phase, phase) || r.phase == wire.Unseen {
				w.connect(v, vertex(i))
			}
		}
		switch {
		case len(w.from) > edges:
		case w.strict():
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
