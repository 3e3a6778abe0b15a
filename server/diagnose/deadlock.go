package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxWaits is how much of a long cycle is given.
const maxWaits = 4

// Wait is one step of a cycle: ranks that wait as Rank does, for the Awaited.
type Wait struct {
	Rank           int32
	Ranks, Awaited rankset.Set
	Blamed         rankset.Set // the culprits among Ranks
	Op             *wire.Op    // nil if it is not known
}

// Omission is what the awaited ranks of a wait have left out.
type Omission struct {
	Kind OmissionKind
	Wait
	// Sender's message went on OtherComm, or has OtherTag.
	Sender, OtherTag int32
	OtherComm        wire.CommID
	// Unstarted is Sender's request, which would have been the other half.
	Unstarted *wire.Op
}

// OmissionKind sorts omissions.
type OmissionKind uint8

// The kinds of omission.
const (
	NoOmission OmissionKind = iota
	NeverSent
	SentOnOtherComm
	SentWithOtherTag
	NoReceive
	SkippedCollective
	NeverStarted
)

// isSpecific reports whether it says more than that the awaited ranks have not done their part.
func (k OmissionKind) isSpecific() bool {
	return k == SentOnOtherComm || k == SentWithOtherTag || k == NeverStarted
}

// omissionPriority says which of a cycle's omissions is likeliest to be the mistake.
var omissionPriority = [...]int{NeverStarted: 4, SentOnOtherComm: 4, SentWithOtherTag: 4, NeverSent: 3, NoReceive: 2, SkippedCollective: 1}

func (h *holdup) deadlock() *Diagnosis {
	vertices, shown := h.cycles()
	culprits := h.ranksAmong(vertices)
	e := Deadlock{Cycles: len(h.ends), MoreWaits: max(len(shown.layers)-maxWaits, 0)}
	var told rankset.Set
	for i, layer := range shown.layers {
		r, next := &h.ranks[layer[0]], shown.layers[(i+1)%len(shown.layers)]
		e.Polling = e.Polling || r.activity.Polling
		if i >= maxWaits {
			continue
		}
		l, ranks := h.linkOnLoop(layer[0], next), rankset.Of(layer...)
		if len(shown.layers) == 1 && l.op != nil && l.op.Peer == wire.Any {
			ranks = ranks.Union(culprits) // each waits for anyone, so all are on the loop
		}
		ranks = h.waitingLike(r, ranks)
		wait := Wait{Rank: layer[0], Ranks: ranks, Awaited: rankset.Of(next...), Blamed: ranks.Intersect(culprits), Op: l.op}
		e.Waits, told = append(e.Waits, wait), told.Union(ranks)
		if o := h.omission(r, l); omissionPriority[o.Kind] > omissionPriority[e.Omission.Kind] {
			e.Omission, e.Omission.Wait = o, wait
		}
	}
	e.Pollers = h.pollers(culprits.Minus(told))
	e.Polling = e.Polling || !e.Pollers.Empty()
	held := h.shortestQuiet(culprits, h.longestStill(h.ranksAmong(h.endVertices())))
	return h.withBehind(&Diagnosis{Kind: api.Deadlock, Culprits: culprits, Held: held, Evidence: e}, told.Union(culprits))
}

// waitingLike returns those of the ranks that wait as r does.
func (h *holdup) waitingLike(r *rank, ranks rankset.Set) (like rankset.Set) {
	sameMessage := func(a, b wire.Op) bool { return a.Kind == b.Kind && a.Comm == b.Comm && a.Tag == b.Tag }
	for other := range h.rangesAmong(ranks) {
		if sameLine(r.activity, other.activity) && (r.awaits == other.awaits || slices.EqualFunc(r.ops(), other.ops(), sameMessage)) {
			like.AddRange(other.first, other.last)
		}
	}
	return like
}

