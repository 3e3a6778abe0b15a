package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// cause is what lies where a wait ends.
type cause uint8

const (
	noCause     cause = iota
	lonelyWait        // a rank waits for any rank, and only it is left
	unseenWaits       // ranks wait, and we cannot see for whom
	finished          // a rank that could have answered, among others, has left
	matchingCalls
	unheard
	outside
	cycle
	stopped
	departed // a rank that is needed has left or died
)

// causes has the traits of each cause.
var causes = [...]struct {
	// Of several causes, the one with the highest priority is blamed.
	priority int
	// lasting is set if it will not pass as slow ranks finish their work.
	lasting bool
	// inCalls is set if all that is wrong is that ranks stay in their calls.
	inCalls bool
}{
	departed:      {priority: 9, lasting: true},
	stopped:       {priority: 8, lasting: true},
	cycle:         {priority: 7, lasting: true},
	outside:       {priority: 6},
	unheard:       {priority: 5},
	matchingCalls: {priority: 4, inCalls: true},
	finished:      {priority: 3},
	unseenWaits:   {priority: 2, inCalls: true},
	lonelyWait:    {priority: 1, inCalls: true},
	noCause:       {inCalls: true},
}

// holdup is the part of a launch that cannot run, and why.
type holdup struct {
	*waits
	// waiters are the ranks that are held up, rising.
	waiters []vertex
	parts   components
	cause   cause
	// ends are the components at which the waits end for that cause.
	ends []int32
}

// suspect returns what seems unable to run, or nil.
//
// A rank that only takes long over its own work is given the benefit of the
// doubt at first. It is blamed only when no rank that is awaited advances: until
// then it is not what the job waits for.
func (w *waits) suspect() *holdup {
	mayYetCome := func(v vertex) bool {
		if w.free[v] || !w.isRank(v) {
			return w.free[v]
		}
		c := w.ranks[v].cause()
		return c == outside || c == unheard
	}
	if h := w.holdup(w.held(mayYetCome, false)); h != nil && causes[h.cause].lasting {
		return h
	}
	if h := w.holdup(w.held(w.isFree, true)); h != nil {
		return h
	}
	return w.holdup(w.held(mayYetCome, false))
}

// diagnose returns all of a diagnosis but its health.
func (h *holdup) diagnose() (d *Diagnosis) {
	switch h.cause {
	case cycle:
		d = h.deadlock()
	case matchingCalls:
		inside := h.nextTo(h.endVertices())
		if d = h.sizeMismatch(inside); d == nil {
			d = h.matchingCalls(inside)
		}
	case lonelyWait, unseenWaits, noCause:
		d = h.unseenWaits()
	default:
		d = h.absence()
	}
	if h.cause == cycle || h.cause == finished {
		h.blameLaggards(d)
	}
	links := h.nearestFirst(d.Culprits, maxEdges)
	d.Communicators, d.Edges = h.communicators(links), h.edges(links)
	return d
}

// withBehind adds the held ranks other than those that the evidence names.
func (h *holdup) withBehind(d *Diagnosis, named rankset.Set) *Diagnosis {
	if d.Behind = rankset.Of(h.waiters...).Minus(named); !d.Behind.Empty() && h.alike(d.Behind).Equal(d.Behind) {
		d.BehindIn = h.ranks[d.Behind.First()].activity.Call
	}
	return d
}

// cause is what a rank is to those whose waits end at it.
func (r *rank) cause() cause {
	switch {
	case !r.visible:
		return unheard
	case r.halted():
		return stopped
	case r.left:
		return departed
	case r.waits:
		return noCause
	}
	return outside
}

func (w *waits) holdup(held []bool) *holdup {
	h := &holdup{waits: w, waiters: make([]vertex, 0, len(w.starts))}
	roots := make([]vertex, 0, len(w.starts))
	for _, v := range w.starts {
		root := v
		if !w.repeated[v] && w.ranks[v].left {
			root = w.linksOf(v)[0].to
		}
		if held[root] {
			h.waiters, roots = append(h.waiters, v), append(roots, root)
		}
	}
	if len(roots) == 0 {
		return nil
	}
	h.parts = w.components(roots, held)
	for id := int32(1); id <= h.parts.count(); id++ {
		c := h.causeAt(id)
		if causes[c].priority > causes[h.cause].priority {
			h.cause, h.ends = c, nil
		}
		if c == h.cause {
			h.ends = append(h.ends, id)
		}
	}
	return h
}

// causeAt returns what lies in a component, if waits end there.
func (h *holdup) causeAt(id int32) cause {
	members := h.parts.get(id)
	ranks, hasAnyone, hasSomeOf := 0, false, false
	for _, v := range members {
		for _, target := range h.out.of(v) {
			// That one of several possible senders has finished explains nothing.
			aside := h.needsAny[v] && h.isRank(target) && h.finishedWell(target)
			if part := h.parts.of[target]; part != 0 && part != id && !aside {
				return noCause
			}
		}
		if h.isRank(v) {
			ranks++
		}
		hasAnyone, hasSomeOf = hasAnyone || h.is(v, anyone), hasSomeOf || h.is(v, someOf)
	}
	v := members[0]
	switch {
	case len(members) == 1 && !slices.Contains(h.out.of(v), v):
		return h.causeAtVertex(v)
	case ranks == 1 && (hasAnyone || hasSomeOf):
		return lonelyWait
	case hasAnyone:
		return unseenWaits
	}
	return cycle
}

func (h *holdup) causeAtVertex(v vertex) cause {
	switch {
	case h.is(v, matched):
		return matchingCalls
	case !h.isRank(v):
		return noCause
	case h.finishedWell(v) && !h.needed(v):
		return finished
	}
	return h.ranks[v].cause()
}

func (h *holdup) finishedWell(v vertex) bool {
	r := &h.ranks[v]
	return r.left && r.state != wire.ProcStopped && (r.phase == wire.Finalizing || r.phase == wire.Finalized)
}

// needed reports whether something held up waits for this very vertex.
func (h *holdup) needed(v vertex) bool {
	return slices.ContainsFunc(h.in.of(v), func(waiter vertex) bool {
		return h.parts.of[waiter] != 0 && (!h.needsAny[waiter] || len(h.out.of(waiter)) == 1)
	})
}

// endVertices returns all the vertices at which the waits end.
func (h *holdup) endVertices() []vertex {
	var all []vertex
	for _, id := range h.ends {
		all = append(all, h.parts.get(id)...)
	}
	return all
}

func (h *holdup) ranksAmong(vertices []vertex) rankset.Set {
	return rankset.Of(slices.DeleteFunc(slices.Clone(vertices), func(v vertex) bool { return !h.isRank(v) })...)
}

// nextTo returns the held ranks that wait for the targets with no rank between.
func (h *holdup) nextTo(targets []vertex) rankset.Set {
	leads := make([]bool, h.size())
	for _, v := range targets {
		leads[v] = true
	}
	h.in.spread(targets, func(_, v vertex) bool {
		if leads[v] || h.isRank(v) {
			return false
		}
		leads[v] = true
		return true
	})
	var next rankset.Set
	waiters := h.waiters
	for _, l := range h.links {
		for len(waiters) > 0 && waiters[0] < l.from {
			waiters = waiters[1:]
		}
		if leads[l.to] && len(waiters) > 0 && waiters[0] == l.from {
			next.Add(l.from)
		}
	}
	return next
}
