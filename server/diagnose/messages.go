package diagnose

import (
	"iter"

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
	posts   map[*rank]map[post]bool
	// wanted is what waiter needs. single serves for a wait that needs one message.
	waiter *rank
	wanted map[direction]*tags
	single tags
}

// post is an operation that has been started. Its tag is None for "of whichever tag".
type post struct {
	direction
	tag int32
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
func (s *snapshot) posted(r *rank, kind wire.Kind, id wire.CommID, peer, tag int32) bool {
	if len(r.Detail.Pending) <= indexAbove {
		for op := range r.started() {
			if op.Kind == kind && (op.Comm == id || op.Comm == 0) && (op.Peer == peer || op.Peer < 0) && tagsPair(op.Tag, tag) {
				return true
			}
		}
		return false
	}
	index := s.postsOf(r)
	if tag < 0 {
		tag = wire.None
	}
	for _, c := range []channel{{id, peer}, {id, wire.Any}, {0, peer}, {0, wire.Any}} {
		if index[post{direction{kind, c}, tag}] || index[post{direction{kind, c}, wire.Any}] {
			return true
		}
	}
	return false
}

func (s *snapshot) postsOf(r *rank) map[post]bool {
	if s.messages.posts == nil {
		s.messages.posts = map[*rank]map[post]bool{}
	}
	if s.messages.posts[r] == nil {
		index := map[post]bool{}
		for op := range r.started() {
			d := direction{op.Kind, channel{op.Comm, max(op.Peer, wire.Any)}}
			index[post{d, max(op.Tag, wire.Any)}], index[post{d, wire.None}] = true, true
		}
		s.messages.posts[r] = index
	}
	return s.messages.posts[r]
}

// started yields what the rank's threads wait for, and its requests. Some are both.
func (r *rank) started() iter.Seq[*wire.Op] {
	return func(yield func(*wire.Op) bool) {
		for i := range len(r.Detail.Threads) + 1 {
			ops := r.Detail.Pending
			if i < len(r.Detail.Threads) {
				ops = r.Detail.Threads[i].Ops
			}
			for j := range ops {
				if !yield(&ops[j]) {
					return
				}
			}
		}
	}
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
	wanted := w.alongside(r, op)
	switch {
	case inFlight < 0: // some were sent by a call that the probe does not know
		return
	case inFlight == 0, inFlight < wanted.count() && wanted.sameTag:
		l.state, l.certain = unanswered, true
		return
	case wanted.shortfall == nil:
		wanted.shortfall = w.shortfall(r, op, wanted, inFlight, out.SentTags-in.ReceivedTags, out.LastTag)
	}
	switch short := wanted.shortfall; {
	case short.certain && (short.lacks == nil || short.lacks(op.Tag)):
		l.state, l.certain = unanswered, true
		l.stray, l.hasStray = short.stray, short.stray >= 0 && !w.posted(r, wire.Receive, op.Comm, op.Peer, short.stray)
		if short.lacks == nil {
			l.forgetTag()
		}
	case short.certain && inFlight < wanted.count():
		l.state = underWay
	case short.certain || wanted.takes(out.LastTag) || w.posted(sender, wire.Send, op.Comm, r.address(op.Comm), op.Tag):
		w.linkUnderWay(l)
	}
}

// shortfall compares the receives that a wait needs from one peer with the messages in flight from it.
func (s *snapshot) shortfall(r *rank, op *wire.Op, wanted *tags, inFlight int64, weight uint32, last int32) *shortfall {
	switch {
	case inFlight < wanted.count():
		return wanted.tooFew(inFlight, weight)
	case !r.Detail.ExactTags || wanted.wildcard || s.traffic(r, op.Comm, wire.Any).Received > 0, inFlight == wanted.count() && weight == wanted.weight:
		return &shortfall{}
	case inFlight == wanted.count():
		return wanted.otherTags(weight, last)
	}
	var others tags
	for _, pending := range r.Detail.Pending {
		if pending.Kind == wire.Receive && pending.Comm == op.Comm && pending.Peer == op.Peer && !wanted.has(pending.Tag) {
			others.add(pending.Tag)
		}
	}
	return wanted.surplus(inFlight, weight, last, &others)
}

// forgetTag is for a link that stands for one of several messages, we cannot say which.
func (l *link) forgetTag() {
	untagged := *l.op
	untagged.Tag, untagged.Site = wire.None, wire.Site{}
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
	case w.posted(receiver, wire.Receive, op.Comm, from, op.Tag):
		w.linkUnderWay(l)
	default:
		l.certain = !receiver.Detail.PendingCut && !receiver.opsCut
		if len(r.ops()) > 1 {
			l.sortSend(w.alongside(r, op), out.Sent-in.Received, out.SentTags-in.ReceivedTags)
		}
	}
}

// sortSend is for one send among a wait's operations. It may have been received,
// and another be what the counts show as outstanding.
func (l *link) sortSend(sends *tags, outstanding uint64, weight uint32) {
	switch {
	case outstanding == 1 && weight == wire.TagWeight(l.op.Tag), outstanding == uint64(sends.count()) && weight == sends.weight:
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