// pollers returns those of the ranks that poll, as far as they do so alike. They
// must be named, as they may only seem to wait.
func (h *holdup) pollers(ranks rankset.Set) rankset.Set {
	var polling rankset.Set
	for r := range h.rangesAmong(ranks) {
		if r.activity.Polling {
			polling.AddRange(r.first, r.last)
		}
	}
	return h.alike(polling)
}

// linkOnLoop returns the link by which a rank waits for the next layer of a loop.
func (h *holdup) linkOnLoop(v vertex, next []vertex) link {
	links := h.linksOf(v)
	for _, l := range links {
		if _, direct := slices.BinarySearch(next, l.to); direct {
			return l
		}
	}
	for _, l := range links {
		if !h.isRank(l.to) && h.parts.of[l.to] == h.parts.of[v] {
			return l
		}
	}
	return links[0]
}

func (h *holdup) omission(r *rank, l link) Omission {
	if l.op == nil {
		return Omission{}
	}
	if owner, op := h.unstarted(r, l); op != nil {
		return Omission{Kind: NeverStarted, Sender: owner, Unstarted: op}
	}
	switch {
	case l.hasStray:
		return Omission{Kind: SentWithOtherTag, Sender: l.to, OtherTag: l.stray}
	case l.op.Kind == wire.Receive && l.state == unanswered:
		if other := h.sentElsewhere(r, l); other != 0 {
			return Omission{Kind: SentOnOtherComm, Sender: l.to, OtherComm: other}
		}
		return Omission{Kind: NeverSent}
	case l.op.Kind == wire.Receive && h.isRank(l.to) && h.ranks[l.to].counted():
		if last := h.traffic(&h.ranks[l.to], l.op.Comm, r.address(l.op.Comm)).LastTag; !tagsPair(last, l.op.Tag) {
			return Omission{Kind: SentWithOtherTag, Sender: l.to, OtherTag: last}
		}
	case l.op.Kind == wire.Send && l.certain:
		return Omission{Kind: NoReceive}
	// A collective on a small communicator is more likely the one skipped than one on the world.
	case l.op.Kind == wire.Collective && l.op.Comm != wire.World && l.op.Position > 0:
		return Omission{Kind: SkippedCollective}
	}
	return Omission{}
}

// unstarted returns a persistent request that would answer a link, had its owner started it.
func (h *holdup) unstarted(r *rank, l link) (owner int32, op *wire.Op) {
	c := h.comm(l.op.Comm)
	if c == nil || l.state == underWay || l.state == ended || l.op.Position > 0 {
		return 0, nil
	}
	answers := func(op wire.Op) bool {
		if !l.isMessage() {
			return op.Comm == c.id && op.Call == l.op.Call
		}
		return op.Comm == c.id && op.Kind == wire.Send+wire.Receive-l.op.Kind && (op.Peer == wire.Any || op.Peer == r.address(c.id)) && tagsPair(op.Tag, l.op.Tag)
	}
	members := c.members
	if h.isRank(l.to) {
		members = []member{{rank: l.to}}
	}
	for _, m := range members {
		if other := &h.ranks[m.rank]; other != r && other.Rank != nil && other.Detail != nil {
			if i := slices.IndexFunc(other.Detail.Unstarted, answers); i >= 0 {
				return m.rank, &other.Detail.Unstarted[i]
			}
		}
	}
	return 0, nil
}

// sentElsewhere returns another communicator on which the peer of an unanswered
// receive has sent a message with its tag, which has not been received.
func (h *holdup) sentElsewhere(r *rank, l link) wire.CommID {
	if !h.isRank(l.to) || l.op.Tag < 0 || !r.counted() || !h.ranks[l.to].counted() {
		return 0
	}
	sender := &h.ranks[l.to]
	for _, out := range sender.Detail.Traffic {
		if out.Comm != l.op.Comm && out.LastTag == l.op.Tag && h.peerOf(sender, out.Comm, out.Peer) == l.from &&
			out.Sent > h.traffic(r, out.Comm, sender.address(out.Comm)).Received && h.traffic(r, out.Comm, wire.Any).Received == 0 {
			return out.Comm
		}
	}
	return 0
}
