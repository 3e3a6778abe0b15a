package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// How much of a long story is told.
const (
	maxRoles      = 8
	rolesShown    = 2
	stepsShown    = 4
	variantsShown = 4
)

const suspectThePlatform = "Suspect the MPI library, the network or the file system, not the order of calls. `rankwatch stacks` shows where inside the call each rank is."

// explain turns a holdup into a verdict, all but its health.
func (h *holdup) explain() api.Verdict {
	var v api.Verdict
	switch h.cause {
	case cycle:
		v = h.explainCycle()
	case matchingCalls:
		v = h.explainMatching(h.nextTo(h.endVertices()))
	case lonelyWait, unseenWaits, noCause:
		v = h.explainUnseen()
	default:
		v = h.explainAbsence()
	}
	if h.cause == cycle || h.cause == finished {
		h.blameLaggards(&v)
	}
	links := h.nearestFirst(v.Culprits, maxEdges)
	v.Communicators, v.Edges = h.communicators(links), h.edges(links)
	return v
}

// shortestQuiet is how long all of the ranks that we see have been quiet.
func (s *scene) shortestQuiet(ranks rankset.Set, atMost time.Duration) time.Duration {
	for i := range ranks.All() {
		switch r := &s.ranks[i]; {
		case r.hearing == lost:
			atMost = min(atMost, max(s.now.Sub(r.node.SampledAt), s.StallAfter))
		case r.visible:
			atMost = min(atMost, r.quiet)
		}
	}
	return atMost
}

func (s *scene) longestStill(ranks rankset.Set) (longest time.Duration) {
	for r := range s.runsAmong(ranks) {
		longest = max(longest, r.still)
	}
	return longest
}

func (s *scene) shortestStill(ranks rankset.Set) time.Duration {
	shortest := s.ranks[ranks.First()].still
	for r := range s.runsAmong(ranks) {
		shortest = min(shortest, r.still)
	}
	return shortest
}

func sameCall(a, b *wire.Activity) bool {
	return a.Call == b.Call && (!ordered(a) || a.Comm == b.Comm && a.Position == b.Position)
}

// sameLine reports whether the words for one call are true of the other.
func sameLine(a, b *wire.Activity) bool { return a == b || sameCall(a, b) && a.Site == b.Site }

// alike returns the most ranks of a set that are in one call, as far as a vote finds them.
func (s *scene) alike(ranks rankset.Set) rankset.Set { return s.mostAlike(ranks, sameCall) }

func (s *scene) mostAlike(ranks rankset.Set, same func(a, b *wire.Activity) bool) rankset.Set {
	var leader *wire.Activity
	lead := 0
	for r := range s.runsAmong(ranks) {
		if lead > 0 && same(r.activity, leader) {
			lead += r.size()
		} else if lead -= r.size(); lead < 0 {
			leader, lead = r.activity, -lead
		}
	}
	var alike rankset.Set
	for r := range s.runsAmong(ranks) {
		if same(r.activity, leader) {
			alike.AddRange(r.first, r.last)
		}
	}
	return alike
}

// behind is the sentence about the held ranks that the story has left out.
func (h *holdup) behind(told rankset.Set) string {
	rest := rankset.Of(h.waiters...).Minus(told)
	if rest.Empty() {
		return ""
	}
	text := fmt.Sprintf(" %s %s held up as a result", capital(named(rest)), pick(several(rest), "are", "is"))
	if h.alike(rest).Equal(rest) {
		text += ", in " + h.ranks[rest.First()].activity.Call
	}
	return text + "."
}

// roles groups culprits by what they are doing, the most common first.
func (s *scene) roles(culprits rankset.Set) ([]api.Role, []predicate) {
	type sameness struct {
		hearing hearing
		state   wire.ProcState
		phase   wire.Phase
		exit    uint8
		call    string
		syscall string
		site    wire.Site
		opsCut  bool
	}
	var roles []api.Role
	var predicates []predicate
	index := map[sameness]int{}
	for i := range culprits.All() {
		r := &s.ranks[i]
		key := sameness{hearing: r.hearing}
		if r.hearing == fresh {
			key = sameness{fresh, r.state, r.phase, r.Exit, r.activity.Call, s.posture(r), wire.Site{}, r.opsCut}
		}
		if r.left && r.inCall() && !r.state.Gone() {
			key.site = r.activity.Site
		}
		if key.state == wire.ProcSleeping {
			key.state = wire.ProcRunning // a sample catches a working rank in either
		}
		n, known := index[key]
		if !known {
			if len(roles) == maxRoles {
				continue
			}
			n, index[key] = len(roles), len(roles)
			roles, predicates = append(roles, api.Role{}), append(predicates, s.doing(r))
			if r.hearing == fresh {
				roles[n].Site = r.activity.Site
			}
		}
		roles[n].Ranks.Add(i)
	}
	for n := range roles {
		roles[n].Nodes, roles[n].Doing = s.nodesOf(roles[n].Ranks), predicates[n].of(roles[n].Ranks)
	}
	return roles, predicates
}

