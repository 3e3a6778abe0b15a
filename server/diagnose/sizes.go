package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// awaitedCollective returns the ordered collective that a held rank waits in, or nil.
func (h *holdup) awaitedCollective(v vertex) *wire.Op {
	for _, l := range h.linksOf(v) {
		if l.op != nil && l.op.Kind == wire.Collective && l.op.Position > 0 && h.comm(l.op.Comm) != nil {
			return l.op
		}
	}
	return nil
}

// sizeMismatch explains ranks that stay in a collective which all have entered. Libraries let
// many wrong counts pass, so sizes are compared only then, and prove nothing.
func (h *holdup) sizeMismatch(inside rankset.Set) *Diagnosis {
	op := h.awaitedCollective(inside.First())
	if op == nil {
		return nil
	}
	c := h.comm(op.Comm)
	if c.inter || !c.whole() {
		return nil
	}
	// What an earlier call left over, or skipped, shows in a later one.
	for position := op.Position; position > 0; position-- {
		steps, known := c.stepsAt(position)
		if !known {
			return nil
		}
		m := &mismatch{comm: c, position: position, waiters: inside}
		if slices.ContainsFunc(steps, func(s wire.Step) bool { return !s.Sized }) {
			continue
		}
		switch calls.Named(steps[0].Call).Sizes {
		case calls.EqualSizes:
			if m.variants = m.comm.variantsAt(position, func(a, b wire.Step) bool { return a.Bytes == b.Bytes }); len(m.variants) > 1 {
				return h.diagnoseMismatch(m)
			}
		case calls.BalancedSizes:
			if d := h.imbalance(m, steps); d != nil {
				return d
			}
		}
	}
	return nil
}

// stepsAt returns each member's call at a position, if all are known.
func (c *comm) stepsAt(position uint64) ([]wire.Step, bool) {
	steps := make([]wire.Step, len(c.members))
	for i, m := range c.members {
		var known bool
		if steps[i], known = m.stepAt(position); !known {
			return nil, false
		}
	}
	return steps, true
}

func (h *holdup) imbalance(m *mismatch, steps []wire.Step) *Diagnosis {
	e := Imbalance{Comm: h.ranks[m.waiters.First()].commName(m.comm.id), Position: m.position, Step: steps[0], Root: unknownRank}
	for i, member := range m.comm.members {
		if e.Excess += steps[i].Bytes; member.view.Rank == steps[i].Root {
			e.Root, e.Step = member.rank, steps[i]
		}
	}
	if e.Excess == 0 {
		return nil
	}
	// A member is left waiting with its part, or else the root is, for one that has none.
	for i, member := range m.comm.members {
		waits := m.waiters.Has(member.rank) && member.position == m.position
		if member.rank == e.Root || !waits && (steps[i].Bytes != 0 || !m.waiters.Has(e.Root)) {
			continue
		}
		if e.Odd.Add(member.rank); e.Odd.Len() == 1 {
			e.First = steps[i]
		}
	}
	culprits := e.Odd
	if e.Root != unknownRank {
		culprits = culprits.Union(rankset.Of(e.Root))
	}
	return h.withBehind(&Diagnosis{Kind: api.CollectiveMismatch, Culprits: culprits, Held: h.longestStill(m.waiters), Evidence: e}, culprits)
}
