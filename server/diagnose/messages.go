package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// indexAbove is the length from which a rank's traffic is worth an index.
const indexAbove = 16

// messageCache has what has been worked out about messages.
type messageCache struct {
	traffic map[*rank]map[channel]wire.Traffic
	// inbound is, by communicator and world rank, how many messages have been
	// sent there. It is nil for a communicator where that is not known.
	inbound map[wire.CommID]map[int32]uint64
}

// channel is one peer of a rank.
type channel struct {
	comm wire.CommID
	peer int32
}

// counted reports whether all of the rank's messages are in its traffic.
func (r *rank) counted() bool {
	return r.freshness == fresh && r.Detail != nil && r.Detail.Full && !r.Detail.TrafficCut && r.node.Source == wire.FromProbe
}

func (s *snapshot) traffic(r *rank, id wire.CommID, peer int32) wire.Traffic {
	none := wire.Traffic{LastTag: wire.None}
	all := r.Detail.Traffic
	if len(all) <= indexAbove {
		for _, t := range all {
			if t.Comm == id && t.Peer == peer {
				return t
			}
		}
		return none
	}
	if s.messages.traffic == nil {
		s.messages.traffic = map[*rank]map[channel]wire.Traffic{}
	}
	index := s.messages.traffic[r]
	if index == nil {
		index = make(map[channel]wire.Traffic, len(all))
		for _, t := range all {
			index[channel{t.Comm, t.Peer}] = t
		}
		s.messages.traffic[r] = index
	}
	if t, found := index[channel{id, peer}]; found {
		return t
	}
	return none
}

// address is the number by which a rank's peers on a communicator know it.
func (r *rank) address(id wire.CommID) int32 {
	if id == wire.World {
		return r.Rank.Rank
	}
	if view := r.view(id); view != nil {
		return view.Rank
	}
	return wire.None
}

// nothingInbound reports whether a rank has received everything that anyone has
// sent it on a communicator. This holds even if it does not know from whom.
func (s *snapshot) nothingInbound(r *rank, id wire.CommID) bool {
	inbound, done := s.messages.inbound[id]
	if !done {
		if s.messages.inbound == nil {
			s.messages.inbound = map[wire.CommID]map[int32]uint64{}
		}
		inbound = s.countInbound(s.comm(id))
		s.messages.inbound[id] = inbound
	}
	if inbound == nil {
		return false
	}
	var received uint64
	for _, t := range r.Detail.Traffic {
		if t.Comm == id {
			received += t.Received
		}
	}
	return inbound[r.Rank.Rank] == received
}

func (s *snapshot) countInbound(c *comm) map[int32]uint64 {
	if c == nil || !c.whole() {
		return nil
	}
	inbound := map[int32]uint64{}
	for _, m := range c.members {
		sender := &s.ranks[m.rank]
		// Counts taken at different moments add up only if all stood still.
		if !sender.counted() || s.certain == nil || !s.certain[m.rank] {
			return nil
		}
		for _, t := range sender.Detail.Traffic {
			if t.Comm == c.id && t.Sent > 0 {
				inbound[s.peerOf(sender, c.id, t.Peer)] += t.Sent
			}
		}
	}
	return inbound
}

// posted reports whether a rank has started, and not finished, an operation of
// the given kind that pairs with a message to or from peer.
func (r *rank) posted(kind wire.Kind, id wire.CommID, peer, tag int32) bool {
	pairs := func(op wire.Op) bool {
		return op.Kind == kind && (op.Comm == id || op.Comm == 0) && (op.Peer == peer || op.Peer < 0) && tagsPair(op.Tag, tag)
	}
	for i := range r.Detail.Threads {
		if slices.ContainsFunc(r.Detail.Threads[i].Ops, pairs) {
			return true
		}
	}
	return slices.ContainsFunc(r.Detail.Pending, pairs)
}

// tagsPair reports whether two tags can be those of one message.
func tagsPair(a, b int32) bool { return a == b || a < 0 || b < 0 }

// linkPeer points a link at the peer of its operation, and returns that peer if
// its messages can be counted against r's.
func (w *waits) linkPeer(l *link, r *rank) *rank {
	peer := w.peerOf(r, l.op.Comm, l.op.Peer)
	if peer == unknownRank {
		if w.elsewhere(w.comm(l.op.Comm)) {
			l.to = w.add(satisfied)
		}
		return nil
	}
	l.to = peer
	other := &w.ranks[peer]
	// A rank that has dropped a communicator has dropped its counts too.
	if !r.counted() || !other.counted() || l.op.Comm != wire.World && other.view(l.op.Comm) == nil {
		return nil
	}
	return other
}

