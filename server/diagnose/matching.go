package diagnose

import (
	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Match is how far calls are known to match.
type Match uint8

// The degrees of a match.
const (
	Unchecked      Match = iota
	AllCalled            // every rank has called MPI_Init, or MPI_Finalize
	PositionsMatch       // every member has made a call at that position, but not all are known
	CallsMatch
)

func (h *holdup) matchingCalls(inside rankset.Set) *Diagnosis {
	e := MatchingCalls{Inside: inside, Most: h.alike(inside), Outlier: h.findOutlier(inside)}
	first := &h.ranks[e.Most.First()]
	if h.cause == matchingCalls {
		e.Match = h.match(first.activity)
	}
	if e.Outlier.Ranks.Empty() && h.passed(first) >= inside.Len() {
		e.Outlier = Outlier{Kind: LeftBehind, Ranks: inside}
	}
	d := &Diagnosis{Kind: api.StuckInCollective, Culprits: e.Outlier.Ranks, Held: h.shortestQuiet(inside, h.longestStill(inside)), Evidence: e}
	switch first.activity.Kind {
	case wire.Init:
		d.Kind = api.StuckInInit
	case wire.Finalize:
		d.Kind = api.StuckInFinalize
	}
	if e.Outlier.Kind == StaysInFunction {
		d.Source = wire.FromStacks
	}
	return h.withBehind(d, inside)
}

func (s *snapshot) match(a *wire.Activity) Match {
	if a.Kind == wire.Init || a.Kind == wire.Finalize {
		return AllCalled
	}
	if c := s.comm(a.Comm); ordered(a) && c != nil {
		for _, m := range c.members {
			if _, known := m.stepAt(a.Position); !known {
				return PositionsMatch
			}
		}
	}
	return CallsMatch
}

// passed counts the ranks that have got through the call that r is in.
func (h *holdup) passed(r *rank) (count int) {
	a := r.activity
	if a.Kind == wire.Init || a.Kind == wire.Finalize {
		return h.where(func(other *rank) bool { return other.visible && earlier(r.phase, other.phase) }).Len()
	}
	if c := h.comm(a.Comm); ordered(a) && c != nil {
		for _, m := range c.members {
			if other := &h.ranks[m.rank]; m.position > a.Position || other.visible && other.activity.Call != a.Call {
				count++
			}
		}
	}
	return count
}

func (h *holdup) unseenWaits() *Diagnosis {
	inside := h.ranksAmong(h.endVertices())
	if inside.Empty() || h.cause == noCause {
		inside = rankset.Of(h.waiters...)
	}
	most := h.alike(inside)
	first, rest := &h.ranks[most.First()], inside.Minus(most)
	if rest.Empty() && heldState(first) == api.Stuck {
		return h.matchingCalls(inside)
	}
	e := UnseenWaits{Most: most, Others: h.alike(rest), ByLeaders: calls.Named(first.activity.Call).Leaders}
	d := &Diagnosis{Kind: api.Deadlock, Held: h.shortestQuiet(inside, h.longestStill(inside)), Evidence: e}
	if !rest.Empty() {
		other := &h.ranks[e.Others.First()]
		if heldState(first) == api.Stuck && heldState(other) == api.Stuck && first.activity.Call != other.activity.Call {
			d.Kind = api.CollectiveMismatch
		}
		if rest.Len() < most.Len() {
			d.Culprits = rest
		}
	}
	return h.withBehind(d, inside)
}
