package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func (h *holdup) absence() *Diagnosis {
	ends := h.endVertices()
	e := Absence{Absent: h.ranksAmong(ends), Waiters: h.nextTo(ends)}
	// MPI_Finalize waits for everyone, so any other wait says more.
	if working := e.Waiters.Minus(h.where(hasLeft)); !working.Empty() {
		e.Waiters = working
	}
	inCall := h.alike(e.Waiters)
	e.Waiters = h.mostAlike(inCall, sameLine)
	e.Roles, e.Waited = h.roles(e.Absent), h.shortestStill(e.Waiters)
	for _, l := range h.linksOf(e.Waiters.First()) {
		if e.Waiters.Len() == 1 && l.isMessage() && (!h.isRank(l.to) || e.Absent.Has(l.to)) {
			e.Messages = append(e.Messages, l.op)
		}
	}

	kind, waiter, culprit := api.MissingRank, &h.ranks[e.Waiters.First()], &h.ranks[e.Absent.First()]
	inTheSameCall := culprit.visible && !culprit.state.Gone() && culprit.activity.Call == waiter.activity.Call
	switch {
	case waiter.activity.Kind == wire.Init:
		kind = api.StuckInInit
	case waiter.activity.Kind == wire.Finalize && inTheSameCall:
		kind = api.StuckInFinalize
	case inTheSameCall && ordered(waiter.activity) && h.allInside(waiter):
		kind = api.StuckInCollective
	case h.cause == departed && ordered(waiter.activity) && inCall.Len() < e.Absent.Len():
		e.Minority = inCall
	}
	held := h.shortestQuiet(e.Absent, h.longestStill(rankset.Of(h.waiters...)))
	return h.withBehind(&Diagnosis{Kind: kind, Culprits: e.Absent, Held: held, Evidence: e}, e.Waiters.Union(e.Absent))
}

// allInside reports whether every member is in the collective that r is in.
func (s *snapshot) allInside(r *rank) bool {
	c := s.comm(r.activity.Comm)
	return c != nil && !slices.ContainsFunc(c.members, func(m member) bool {
		other := &s.ranks[m.rank]
		return !other.visible || !ordered(other.activity) || other.activity.Comm != c.id || other.activity.Position != r.activity.Position
	})
}
