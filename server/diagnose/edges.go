package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Bounds on the evidence, so that a verdict stays small whatever the job's size.
const (
	maxCommunicators = 16
	maxEdges         = 48
)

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
		// A rank in another call is marked as needing any only where it is unknown which operation is left.
		anyRequest := r.activity.Kind == wire.WaitAny && len(h.out.of(l.from)) > 1
		edges[i] = api.Edge{To: h.ranksBehind(l.to), Call: r.activity.Call, AnyOf: anyRequest || !h.isRank(l.to) && h.needsAny[l.to]}
		if l.op != nil {
			edges[i].Comm = r.commName(l.op.Comm)
			if l.isMessage() && l.op.Tag >= 0 {
				edges[i].Tag = new(l.op.Tag)
			}
		}
		byTarget[l.to] = append(byTarget[l.to], i)
	}
	var call string
	inCycle := make([]rankset.Set, len(edges)) // those of each edge's From that are
	var toTarget []int
	for _, l := range h.links {
		if !h.likeBefore(l.from) {
			call, toTarget = h.ranks[l.from].activity.Call, byTarget[l.to]
		}
		for _, i := range toTarget {
			if e := &edges[i]; e.Call == call {
				e.From.Add(l.from)
				if h.cause == cycle && h.parts.of[l.from] == h.parts.of[l.to] {
					inCycle[i].Add(l.from)
				}
			}
		}
	}
	for i := range edges {
		if others := edges[i].To.Minus(edges[i].From); edges[i].AnyOf && !others.Empty() {
			edges[i].To = others
		}
		// Ranks that only wait for a cycle get an edge of their own.
		if behind := edges[i]; !inCycle[i].Empty() {
			behind.From = behind.From.Minus(inCycle[i])
			edges[i].From, edges[i].InCycle = inCycle[i], true
			edges = append(edges, behind)
		}
	}
	return slices.DeleteFunc(edges, func(e api.Edge) bool { return e.From.Empty() || e.To.Empty() })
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
