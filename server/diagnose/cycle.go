package diagnose

import "slices"

// maxCycleStarts bounds the search for a component's shortest cycle.
const maxCycleStarts = 4

// loop is the shortest way round a component. Each layer holds the ranks that
// can take that place in it, and waits for the next; the last waits for the first.
type loop struct {
	layers [][]vertex
	// throughJunction is set if it starts at a collective or a wildcard, so that
	// the sizes of its layers mean something.
	throughJunction bool
}

// cycleFinder keeps its marks between components, which never overlap.
type cycleFinder struct {
	*holdup
	distance []int32 // from the start, counted from 1
	onLoop   []bool
}

// cycles returns the ranks to look at first in all the cycles, and the loop that
// has the lowest rank.
//
// Ranks that wait behind a cycle are often in its component too, as a barrier
// waits for them in turn. The shortest loop leaves them out. Where few ranks face
// many on it, the few are the odd ones.
func (h *holdup) cycles() (culprits []vertex, shown loop) {
	f := cycleFinder{holdup: h, distance: make([]int32, h.size()), onLoop: make([]bool, h.size())}
	for _, id := range h.ends {
		l := f.shortest(id)
		if shown.layers == nil || len(l.layers) > 0 && l.layers[0][0] < shown.layers[0][0] {
			shown = l
		}
		if !l.throughJunction {
			culprits = append(culprits, h.parts.get(id)...)
			continue
		}
		fewest := len(slices.MinFunc(l.layers, func(a, b []vertex) int { return len(a) - len(b) }))
		for _, layer := range l.layers {
			if len(layer) == fewest {
				culprits = append(culprits, layer...)
			}
		}
	}
	return culprits, shown
}

func (f *cycleFinder) shortest(id int32) loop {
	members := f.parts.get(id)
	var best loop
	tried := 0
	for _, v := range members {
		if f.isRank(v) || !slices.ContainsFunc(f.in.of(v), func(u vertex) bool { return f.isRank(u) && f.parts.of[u] == id }) {
			continue
		}
		if layers := f.layersFrom(v, id); layers != nil && (best.layers == nil || len(layers) < len(best.layers)) {
			best = loop{layers: layers, throughJunction: true}
		}
		if tried++; tried == maxCycleStarts || len(best.layers) == 2 {
			break
		}
	}
	if best.layers == nil {
		best.layers = f.layersFrom(slices.Min(members), id)
	}
	return best
}

// layersFrom returns the ranks on the shortest cycles through start, or nil.
func (f *cycleFinder) layersFrom(start vertex, id int32) [][]vertex {
	for _, v := range f.parts.get(id) {
		f.distance[v], f.onLoop[v] = 0, false
	}
	last := f.measure(start, id)
	if len(last) == 0 {
		return nil
	}
	byDistance := make([][]vertex, f.distance[last[0]]+1)
	keep := func(v vertex) {
		f.onLoop[v] = true
		if f.isRank(v) {
			byDistance[f.distance[v]] = append(byDistance[f.distance[v]], v)
		}
	}
	for _, v := range last {
		keep(v)
	}
	f.in.spread(last, func(later, v vertex) bool {
		if f.parts.of[v] != id || f.onLoop[v] || f.distance[v] == 0 || f.distance[v] != f.distance[later]-1 {
			return false
		}
		keep(v)
		return true
	})
	layers := slices.DeleteFunc(byDistance, func(layer []vertex) bool { return len(layer) == 0 })
	for _, layer := range layers {
		slices.Sort(layer)
	}
	return layers
}

// measure sets the distances from start, and returns the nearest vertices that
// lead back to it.
func (f *cycleFinder) measure(start vertex, id int32) (last []vertex) {
	f.distance[start] = 1
	f.out.spread([]vertex{start}, func(from, v vertex) bool {
		if v == start && (len(last) == 0 || f.distance[last[0]] == f.distance[from]) && !f.onLoop[from] {
			f.onLoop[from] = true
			last = append(last, from)
		}
		// A rank that would take a message from anyone does not wait for itself.
		itself := from == start && f.is(start, someOf) && slices.Contains(f.out.of(v), start)
		if f.parts.of[v] != id || f.distance[v] != 0 || itself {
			return false
		}
		f.distance[v] = f.distance[from] + 1
		return true
	})
	return last
}
