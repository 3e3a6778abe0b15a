package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Bounds on the evidence, so that a verdict stays small whatever the job's size.
const (
	maxGroups        = 64
	maxCommunicators = 16
	maxEdges         = 48
)

// waiting lists the ranks that sit in a call, by the call's name.
func (s *scene) waiting() map[string]rankset.Set {
	sets := map[string]*rankset.Set{}
	var call string
	var set *rankset.Set
	for r := range s.runs() {
		if !r.sits {
			continue
		}
		if r.activity.Call != call {
			if call = r.activity.Call; sets[call] == nil {
				sets[call] = &rankset.Set{}
			}
			set = sets[call]
		}
		set.AddRange(r.first, r.last)
	}
	waiting := make(map[string]rankset.Set, len(sets))
	for call, set := range sets {
		waiting[call] = *set
	}
	return waiting
}

// commonGroups is how many groups are tried in turn before the index is.
const commonGroups = 12

// groupKey is what the ranks of a group share.
type groupKey struct {
	state    api.RankState
	exit     uint8
	call     string
	comm     wire.CommID
	position uint64
	site     wire.Site
}

func (r *rank) groupKey(state api.RankState) groupKey {
	key := groupKey{state: state}
	switch {
	case state == api.Missing || state == api.Lost:
	case r.state.Gone():
		key.exit = r.Exit
	case r.inCall():
		key.call, key.site = r.activity.Call, r.activity.Site
		// Ranks that are just passing through are all at different positions.
		if ordered(r.activity) && r.activity.For >= sitAfter {
			key.comm, key.position = r.activity.Comm, r.activity.Position
		}
	}
	return key
}