// tell is "rank 2 (n3) is stopped, and rank 5 (n4) is computing".
func (s *scene) tell(roles []api.Role, culprits rankset.Set) string {
	var clauses []string
	for _, role := range roles[:min(len(roles), rolesShown)] {
		clauses = append(clauses, s.placed(role.Ranks)+" "+role.Doing)
		culprits = culprits.Minus(role.Ranks)
	}
	if !culprits.Empty() {
		clauses = append(clauses, named(culprits)+pick(several(culprits), " hold", " holds")+" the job up too")
	}
	return strings.Join(clauses, ", and ")
}

func (s *scene) role(ranks rankset.Set, doing string) api.Role {
	return api.Role{Ranks: ranks, Nodes: s.nodesOf(ranks), Doing: doing, Site: s.ranks[ranks.First()].activity.Site}
}

// explainAbsence is for waits that end at ranks which are not doing their part.
func (h *holdup) explainAbsence() api.Verdict {
	ends := h.endVertices()
	v := api.Verdict{Kind: api.MissingRank, Culprits: h.ranksAmong(ends)}
	var predicates []predicate
	v.Roles, predicates = h.roles(v.Culprits)
	v.NextStep = predicates[0].next

	waiters := h.nextTo(ends)
	// MPI_Finalize waits for everyone, so any other wait says more.
	if working := waiters.Minus(h.where(hasLeft)); !working.Empty() {
		waiters = working
	}
	inCall := h.alike(waiters)
	waiters = h.mostAlike(inCall, sameLine)
	first, waited := &h.ranks[waiters.First()], h.shortestStill(waiters)
	v.HeldSeconds = h.shortestQuiet(v.Culprits, h.longestStill(rankset.Of(h.waiters...))).Seconds()
	v.Summary = fmt.Sprintf("%s; %s %s %s %s for %s in %s%s.%s", capital(h.tell(v.Roles, v.Culprits)), named(waiters),
		pick(several(waiters), "have", "has"), pick(first.activity.Polling, "polled", "waited"), units.Span(waited),
		pick(several(v.Culprits), "them", "it"), first.callText(), h.messageNote(waiters, v.Culprits), h.behind(waiters.Union(v.Culprits)))

	culprit := &h.ranks[v.Culprits.First()]
	inTheSameCall := culprit.visible && !culprit.state.Gone() && culprit.activity.Call == first.activity.Call
	switch {
	case first.activity.Kind == wire.Init:
		v.Kind = api.StuckInInit
	case first.activity.Kind == wire.Finalize && inTheSameCall:
		v.Kind = api.StuckInFinalize
	case inTheSameCall && ordered(first.activity) && h.allInside(first):
		v.Kind = api.StuckInCollective
	case h.cause == departed && ordered(first.activity) && inCall.Len() < v.Culprits.Len():
		v.NextStep = fmt.Sprintf("Most ranks never made this call, so check first whether %s should have.", named(inCall))
	}
	return v
}

// messageNote is ", on a message with tag 5", if that is what one rank waits for.
func (h *holdup) messageNote(waiters, culprits rankset.Set) string {
	r := &h.ranks[waiters.First()]
	for _, l := range h.linksOf(waiters.First()) {
		if l.op == nil || l.op.Kind != wire.Send && l.op.Kind != wire.Receive || h.isRank(l.to) && !culprits.Has(l.to) {
			continue
		}
		if tag := r.tagText(l.op); tag != "" && !several(waiters) {
			return ", to " + pick(l.op.Kind == wire.Send, "send", "receive") + " a message" + tag
		}
	}
	return ""
}

// allInside reports whether every member is in the collective that r is in.
func (s *scene) allInside(r *rank) bool {
	c := s.comm(r.activity.Comm)
	return c != nil && !slices.ContainsFunc(c.members, func(m member) bool {
		other := &s.ranks[m.rank]
		return !other.visible || !ordered(other.activity) || other.activity.Comm != c.id || other.activity.Position != r.activity.Position
	})
}
