package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// oddity is some ranks that differ from the rest of those in matching calls.
type oddity struct {
	ranks  rankset.Set
	how    func(plural bool) string
	source wire.Source // if not the launch's own
}

// findOddity looks for what stands out among ranks that are inside matching calls.
func (s *scene) findOddity(inside rankset.Set) oddity {
	if odd := s.oddSleepers(inside); !odd.ranks.Empty() {
		return odd
	}
	for _, d := range s.Differences {
		gone := d.Ranks.Minus(s.where(func(r *rank) bool { return r.sits && r.activity.Call == d.Call }))
		if gone.Empty() && d.Ranks.Minus(inside).Empty() {
			return oddity{ranks: d.Ranks, source: wire.FromStacks, how: func(plural bool) string {
				return fmt.Sprintf("%s in %s inside it", pick(plural, "stay", "stays"), d.Where)
			}}
		}
	}
	if f, found := s.oddNodes(); found && 2*len(f.Nodes) < len(s.Nodes) {
		if ranks := inside.Minus(inside.Minus(f.Ranks)); !ranks.Empty() {
			return oddity{ranks: ranks, how: func(plural bool) string {
				return pick(plural, "run", "runs") + " with another MPI library or settings than the rest"
			}}
		}
	}
	return oddity{}
}

// busy is the posture of a rank that spins, as ranks in MPI mostly do.
const busy = ""

// posture is how a rank spends its time in a call: busy, or the system call in
// which it sleeps.
func (s *scene) posture(r *rank) string {
	switch {
	case r.sinceCPU() < s.StallAfter/2 || r.state == wire.ProcRunning && r.thread == nil:
		return busy
	case r.thread == nil || r.thread.Syscall == "" && r.thread.State != wire.ProcRunning:
		return "asleep"
	}
	return r.thread.Syscall
}

// oddSleepers returns the ranks whose posture is not the usual one for their call.
func (s *scene) oddSleepers(inside rankset.Set) oddity {
	// Points for being the usual posture: two a rank, and one to break a tie.
	points := map[string]int{}
	startsOrEnds := false
	for i := range inside.All() {
		r := &s.ranks[i]
		posture := s.posture(r)
		points[posture] += 2
		startsOrEnds = r.activity.Kind == wire.Init || r.activity.Kind == wire.Finalize
		if posture != busy && r.thread != nil && (r.thread.Target == "socket" || posture == "futex") {
			points[posture] |= 1
		}
	}
	usual := busy
	// In MPI_Init and MPI_Finalize, healthy ranks may sleep until the launcher answers.
	if startsOrEnds || points[busy] == 0 {
		for _, posture := range slices.Sorted(maps.Keys(points)) {
			if points[posture] > points[usual] {
				usual = posture
			}
		}
		if points[usual] < inside.Len() || points[usual] == inside.Len() && usual != busy {
			return oddity{}
		}
	}
	var odd oddity
	for i := range inside.All() {
		if s.posture(&s.ranks[i]) != usual {
			odd.ranks.Add(i)
		}
	}
	odd.how = func(plural bool) string {
		first := &s.ranks[odd.ranks.First()]
		if s.posture(first) == busy {
			return pick(plural, "spin", "spins") + " inside it while the others sleep"
		}
		return pick(plural, "are ", "is ") + asleep(first) + " inside it"
	}
	return odd
}

// oddNodes returns the nodes whose MPI library or settings are not the commonest.
func (s *scene) oddNodes() (api.Finding, bool) {
	alike := func(a, b *Node) bool { return a.Library == b.Library && maps.Equal(a.Settings, b.Settings) }
	// A node knows its library only once its ranks have loaded it.
	var usual *Node
	lead := 0
	for i := range s.Nodes {
		switch node := &s.Nodes[i]; {
		case node.Library == "":
		case lead == 0:
			usual, lead = node, 1
		case alike(node, usual):
			lead++
		default:
			lead--
		}
	}
	f := api.Finding{Kind: api.OddNode}
	odd := map[*Node]bool{}
	for i := range s.Nodes {
		if node := &s.Nodes[i]; node.Library != "" && !alike(node, usual) {
			if len(odd) == 0 {
				f.Text = difference(node, usual)
			}
			odd[node] = true
			f.Nodes = append(f.Nodes, node.Name)
		}
	}
	if len(odd) == 0 {
		return f, false
	}
	f.Ranks = s.where(func(r *rank) bool { return odd[r.node] })
	return f, true
}

// difference says in what one node differs from another.
func difference(odd, usual *Node) string {
	if odd.Library != usual.Library {
		return fmt.Sprintf("%s runs %s, but %s runs %s.", odd.Name, odd.Library, usual.Name, usual.Library)
	}
	setting := func(node *Node, name string) string {
		if value, set := node.Settings[name]; set {
			return name + "=" + value
		}
		return "no " + name
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(odd.Settings)), maps.Keys(usual.Settings))
	slices.Sort(names)
	for _, name := range names {
		if has, should := setting(odd, name), setting(usual, name); has != should {
			return fmt.Sprintf("%s has %s, but %s has %s.", odd.Name, has, usual.Name, should)
		}
	}
	return ""
}