func (w *waits) linkReceive(l *link, r *rank) {
	op := l.op
	if op.Peer == wire.Any {
		l.to = w.anyMember(r, op.Comm)
		if l.certain = l.to != noVertex && r.counted() && w.nothingInbound(r, op.Comm); l.certain {
			l.state = unanswered
		}
		return
	}
	sender := w.linkPeer(l, r)
	if sender == nil {
		return
	}
	out := w.traffic(sender, op.Comm, r.address(op.Comm))
	in := w.traffic(r, op.Comm, op.Peer)
	inFlight := int64(out.Sent - in.Received)
	if inFlight > 0 && w.traffic(r, op.Comm, wire.Any).Received > 0 && w.nothingInbound(r, op.Comm) {
		inFlight = 0
	}
	wanted := r.alongside(op)
	switch {
	case inFlight < 0: // some were sent by a call that the probe does not know
	case inFlight == 0, inFlight < wanted.count() && wanted.shareTag():
		l.state, l.certain = unanswered, true
	case inFlight < wanted.count():
		// Some of them have been sent. The sums of the tags say which, if only one has not.
		lacking := wanted.weight() - (out.SentTags - in.ReceivedTags)
		known := inFlight == wanted.count()-1 && wanted.hasWeight(lacking)
		if known && wire.TagWeight(op.Tag) != lacking {
			l.state = underWay
			return
		}
		l.state, l.certain = unanswered, true
		if !known {
			l.forgetTag()
		}
	case wanted.takes(out.LastTag) || sender.posted(wire.Send, op.Comm, r.address(op.Comm), op.Tag):
		w.linkUnderWay(l)
	}
}

// tags are those of the messages that one wait needs, to or from one peer.
type tags []int32

// alongside returns the tags of an operation and of those like it that the wait needs too.
func (r *rank) alongside(op *wire.Op) tags {
	if len(r.ops()) == 1 || r.activity.Kind == wire.WaitAny {
		return tags{op.Tag}
	}
	var all tags
	for _, other := range r.ops() {
		if other.Kind == op.Kind && other.Comm == op.Comm && other.Peer == op.Peer {
			all = append(all, other.Tag)
		}
	}
	return all
}

func (t tags) count() int64 { return int64(len(t)) }

func (t tags) shareTag() bool { return slices.Min(t) == slices.Max(t) }

func (t tags) takes(tag int32) bool {
	return slices.ContainsFunc(t, func(own int32) bool { return tagsPair(own, tag) })
}

func (t tags) weight() (sum uint32) {
	for _, tag := range t {
		sum += wire.TagWeight(tag)
	}
	return sum
}

func (t tags) hasWeight(weight uint32) bool {
	return slices.ContainsFunc(t, func(tag int32) bool { return wire.TagWeight(tag) == weight })
}

// forgetTag is for a link that stands for one of several messages, we cannot say which.
func (l *link) forgetTag() {
	untagged := *l.op
	untagged.Tag = wire.None
	l.op = &untagged
}

func (w *waits) linkSend(l *link, r *rank) {
	op := l.op
	l.state = unreceived
	receiver := w.linkPeer(l, r)
	if receiver == nil {
		return
	}
	from := r.address(op.Comm)
	out, in := w.traffic(r, op.Comm, op.Peer), w.traffic(receiver, op.Comm, from)
	switch {
	case in.Received >= out.Sent:
		w.linkUnderWay(l)
		l.state = ended
	case receiver.posted(wire.Receive, op.Comm, from, op.Tag):
		w.linkUnderWay(l)
	default:
		l.certain = !receiver.Detail.PendingCut && !receiver.opsCut
		if len(r.ops()) > 1 {
			l.sortSend(r.alongside(op), out.Sent-in.Received, out.SentTags-in.ReceivedTags)
		}
	}
}

// sortSend is for one send among a wait's operations. It may have been received,
// and another be what the counts show as outstanding.
func (l *link) sortSend(sends tags, outstanding uint64, weight uint32) {
	switch {
	case outstanding == 1 && weight == wire.TagWeight(l.op.Tag), outstanding == uint64(len(sends)) && weight == sends.weight():
	case outstanding == 1 && sends.hasWeight(weight):
		l.state, l.certain = ended, false
	default:
		l.forgetTag()
	}
}

// linkUnderWay turns a link to a peer into one for a message that has found its
// match. If the peer is in MPI too, nobody's code is at fault.
func (w *waits) linkUnderWay(l *link) {
	l.state = underWay
	if peer := l.to; !w.strict() && w.ranks[peer].waits && !w.ranks[peer].left {
		transfer := w.transfer()
		l.to = w.add(someOf)
		w.connect(l.to, peer)
		w.connect(l.to, transfer)
	}
}
