package diagnose

import (
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// blameLaggards narrows a verdict in which one rank waits for a message from
// anyone. Waits cannot say whose message is missing, but counts can, where all
// the senders but a few have sent it the same number.
func (h *holdup) blameLaggards(v *api.Verdict) {
	suspects := v.Culprits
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
	laggards, fewest, usual := h.laggards(receiver, op.Comm)
	if laggards.Empty() {
		return
	}
	doing := fmt.Sprintf("%s sent rank %d fewer messages than the others (%d, not %d)",
		pick(several(laggards), "have", "has"), receiver.Rank.Rank, fewest, usual)
	v.Culprits, v.Roles = laggards, []api.Role{h.role(laggards, doing)}
	v.Summary += fmt.Sprintf(" %s %s.", capital(h.placed(laggards)), doing)
	if h.ranks[laggards.First()].left {
		v.Kind = api.MissingRank
	}
}

// laggards returns the minority that has sent a rank fewer messages than all
// the rest, with both counts.
func (s *scene) laggards(receiver *rank, id wire.CommID) (laggards rankset.Set, fewest, usual uint64) {
	c := s.comm(id)
	if c == nil {
		return laggards, 0, 0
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
			return laggards, 0, 0
		}
		senders, counts = append(senders, m.rank), append(counts, s.traffic(sender, id, receiver.address(id)).Sent)
	}
	if len(counts) < 2 {
		return laggards, 0, 0
	}
	fewest, usual = slices.Min(counts), slices.Max(counts)
	for i, count := range counts {
		if count == fewest {
			laggards.Add(senders[i])
		} else if count != usual {
			return rankset.Set{}, 0, 0
		}
	}
	if 2*laggards.Len() > len(senders) {
		return rankset.Set{}, 0, 0
	}
	return laggards, fewest, usual
}
