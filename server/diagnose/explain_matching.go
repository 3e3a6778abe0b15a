package diagnose

import (
	"fmt"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func kindInside(a *wire.Activity) api.Kind {
	switch a.Kind {
	case wire.Init:
		return api.StuckInInit
	case wire.Finalize:
		return api.StuckInFinalize
	}
	return api.StuckInCollective
}

// explainMatching is for ranks whose calls have all found their match.
func (h *holdup) explainMatching(inside rankset.Set) api.Verdict {
	most := h.alike(inside)
	first := &h.ranks[most.First()]
	v := api.Verdict{Kind: kindInside(first.activity), NextStep: suspectThePlatform}
	held := h.shortestQuiet(inside, h.longestStill(inside))
	v.HeldSeconds = held.Seconds()

	who, call := capital(named(inside)), first.callText()
	if inside.Len() == len(h.ranks) && several(inside) {
		who = capital(everyRank(inside.Len()))
	}
	if !most.Equal(inside) {
		call += " or its counterpart"
	}
	v.Summary = fmt.Sprintf("%s %s been in %s for %s", who, pick(several(inside), "have", "has"), call, units.Span(held))
	if h.cause == matchingCalls {
		v.Summary += h.matchText(first)
	}

	odd := h.findOddity(inside)
	if passed := h.passed(first); odd.ranks.Empty() && passed >= inside.Len() {
		odd = oddity{ranks: inside, how: func(plural bool) string {
			return pick(plural, "are", "is") + " still inside, though the others have returned"
		}}
	}
	if odd.ranks.Empty() {
		v.Summary += ". No rank stands out, so suspect the MPI library, the network or the file system." + h.behind(inside)
		return v
	}
	doing := odd.how(several(odd.ranks))
	v.Culprits, v.Roles, v.Source = odd.ranks, []api.Role{h.role(odd.ranks, doing)}, odd.source
	v.Summary += fmt.Sprintf(". %s %s.%s", capital(h.placed(odd.ranks)), doing, h.behind(inside))
	return v
}

// matchText says that the calls match, if that could be checked.
func (h *holdup) matchText(r *rank) string {
	a := r.activity
	if a.Kind == wire.Init || a.Kind == wire.Finalize {
		return ", and every rank has called it"
	}
	if c := h.comm(a.Comm); ordered(a) && c != nil {
		for _, m := range c.members {
			if _, known := m.stepAt(a.Position); !known {
				return ", and every member has made a call at that position"
			}
		}
	}
	return ", and the calls match"
}

// passed counts the ranks that have got through the call that r is in.
func (h *holdup) passed(r *rank) (count int) {
	a := r.activity
	if a.Kind == wire.Init || a.Kind == wire.Finalize {
		return h.where(func(other *rank) bool { return other.visible && other.phase > r.phase }).Len()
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

// explainUnseen is for ranks that all wait, when we cannot see for whom.
func (h *holdup) explainUnseen() api.Verdict {
	inside := h.ranksAmong(h.endVertices())
	if inside.Empty() || h.cause == noCause {
		inside = rankset.Of(h.waiters...)
	}
	most := h.alike(inside)
	first, rest := &h.ranks[most.First()], inside.Minus(most)
	if rest.Empty() && heldState(first) == api.Stuck {
		return h.explainMatching(inside)
	}
	held := h.shortestQuiet(inside, h.longestStill(inside))
	v := api.Verdict{Kind: api.Deadlock, HeldSeconds: held.Seconds(), NextStep: "Compare the ranks' stacks with `rankwatch stacks`."}
	v.Summary = fmt.Sprintf("%s %s waited %s in %s", capital(named(most)), pick(several(most), "have", "has"), units.Span(held), first.callText())
	if !rest.Empty() {
		others := h.alike(rest)
		other := &h.ranks[others.First()]
		v.Summary += fmt.Sprintf(", and %s in %s", h.placed(others), other.callText())
		if heldState(first) == api.Stuck && heldState(other) == api.Stuck && first.activity.Call != other.activity.Call {
			v.Kind = api.CollectiveMismatch
		}
		if rest.Len() < most.Len() {
			v.Culprits, v.Roles = rest, []api.Role{h.role(others, pick(several(others), "are in ", "is in ")+other.callText())}
		}
	}
	if first.activity.Call == "MPI_Intercomm_create" {
		v.NextStep = "Check that each group names the other's leader, and that both give the same tag and peer communicator."
	}
	v.Summary += ". No rank is left to answer." + h.behind(inside)
	return v
}
