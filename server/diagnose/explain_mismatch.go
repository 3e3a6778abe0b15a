package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func (s *scene) explainMismatch(m *mismatch) api.Verdict {
	v := api.Verdict{Kind: api.CollectiveMismatch, Culprits: m.culprits(),
		NextStep: "Every member must make the same collective calls in the same order, with the same root. Compare how the ranks got here."}
	oneCall := !slices.ContainsFunc(m.variants, func(other variant) bool { return other.Call != m.variants[0].Call })
	var clauses []string
	var arrived, ahead rankset.Set
	for i, called := range m.variants {
		arrived = arrived.Union(called.ranks)
		if i >= variantsShown {
			continue
		}
		doing, site := "called "+called.Call, s.siteAt(m, called.ranks)
		if called.Root >= 0 && (oneCall || len(m.variants) > 2) {
			doing += fmt.Sprintf(" with root %d", called.Root)
		}
		who := named(called.ranks)
		if v.Culprits.Has(called.ranks.First()) {
			who = s.placed(called.ranks)
			v.Roles = append(v.Roles, api.Role{Ranks: called.ranks, Nodes: s.nodesOf(called.ranks), Doing: doing, Site: site})
		}
		clauses = append(clauses, who+" "+doing+at(site))
	}
	var absent rankset.Set
	for _, member := range m.comm.members {
		if member.position > m.position {
			ahead.Add(member.rank)
		} else if member.position < m.position {
			absent.Add(member.rank)
		}
	}
	name := s.ranks[m.waiters.First()].commName(m.comm.id)
	v.HeldSeconds = s.longestStill(m.waiters).Seconds()
	v.Summary = fmt.Sprintf("Collective #%d on %s does not match: %s.", m.position, name, strings.Join(clauses, "; "))
	if !ahead.Empty() {
		v.Summary += fmt.Sprintf(" %s %s since run ahead.", capital(named(ahead)), pick(several(ahead), "have", "has"))
	}
	v.Communicators = []api.Communicator{{Name: name, Size: m.comm.size, Call: m.variants[len(m.variants)-1].Call,
		Position: m.position, Arrived: arrived.Union(ahead), Absent: absent}}
	return v
}

// siteAt is where some ranks made the mismatched call, if those that are still in it agree.
func (s *scene) siteAt(m *mismatch, ranks rankset.Set) (site wire.Site) {
	for r := range s.runsAmong(ranks) {
		if a := r.activity; ordered(a) && a.Comm == m.comm.id && a.Position == m.position {
			if site != (wire.Site{}) && site != a.Site {
				return wire.Site{}
			}
			site = a.Site
		}
	}
	return site
}
