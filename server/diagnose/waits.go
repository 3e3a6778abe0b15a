package diagnose

import (
	"cmp"
	"slices"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// noVertex stands for a wait that we know nothing of.
const noVertex vertex = -1

// junction is a vertex that is not a rank. Junctions keep the graph linear: a
// thousand ranks that wait for another thousand need two thousand edges.
type junction uint8

const (
	absentees junction = iota // all who have not yet come to a collective
	someOf                    // any one of some ranks
	anyone                    // we cannot see whom
	matched                   // nobody: the calls match, and yet do not return
	satisfied                 // nobody, and that is as it should be
)

// link is one reason for which a rank waits.
type link struct {
	from, to vertex
	op       *wire.Op
	state    opState
	certain  bool // the operation cannot end unless to moves
	// stray, if hasStray, is the tag of a message that was sent in place of the one to be received.
	hasStray bool
	stray    int32
}

func (l link) isMessage() bool {
	return l.op != nil && (l.op.Kind == wire.Send || l.op.Kind == wire.Receive)
}

// opState is what can be inferred of one of a wait's operations. A probe cannot
// see which of them have already ended.
type opState uint8

const (
	unanswered opState = iota // a message never sent, or a member that has not come
	doubtful
	unreceived // a send, which may have been buffered, or a collective that need not synchronise
	underWay
	ended
)

// purpose is what a graph is built for.
type purpose uint8

const (
	suspecting purpose = iota
	proving
	// tracing is for ranks that are proved to be held. It has them wait for the
	// members who are absent, where a proof could say only that they wait for some member.
	tracing
)

// waits is the graph of a snapshot.
type waits struct {
	*snapshot
	graph
	purpose purpose
	// vague is set once a wait is for some member of a collective.
	vague     bool
	free      []bool
	repeated  []bool // by rank; see repeatWaiter
	junctions []junction
	links     []link // by rising rank
	arrivals  map[wire.CommID]*arrivals
	shared    map[sharedKey]vertex
	// starts are the ranks that have waited long enough to count as held up.
	starts []vertex
}

// sharedKey names a junction that many ranks wait through.
type sharedKey struct {
	junction junction
	comm     wire.CommID
	side     uint8
	phase    wire.Phase
	root     vertex // plus one
}

func newWaits(s *snapshot, purpose purpose) *waits {
	w := &waits{snapshot: s, purpose: purpose, arrivals: map[wire.CommID]*arrivals{}, shared: map[sharedKey]vertex{}}
	// There is room for some junctions too.
	marks := func() []bool { return make([]bool, len(s.ranks), len(s.ranks)*9/8) }
	w.needsAny, w.free, w.repeated = marks(), marks(), marks()
	w.starts = make([]vertex, 0, len(s.ranks))
	w.links = make([]link, 0, len(s.ranks))
	w.from, w.to = make([]vertex, 0, 3*len(s.ranks)), make([]vertex, 0, 3*len(s.ranks))
	for r := range s.ranges() {
		if w.strict() && !s.certain[r.first] || !w.strict() && s.live(r.rank) {
			fill(w.free, r, true)
			continue
		}
		for v := r.first; v <= r.last; v++ {
			switch {
			case r.left:
				w.addLeaver(v, r.rank)
			case v > r.first && len(r.ops()) == 1 && w.repeatWaiter(v):
			case r.waits:
				w.addWaiter(v, &s.ranks[v])
			}
		}
	}
	w.seal()
	return w
}

// live reports whether a rank gives those who wait for it a reason to hope.
func (s *snapshot) live(r *rank) bool {
	if !r.visible {
		// While others advance it is likelier that we have lost contact than that the rank has failed.
		return s.advancing || r.freshness == overdue
	}
	return r.quiet < s.StallAfter
}

func (r *rank) threadsInMPI() (count int) {
	for i := range r.Detail.Threads {
		if r.Detail.Threads[i].Call != "" {
			count++
		}
	}
	return count
}

// strict reports whether only what is certain is admitted, so that what stays held is proved.
func (w *waits) strict() bool { return w.purpose != suspecting }

func (w *waits) isFree(v vertex) bool { return w.free[v] }

func (w *waits) isRank(v vertex) bool { return int(v) < len(w.ranks) }

func (w *waits) is(v vertex, j junction) bool {
	return !w.isRank(v) && w.junctions[int(v)-len(w.ranks)] == j
}

func (w *waits) add(j junction) vertex {
	w.junctions = append(w.junctions, j)
	w.needsAny = append(w.needsAny, j == someOf || j == anyone)
	w.free = append(w.free, j == satisfied)
	return vertex(w.size() - 1)
}

// share returns the junction with the given key, which fill connects when it is new.
func (w *waits) share(key sharedKey, fill func(vertex)) vertex {
	v, made := w.shared[key]
	if !made {
		v = w.add(key.junction)
		w.shared[key] = v
		fill(v)
	}
	return v
}

// addLeaver adds a rank that is done with MPI. Waits end at it, even though in
// MPI_Finalize it waits too, so that wait gets a link but no edge.
func (w *waits) addLeaver(v vertex, r *rank) {
	if !w.strict() && r.waits {
		w.links = append(w.links, link{from: v, to: w.phaseWait(wire.Finalizing)})
		w.starts = append(w.starts, v)
	}
}

func (w *waits) addWaiter(v vertex, r *rank) {
	first := len(w.links)
	w.addLinks(v, r)
	links := w.links[first:]
	w.needsAny[v] = r.activity.Kind == wire.WaitAny
	if w.strict() {
		links = w.keepCertain(v, links)
	} else {
		links = w.keepLikeliest(v, links, r.opsCut)
	}
	w.links = append(w.links[:first], links...)
	if len(links) == 0 {
		w.free[v] = true
		return
	}
	for _, l := range links {
		w.connect(v, l.to)
	}
	w.starts = append(w.starts, v)
}

// repeatWaiter gives a rank the link of the one before it, if that is one wait
// for absentees, which is the same for whoever waits. It reports whether it did.
func (w *waits) repeatWaiter(v vertex) bool {
	n := len(w.links)
	if n == 0 || w.links[n-1].from != v-1 || !w.is(w.links[n-1].to, absentees) {
		return false
	}
	l := w.links[n-1]
	if l.op != nil && l.op.Root >= 0 && w.peerOf(&w.ranks[v], l.op.Comm, l.op.Root) == v-1 {
		return false // a root has needs of its own
	}
	l.from, w.needsAny[v], w.repeated[v] = v, w.needsAny[v-1], true
	w.links, w.starts = append(w.links, l), append(w.starts, v)
	w.connect(v, l.to)
	return true
}

// likeBefore reports whether a vertex is a rank with the link of the one before it.
func (w *waits) likeBefore(v vertex) bool { return w.isRank(v) && w.repeated[v] }

func (w *waits) addLinks(v vertex, r *rank) {
	a, ops := r.activity, r.ops()
	switch {
	case a.Kind == wire.Init:
		w.links = append(w.links, link{from: v, to: w.phaseWait(wire.Initializing), certain: w.traits(a.Call).Needs == calls.NeedsAll})
		return
	case len(ops) == 0 && a.Position > 0 && (a.Kind == wire.Collective || a.Kind == wire.Neighbour):
		ops = []wire.Op{{Call: a.Call, Kind: a.Kind, Comm: a.Comm, Position: a.Position, Root: wire.None, Bytes: -1}}
	}
	for i := range ops {
		l := link{from: v, to: noVertex, op: &ops[i], state: doubtful}
		switch l.op.Kind {
		case wire.Collective, wire.Neighbour:
			w.linkCollective(&l, r)
		case wire.Send:
			w.linkSend(&l, r)
		case wire.Receive:
			w.linkReceive(&l, r)
		case wire.OneSided:
			w.linkOneSided(&l, r)
		case wire.Local:
			l.to, l.state = w.transfer(), underWay
		}
		w.links = append(w.links, l)
	}
}

// keepCertain returns the links through which a wait provably cannot end.
func (w *waits) keepCertain(v vertex, links []link) []link {
	all := !slices.ContainsFunc(links, func(l link) bool { return !l.certain && l.state != ended })
	if w.needsAny[v] && (!all || slices.ContainsFunc(links, func(l link) bool { return l.state == ended })) {
		return nil
	}
	links = slices.DeleteFunc(links, func(l link) bool { return !l.certain })
	if w.needsAny[v] {
		return links
	}
	isSend := func(l link) bool { return l.state == unreceived }
	if slices.ContainsFunc(links, func(l link) bool { return !isSend(l) }) {
		return slices.DeleteFunc(links, isSend)
	}
	// Any one send may have been buffered, but not all, or the wait would be over.
	if !all {
		return nil
	}
	w.needsAny[v] = true
	slices.SortStableFunc(links, func(a, b link) int { return cmp.Compare(b.op.Bytes, a.op.Bytes) }) // the first is told
	return links
}

// keepLikeliest returns the links that most likely hold a wait up.
func (w *waits) keepLikeliest(v vertex, links []link, cut bool) []link {
	someUnanswered, allEnded := false, true
	for i := range links {
		l := &links[i]
		if l.op != nil && l.op.Kind == wire.Send && l.state != ended && l.to != noVertex && w.isRank(l.to) && w.ranks[l.to].left {
			l.state = unanswered // nobody will ever receive it
		}
		someUnanswered, allEnded = someUnanswered || l.state == unanswered, allEnded && l.state == ended
	}
	switch {
	case w.needsAny[v]:
	case someUnanswered:
		links = slices.DeleteFunc(links, func(l link) bool { return l.state != unanswered })
	case len(links) > 1:
		// Any of these may have ended unseen, so there is hope while one has it.
		links = slices.DeleteFunc(links, func(l link) bool { return l.state == ended && !allEnded })
		w.needsAny[v] = true
	}
	if len(links) == 0 || cut && (w.needsAny[v] || !someUnanswered) {
		links = append(links[:0], link{from: v, to: noVertex})
	}
	for i := range links {
		if links[i].to == noVertex {
			links[i].to = w.anyone()
		}
	}
	return links
}

func (w *waits) anyone() vertex {
	return w.share(sharedKey{junction: anyone}, func(v vertex) {
		for i := range w.ranks {
			w.connect(v, vertex(i))
		}
	})
}

// transfer is where the wait for a message that is under way ends.
func (w *waits) transfer() vertex {
	return w.share(sharedKey{junction: matched}, func(vertex) {})
}

// elsewhere reports whether a wait on a communicator is for another launch, which is judged by itself.
func (w *waits) elsewhere(c *comm) bool {
	other := c != nil && c.elsewhere()
	w.waitsElsewhere = w.waitsElsewhere || other
	return other
}

// anyMember is the wait for any one member of a communicator that r can address.
func (w *waits) anyMember(r *rank, id wire.CommID) vertex {
	c := w.comm(id)
	switch {
	case w.elsewhere(c):
		return w.add(satisfied)
	case c == nil || !c.whole():
		return noVertex
	}
	side := c.peerSide(r.view(id))
	return w.share(sharedKey{junction: someOf, comm: id, side: side}, func(v vertex) {
		for _, m := range c.members {
			if c.sideOf(m.view) == side {
				w.connect(v, m.rank)
			}
		}
	})
}

func (w *waits) linkOneSided(l *link, r *rank) {
	// Anyone may be meant to write what it polls for.
	if l.op.Peer >= 0 && !w.traits(l.op.Call).Locks && !r.activity.Polling {
		if peer := w.peerOf(r, l.op.Comm, l.op.Peer); peer != unknownRank && !w.ranks[peer].waits {
			l.to = peer
			return
		}
	}
	l.to = w.anyMember(r, l.op.Comm)
}

// linksOf returns the reasons for which a rank waits.
func (w *waits) linksOf(v vertex) []link {
	first, _ := slices.BinarySearchFunc(w.links, v, func(l link, v vertex) int { return int(l.from - v) })
	last := first
	for last < len(w.links) && w.links[last].from == v {
		last++
	}
	return w.links[first:last]
}
