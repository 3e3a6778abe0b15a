package diagnose

import (
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// firstToLeaveTorch returns the ranks of which others' calls have failed, or none. Gloo tells those
// that a rank has gone well before its process ends, so times cannot put the two in order.
func (s *snapshot) firstToLeaveTorch(a *aftermath) (rankset.Set, manner) {
	own := a.between(deliberate, fault)
	// A launcher may end one that has left before it can exit.
	leaving := s.where(func(r *rank) bool { return r.death().Left }).Minus(a[consequence])
	if a[consequence].Empty() || !own.Empty() || !a[killed].Minus(leaving).Empty() {
		return own.Intersect(s.endedNear(a[consequence])), deliberate
	}
	if left := s.behind(a[consequence], a[done].Union(leaving)); !left.Empty() {
		return left, quit
	}
	return rankset.Set{}, done
}

// endedNear returns the ranks that ended before the first of some, or soon enough after to have caused that.
func (s *snapshot) endedNear(ranks rankset.Set) (near rankset.Set) {
	if ranks.Empty() {
		return near
	}
	until := s.ranks[ranks.First()].death().At.Add(dyingFor)
	for i := range s.ranks {
		if r := &s.ranks[i]; r.died && r.death().At.Before(until) {
			near.Add(int32(i))
		}
	}
	return near
}

// timedOutOn returns those of some ranks for which a call that failed had been waiting.
func (s *snapshot) timedOutOn(failed int32, among rankset.Set) rankset.Set {
	if message := s.ranks[failed].death().Message; message.Comm != 0 && !message.Awaited {
		return rankset.Set{}
	}
	return s.behind(rankset.Of(failed), among)
}

// behind returns those of some ranks whose part is missing from a call in which others have failed.
func (s *snapshot) behind(failed, among rankset.Set) (ranks rankset.Set) {
	type member struct {
		comm wire.CommID
		rank int32
	}
	positions, peers := map[wire.CommID]uint64{}, map[member]bool{}
	for i := range failed.All() {
		r := &s.ranks[i]
		switch d := r.death(); {
		case d.Message.Comm != 0:
			peers[member{d.Message.Comm, d.Message.Peer}] = true
		case d.Inside && calls.Named(d.LastCall).Kind == wire.Collective:
			positions[r.activity.Comm] = max(positions[r.activity.Comm], r.activity.Position)
		}
	}
	// Any one member could have answered a receive from any, so it takes all of them to fail it.
	senders := map[wire.CommID]*rankset.Set{}
	for i := range among.All() {
		if s.ranks[i].Rank == nil || s.ranks[i].Detail == nil {
			continue
		}
		for _, view := range s.ranks[i].Detail.Comms {
			if view.Position < positions[view.ID] || peers[member{view.ID, view.Rank}] {
				ranks.Add(i)
			}
			if !peers[member{view.ID, wire.Any}] {
				continue
			}
			if senders[view.ID] == nil {
				senders[view.ID] = &rankset.Set{}
			}
			if senders[view.ID].Add(i); senders[view.ID].Len() == int(view.Size)-1 {
				ranks = ranks.Union(*senders[view.ID])
			}
		}
	}
	return ranks
}
