package diagnose

import (
	"cmp"
	"iter"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// mismatch is a position at which members of a communicator made different calls.
type mismatch struct {
	comm     *comm
	position uint64
	variants []Variant // the rarest first
	// waiters are held in this or a later collective of the communicator.
	waiters rankset.Set
}

// Variant is what some of the members called.
type Variant struct {
	wire.Step // with a Site only if they agree on it
	Ranks     rankset.Set
}

// findMismatch returns a mismatch that holds up one of the given ranks, or nil.
func (s *snapshot) findMismatch(held rankset.Set) *mismatch {
	var first *mismatch
	for r, op := range s.collectiveWaits(held) {
		m := s.comm(op.Comm).mismatch()
		if m == nil || op.Position < m.position || first != nil && m.comm != first.comm {
			continue
		}
		// A mismatch that a rank has got past need not be why it waits now.
		if op.Position == m.position || s.allHeld(m) {
			if first == nil {
				first = new(*m)
			}
			first.waiters.AddRange(r.first, r.last)
		}
	}
	return first
}

// collectiveWaits yields the collectives without which each rank cannot go on.
func (s *snapshot) collectiveWaits(held rankset.Set) iter.Seq2[rankRange, *wire.Op] {
	return func(yield func(rankRange, *wire.Op) bool) {
		for r := range s.rangesAmong(held) {
			ops := r.ops()
			if r.activity.Kind == wire.WaitAny && (len(ops) > 1 || r.opsCut) {
				continue
			}
			for i := range ops {
				if ops[i].Kind == wire.Collective && ops[i].Position > 0 && !yield(r, &ops[i]) {
					return
				}
			}
		}
	}
}

// allHeld reports whether no member of a mismatch's communicator is on its way.
func (s *snapshot) allHeld(m *mismatch) bool {
	if m.comm.allHeld == nil {
		all := !slices.ContainsFunc(m.comm.members, func(member member) bool {
			r := &s.ranks[member.rank]
			return !r.left && (!r.waits || r.still < proofAfter)
		})
		m.comm.allHeld = &all
	}
	return *m.comm.allHeld
}

// sound reports whether two ranks that a proof may pass through disagree.
func (s *snapshot) sound(m *mismatch) bool {
	sound := 0
	for _, v := range m.variants {
		for i := range v.Ranks.All() {
			r := &s.ranks[i]
			if r.visible && !r.halted() && !r.activity.Polling && !r.Detail.MultiThreaded {
				sound++
				break
			}
		}
	}
	return sound >= 2
}

// steps returns a member's last collectives, and the position of the first.
func (m member) steps() ([]wire.Step, uint64) {
	if m.view == nil || uint64(len(m.view.Recent)) > m.view.Position {
		return nil, 0
	}
	left := int(m.view.Position - m.position) // a closing MPI_Comm_free
	return m.view.Recent[:len(m.view.Recent)-left], m.view.Position - uint64(len(m.view.Recent)) + 1
}

// stepAt returns the member's collective at a position, if that is still known.
func (m member) stepAt(position uint64) (wire.Step, bool) {
	steps, first := m.steps()
	if position < first || position-first >= uint64(len(steps)) {
		return wire.Step{}, false
	}
	return steps[position-first], true
}

// mismatch returns the earliest known position at which members disagree, or nil.
func (c *comm) mismatch() *mismatch {
	if c == nil || c.elsewhere() {
		return nil
	}
	if !c.compared {
		c.compared, c.mismatched = true, c.compare()
	}
	return c.mismatched
}

func (c *comm) compare() *mismatch {
	if len(c.histories) < 2 {
		return nil
	}
	const stepsInBlock = 16 // which saves a look-up for each step
	seen := make(map[uint64]*[stepsInBlock]*wire.Step)
	var earliest uint64
	for _, m := range c.histories {
		steps, first := m.steps()
		var block *[stepsInBlock]*wire.Step
		for i := range steps {
			position := first + uint64(i)
			if block == nil || position%stepsInBlock == 0 {
				if block = seen[position/stepsInBlock]; block == nil {
					block = new([stepsInBlock]*wire.Step)
					seen[position/stepsInBlock] = block
				}
			}
			if other := &block[position%stepsInBlock]; *other == nil {
				*other = &steps[i]
			} else if !c.agree(steps[i], **other) && (earliest == 0 || position < earliest) {
				earliest = position
			}
		}
	}
	if earliest == 0 {
		return nil
	}
	return &mismatch{comm: c, position: earliest, variants: c.variantsAt(earliest, c.agree)}
}

// sameHistory need not read the steps of ranks that share them, as decoded frames do.
func (m member) sameHistory(other member) bool {
	a, first := m.steps()
	b, otherFirst := other.steps()
	return first == otherFirst && len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}

// maxVariants keeps the comparison linear when every rank names itself as root.
const maxVariants = 16

func (c *comm) variantsAt(position uint64, agree func(a, b wire.Step) bool) []Variant {
	var variants []Variant
	for _, m := range c.members {
		step, known := m.stepAt(position)
		if !known {
			continue
		}
		i := slices.IndexFunc(variants, func(v Variant) bool { return agree(v.Step, step) })
		if i < 0 && len(variants) < maxVariants {
			i, variants = len(variants), append(variants, Variant{Step: step})
		}
		if i >= 0 {
			if variants[i].Ranks.Add(m.rank); variants[i].Site != step.Site {
				variants[i].Site = wire.Site{}
			}
		}
	}
	slices.SortStableFunc(variants, func(a, b Variant) int { return a.Ranks.Len() - b.Ranks.Len() })
	return variants
}

// agree reports whether two members' calls can be the same collective.
func (c *comm) agree(a, b wire.Step) bool {
	if a.Call != b.Call {
		if like := calls.Named(a.Call).Like; like == "" || like != calls.Named(b.Call).Like {
			return false
		}
	}
	// Across an intercommunicator each side has its own words for the root.
	return c.inter || a.Root == b.Root || a.Root < 0 || b.Root < 0
}

// culprits are all but the commonest variant, or all if none is commonest.
func (m *mismatch) culprits() rankset.Set {
	odd := m.variants
	if n := len(odd); odd[n-1].Ranks.Len() > odd[n-2].Ranks.Len() {
		odd = odd[:n-1]
	}
	var ranks rankset.Set
	for _, v := range odd {
		ranks = ranks.Union(v.Ranks)
	}
	return ranks
}

func (s *snapshot) diagnoseMismatch(m *mismatch) *Diagnosis {
	e := Mismatch{Comm: s.ranks[m.waiters.First()].commName(m.comm.id), Position: m.position, Variants: m.variants}
	c := api.Communicator{Name: e.Comm, Size: m.comm.size, Position: m.position}
	for i, v := range e.Variants {
		e.Variants[i].Site = cmp.Or(v.Site, s.siteAt(m, v.Ranks))
		c.Call, c.Arrived = v.Call, c.Arrived.Union(v.Ranks)
	}
	for _, member := range m.comm.members {
		if member.position > m.position {
			e.Ahead.Add(member.rank)
		} else if member.position < m.position {
			c.Absent.Add(member.rank)
		}
	}
	c.Arrived = c.Arrived.Union(e.Ahead)
	return &Diagnosis{Kind: api.CollectiveMismatch, Culprits: m.culprits(), Held: s.longestStill(m.waiters), Evidence: e, Communicators: []api.Communicator{c}}
}

func (s *snapshot) siteAt(m *mismatch, ranks rankset.Set) (site wire.Site) {
	for r := range s.rangesAmong(ranks) {
		if a := r.activity; ordered(a) && a.Comm == m.comm.id && a.Position == m.position {
			if site != (wire.Site{}) && site != a.Site {
				return wire.Site{}
			}
			site = a.Site
		}
	}
	return site
}