// groups sorts the ranks by what they are doing: culprits first, then the largest.
func (s *scene) groups(states []api.RankState, culprits rankset.Set) []api.Group {
	var groups []api.Group
	var keys []groupKey // by group
	index := map[groupKey]int{}
	var previous groupKey
	n := -1
	for r := range s.runs() {
		key := r.groupKey(states[r.first])
		// Most ranks are like their neighbour or one of a few others, and comparing
		// is far cheaper than hashing.
		if n < 0 || key != previous {
			previous, n = key, slices.Index(keys[:min(len(keys), commonGroups)], key)
		}
		if n < 0 {
			_, known := index[key]
			if !known && len(groups) >= maxGroups && (!culprits.Has(r.first) || len(groups) >= 2*maxGroups) {
				key = groupKey{state: key.state, call: key.call}
			}
			if n, known = index[key]; !known {
				n, index[key] = len(groups), len(groups)
				groups, keys = append(groups, s.newGroup(r.rank, key)), append(keys, key)
			}
		}
		groups[n].Ranks.AddRange(r.first, r.last)
		if r.Rank != nil {
			groups[n].Seconds = max(groups[n].Seconds, r.still.Seconds())
		}
	}
	bystander := func(g api.Group) int {
		if culprits.Has(g.Ranks.First()) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(groups, func(a, b api.Group) int {
		return cmp.Or(bystander(a)-bystander(b), b.Ranks.Len()-a.Ranks.Len())
	})
	return groups
}

func (s *scene) newGroup(r *rank, key groupKey) api.Group {
	g := api.Group{State: key.state, Call: key.call, Position: key.position, Site: key.site, Text: key.call}
	switch {
	case key.state == api.Missing:
		g.Text = "never reported"
	case key.state == api.Lost:
		g.Text = "not heard"
	case r.state.Gone():
		g.Text = exitText(r)
	case key.position > 0:
		g.Comm = r.commName(key.comm)
		g.Text += fmt.Sprintf(" #%d", key.position)
	case key.call != "":
	case r.phase == wire.Unseen:
		g.Text = "no MPI detail"
	case r.phase == wire.BeforeInit:
		g.Text = "MPI not started"
	default:
		g.Text = "outside MPI"
	}
	g.Text += at(key.site)
	return g
}

// nearestFirst returns the links of held ranks, from the culprits outwards.
func (h *holdup) nearestFirst(culprits rankset.Set, limit int) []link {
	type sameness struct {
		to   vertex
		call string
	}
	sources := slices.AppendSeq(make([]vertex, 0, culprits.Len()), culprits.All())
	sources = append(sources, h.endVertices()...)
	seen, distinct := make([]bool, h.size()), map[sameness]bool{}
	var links []link
	visit := func(v vertex) bool {
		if seen[v] || h.parts.of[v] == 0 || len(links) >= limit {
			return false
		}
		seen[v] = true
		if !h.isRank(v) || h.likeBefore(v) && seen[v-1] || h.likeBefore(v+1) && seen[v+1] {
			return true
		}
		for _, l := range h.linksOf(v) {
			key := sameness{l.to, h.ranks[v].activity.Call}
			if h.parts.of[l.to] != 0 && !distinct[key] && len(links) < limit {
				distinct[key] = true
				links = append(links, l)
			}
		}
		return true
	}
	h.in.spread(slices.DeleteFunc(sources, func(v vertex) bool { return !visit(v) }), func(_, v vertex) bool { return visit(v) })
	// Ranks in MPI_Finalize have a link, but no edge that would lead to them.
	if i := slices.IndexFunc(h.waiters, func(v vertex) bool { return h.ranks[v].left && !culprits.Has(v) }); i >= 0 {
		links = append(links, h.linksOf(h.waiters[i])...)
	}
	return links
}

// edges returns the wait-for graph, collapsed by sets of ranks.
func (h *holdup) edges(links []link) []api.Edge {
	edges := make([]api.Edge, len(links))
	byTarget := map[vertex][]int{}
	for i, l := range links {
		r := &h.ranks[l.from]
		edges[i] = api.Edge{To: h.ranksBehind(l.to), Call: r.activity.Call, AnyOf: h.needsAny[l.from] || !h.isRank(l.to) && h.needsAny[l.to]}
		if l.op != nil {
			edges[i].Comm = r.commName(l.op.Comm)
			if (l.op.Kind == wire.Send || l.op.Kind == wire.Receive) && l.op.Tag >= 0 {
				edges[i].Tag = new(l.op.Tag)
			}
		}
		byTarget[l.to] = append(byTarget[l.to], i)
	}
	var call string
	var toTarget []int
	for _, l := range h.links {
		if !h.likeBefore(l.from) {
			call, toTarget = h.ranks[l.from].activity.Call, byTarget[l.to]
		}
		for _, i := range toTarget {
			if e := &edges[i]; e.Call == call {
				e.From.Add(l.from)
				e.InCycle = e.InCycle || h.cause == cycle && h.parts.of[l.from] == h.parts.of[l.to]
			}
		}
	}
	for i := range edges {
		if others := edges[i].To.Minus(edges[i].From); edges[i].AnyOf && !others.Empty() {
			edges[i].To = others
		}
	}
	return slices.DeleteFunc(edges, func(e api.Edge) bool { return e.To.Empty() })
}

// ranksBehind returns the held ranks that a vertex stands for.
func (h *holdup) ranksBehind(v vertex) rankset.Set {
	found := []vertex{v}
	if !h.isRank(v) {
		// Junctions never form a cycle among themselves, so this ends.
		h.out.spread([]vertex{v}, func(_, next vertex) bool {
			if h.parts.of[next] != 0 {
				found = append(found, next)
			}
			return !h.isRank(next)
		})
	}
	return h.ranksAmong(found)
}

// communicators says who has arrived at the collectives nearest the culprits.
func (h *holdup) communicators(links []link) []api.Communicator {
	var all []api.Communicator
	for _, l := range links {
		if l.op == nil || l.op.Position == 0 || h.comm(l.op.Comm) == nil || len(all) == maxCommunicators {
			continue
		}
		c := h.comm(l.op.Comm)
		one := api.Communicator{Name: h.ranks[l.from].commName(c.id), Size: c.size, Call: l.op.Call, Position: l.op.Position}
		for _, m := range c.members {
			if m.position >= l.op.Position {
				one.Arrived.Add(m.rank)
			} else {
				one.Absent.Add(m.rank)
			}
		}
		all = append(all, one)
	}
	return all
}
