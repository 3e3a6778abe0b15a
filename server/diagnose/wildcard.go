package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Laggards are the few that have sent a rank fewer messages than all the rest have.
type Laggards struct {
	Ranks       rankset.Set
	Receiver    int32
	Sent, Usual uint64
}

// blameLaggards narrows a diagnosis in which one rank waits for a message from
// anyone. Waits cannot say whose message is missing, but counts can, where all
// the senders but a few have sent it the same number.
func (h *holdup) blameLaggards(d *Diagnosis) {
	suspects := d.Culprits
	if h.cause == finished {
		suspects = h.nextTo(h.endVertices())
	}
	var receiver *rank
	var op *wire.Op
	for _, l := range h.links {
		if l.op != nil && l.op.Kind == wire.Receive && l.op.Peer == wire.Any && suspects.Has(l.from) {
			if receiver != nil && receiver != &h.ranks[l.from] {
				return
			}
			receiver, op = &h.ranks[l.from], l.op
		}
	}
	if receiver == nil {
		return
	}
	if d.Laggards = h.laggards(receiver, op.Comm); d.Laggards == nil {
		return
	}
	if d.Culprits = d.Laggards.Ranks; h.ranks[d.Culprits.First()].left {
		d.Kind = api.MissingRank
	}
}

func (s *snapshot) laggards(receiver *rank, id wire.CommID) *Laggards {
	c := s.comm(id)
	if c == nil {
		return nil
	}
	var senders []int32
	var counts []uint64
	side := c.peerSide(receiver.view(id))
	for _, m := range c.members {
		sender := &s.ranks[m.rank]
		if sender == receiver || c.sideOf(m.view) != side {
			continue
		}
		if !sender.counted() {
			return nil
		}
		senders, counts = append(senders, m.rank), append(counts, s.traffic(sender, id, receiver.address(id)).Sent)
	}
	if len(counts) < 2 {
		return nil
	}
	l := &Laggards{Receiver: receiver.Rank.Rank, Sent: slices.Min(counts), Usual: slices.Max(counts)}
	for i, count := range counts {
		if count == l.Sent {
			l.Ranks.Add(senders[i])
		} else if count != l.Usual {
			return nil
		}
	}
	if 2*l.Ranks.Len() > len(senders) {
		return nil
	}
	return l
}
