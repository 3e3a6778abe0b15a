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
	e.Waiters = h.mostAlike(h.alike(e.Waiters), sameLine)
	e.Roles, e.Waited = h.roles(e.Absent), h.shortestStill(e.Waiters)
	for _, l := range h.linksOf(e.Waiters.First()) {
		if e.Waiters.Len() == 1 && l.isMessage() && (!h.isRank(l.to) || e.Absent.Has(l.to)) {
			e.Messages = append(e.Messages, l.op)
		}
		if o := h.omission(&h.ranks[l.from], l); e.Omission.Kind == NoOmission && o.Kind.isSpecific() {
			e.Omission, e.Omission.Wait = o, Wait{Rank: l.from, Op: l.op}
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
	}
	held := h.shortestQuiet(e.Absent, h.longestStill(rankset.Of(h.waiters...)))
	if made, extra := h.extraCall(e); !made.Empty() {
		return h.withBehind(&Diagnosis{Kind: api.CollectiveMismatch, Culprits: made, Held: held, Evidence: extra}, made.Union(extra.Finished))
	}
	return h.withBehind(&Diagnosis{Kind: kind, Culprits: e.Absent, Held: held, Evidence: e}, e.Waiters.Union(e.Absent))
}

// extraCall returns the members that made the waiters' collective, if more have finished without it.
func (h *holdup) extraCall(absence Absence) (made rankset.Set, e ExtraCall) {
	e = ExtraCall{Waiters: absence.Waiters, Op: h.awaitedCollective(absence.Waiters.First()), Waited: absence.Waited}
	if h.cause != departed || e.Op == nil {
		return made, e
	}
	c := h.comm(e.Op.Comm)
	for _, m := range c.members {
		if m.position >= e.Op.Position {
			made.Add(m.rank)
		} else if h.finishedWell(m.rank) && !h.ranks[m.rank].opsCut && m.position+1 == e.Op.Position {
			e.Finished.Add(m.rank)
		}
	}
	if 2*e.Finished.Len() <= c.size {
		made = rankset.Set{}
	}
	return made, e
}

// allInside reports whether every member is in the collective that r is in.
func (s *snapshot) allInside(r *rank) bool {
	c := s.comm(r.activity.Comm)
	return c != nil && !slices.ContainsFunc(c.members, func(m member) bool {
		other := &s.ranks[m.rank]
		return !other.visible || !ordered(other.activity) || other.activity.Comm != c.id || other.activity.Position != r.activity.Position
	})
}
