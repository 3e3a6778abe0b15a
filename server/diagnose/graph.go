package diagnose

import "slices"

// vertex is a rank, numbered as the rank, or something that ranks wait through.
type vertex = int32

// graph says who waits for whom. A vertex needs all that it points to, or any
// one of them. One that points nowhere is released only if it starts out free.
type graph struct {
	needsAny []bool
	from, to []vertex
	out, in  adjacency
}

// adjacency holds each vertex's neighbours in one slice.
type adjacency struct {
	start      []int32
	neighbours []vertex
}

func (a adjacency) of(v vertex) []vertex { return a.neighbours[a.start[v]:a.start[v+1]] }

func newAdjacency(vertices int, from, to []vertex) adjacency {
	a := adjacency{start: make([]int32, vertices+2), neighbours: make([]vertex, len(from))}
	for _, v := range from {
		a.start[v+2]++
	}
	for v := 2; v < len(a.start); v++ {
		a.start[v] += a.start[v-1]
	}
	for i, v := range from {
		a.neighbours[a.start[v+1]] = to[i]
		a.start[v+1]++
	}
	return a
}

func (g *graph) size() int { return len(g.needsAny) }

func (g *graph) connect(from, to vertex) {
	g.from, g.to = append(g.from, from), append(g.to, to)
}

// seal ends the adding of vertices and edges.
func (g *graph) seal() {
	g.out, g.in = newAdjacency(g.size(), g.from, g.to), newAdjacency(g.size(), g.to, g.from)
}

// held releases the free vertices, then all that they let run, and reports
// which remain. With anyWillDo, every vertex needs only one of its targets.
func (g *graph) held(free func(vertex) bool, anyWillDo bool) []bool {
	held, lacks := make([]bool, g.size()), make([]int32, g.size())
	var released []vertex
	for v := range vertex(g.size()) {
		lacks[v] = int32(len(g.out.of(v)))
		if anyWillDo || g.needsAny[v] {
			lacks[v] = 1
		}
		if held[v] = !free(v); !held[v] {
			released = append(released, v)
		}
	}
	for i := 0; i < len(released); i++ {
		for _, waiter := range g.in.of(released[i]) {
			if lacks[waiter]--; lacks[waiter] == 0 && held[waiter] {
				held[waiter] = false
				released = append(released, waiter)
			}
		}
	}
	return held
}

// components are the strongly connected components of part of a graph.
type components struct {
	of      []int32 // by vertex; 0 for one that is outside the part
	members []vertex
	ends    []int32 // component c is members[ends[c-1]:ends[c]]
}

func (c components) count() int32          { return int32(len(c.ends) - 1) }
func (c components) get(id int32) []vertex { return c.members[c.ends[id-1]:c.ends[id]] }

// components finds those among the held vertices that the roots lead to. It is
// Tarjan's algorithm with a stack of its own, as a chain may be as long as the job.
func (g *graph) components(roots []vertex, held []bool) components {
	type visit struct{ v, next int32 }
	c := components{of: make([]int32, g.size()), members: make([]vertex, 0, g.size()), ends: []int32{0}}
	order, low := make([]int32, g.size()), make([]int32, g.size())
	var path []visit
	open := make([]vertex, 0, len(roots))
	var seen int32
	enter := func(v vertex) {
		seen++
		order[v], low[v] = seen, seen
		path, open = append(path, visit{v: v}), append(open, v)
	}
	for _, root := range roots {
		if order[root] == 0 {
			enter(root)
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			v := top.v
			if targets := g.out.of(v); int(top.next) < len(targets) {
				w := targets[top.next]
				top.next++
				if held[w] && order[w] == 0 {
					enter(w)
				} else if held[w] && c.of[w] == 0 {
					low[v] = min(low[v], order[w])
				}
				continue
			}
			if path = path[:len(path)-1]; len(path) > 0 {
				parent := path[len(path)-1].v
				low[parent] = min(low[parent], low[v])
			}
			if low[v] == order[v] {
				open = c.close(open, v)
			}
		}
	}
	return c
}

// close makes a component of the open vertices from v on, and returns the rest.
func (c *components) close(open []vertex, v vertex) []vertex {
	id := int32(len(c.ends))
	for c.of[v] == 0 {
		last := open[len(open)-1]
		open = open[:len(open)-1]
		c.of[last] = id
		c.members = append(c.members, last)
	}
	c.ends = append(c.ends, int32(len(c.members)))
	return open
}

// spread walks a breadth first from the sources. It calls enter for each edge
// that it meets, and goes on from its far end if enter returns true.
func (a adjacency) spread(sources []vertex, enter func(from, to vertex) bool) {
	queue := slices.Clone(sources)
	for i := 0; i < len(queue); i++ {
		neighbours := a.of(queue[i])
		queue = slices.Grow(queue, len(neighbours))
		for _, next := range neighbours {
			if enter(queue[i], next) {
				queue = append(queue, next)
			}
		}
	}
}
