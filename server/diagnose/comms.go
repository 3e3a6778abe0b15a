package diagnose

import (
	"cmp"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// unknownRank stands for a member of a communicator that has not reported.
const unknownRank int32 = -1

// comm is a communicator, window or file, joined from its members' views.
type comm struct {
	id      wire.CommID
	size    int // of both groups, if it has two
	inter   bool
	reach   wire.Reach
	members []member // those known, by rising world rank
	// histories are the members less each whose last collectives are those of the one before.
	histories []member
	// world maps a side and a rank in it to a world rank. It is made when first needed.
	world [2]map[int32]int32
	// allHeld caches whether every member waits or has left.
	allHeld *bool
	// mismatched is what mismatch has found, once compared is set.
	compared   bool
	mismatched *mismatch
}

// member is one rank's part in a communicator.
type member struct {
	rank     int32
	view     *wire.Comm // nil in history
	position uint64
}

// whole reports whether every member is known.
func (c *comm) whole() bool { return len(c.members) == c.size }

// elsewhere reports whether the rest of it is in another launch. Two spawns may share an id, so
// that a count of its members says nothing.
func (c *comm) elsewhere() bool {
	return c.reach == wire.Spawned || c.reach == wire.Outside && !c.whole()
}

// comm returns a communicator, or nil if no rank knows of it.
func (s *snapshot) comm(id wire.CommID) *comm {
	if s.comms == nil {
		s.joinComms()
	}
	if s.lastComm == nil || s.lastComm.id != id {
		s.lastComm = s.comms[id]
	}
	return s.lastComm
}

func (s *snapshot) joinComms() {
	world := &comm{id: wire.World, size: len(s.ranks), members: make([]member, 0, len(s.ranks))}
	s.comms = map[wire.CommID]*comm{wire.World: world}
	for i := range s.ranks {
		r := &s.ranks[i]
		// Every rank is in the world, whether or not it has said so.
		world.members = append(world.members, member{rank: int32(i)})
		switch {
		case r.Rank == nil:
		case r.Detail != nil:
			s.addViews(int32(i), r, world)
		case r.Comm == wire.World:
			world.members[i].position = r.Position
		}
	}
}

func (s *snapshot) addViews(worldRank int32, r *rank, world *comm) {
	for i := range r.Detail.Comms {
		view := &r.Detail.Comms[i]
		m := member{rank: worldRank, view: view, position: view.Position}
		// Freeing waits for nobody, so a rank that has done it has just left.
		if n := len(view.Recent); n > 0 && view.ID != wire.World && s.traits(view.Recent[n-1].Call).Leaves && r.activity.Call != view.Recent[n-1].Call {
			m.position--
		}
		if view.ID == wire.World {
			world.members[worldRank] = m
			world.noteHistory(m)
			continue
		}
		if view.ID == 0 || view.Size+view.RemoteSize <= 1 {
			continue
		}
		c := s.comm(view.ID)
		if c == nil {
			c = &comm{id: view.ID, size: int(view.Size + view.RemoteSize), inter: view.RemoteSize > 0, reach: view.Reach}
			c.members = make([]member, 0, min(c.size, len(s.ranks)-int(worldRank), 1024))
			s.comms[view.ID] = c
		}
		c.members = append(c.members, m)
		c.noteHistory(m)
	}
}

func (c *comm) noteHistory(m member) {
	if n := len(c.histories); n == 0 || !m.sameHistory(c.histories[n-1]) {
		c.histories = append(c.histories, m)
	} else {
		c.histories[n-1] = m // the next member likely shares its storage
	}
}

// view returns the rank's own view of a communicator, or nil.
func (r *rank) view(id wire.CommID) *wire.Comm {
	if r.Rank == nil || r.Detail == nil {
		return nil
	}
	for i := range r.Detail.Comms {
		if r.Detail.Comms[i].ID == id {
			return &r.Detail.Comms[i]
		}
	}
	return nil
}

// peerOf returns the world rank of the member that from addresses as peer.
func (s *snapshot) peerOf(from *rank, id wire.CommID, peer int32) int32 {
	if id == wire.World {
		if peer < 0 || int(peer) >= len(s.ranks) {
			return unknownRank
		}
		return peer
	}
	view := from.view(id)
	if view != nil && view.RemoteSize == 0 && view.Rank == peer {
		return from.Rank.Rank
	}
	c := s.comm(id)
	if c == nil || view == nil || c.elsewhere() {
		return unknownRank
	}
	// Most communicators keep the world's order.
	if !c.inter && peer >= 0 && int(peer) < len(c.members) && c.members[peer].view.Rank == peer {
		return c.members[peer].rank
	}
	if c.world[0] == nil {
		c.world = [2]map[int32]int32{make(map[int32]int32, len(c.members)), {}}
		for _, m := range c.members {
			c.world[c.sideOf(m.view)][m.view.Rank] = m.rank
		}
	}
	if worldRank, known := c.world[c.peerSide(view)][peer]; known {
		return worldRank
	}
	return unknownRank
}

func (c *comm) sideOf(view *wire.Comm) uint8 {
	if !c.inter || view == nil {
		return 0
	}
	return view.Side & 1
}

// peerSide is the side that a member's messages go to.
func (c *comm) peerSide(view *wire.Comm) uint8 {
	if !c.inter {
		return 0
	}
	return 1 - c.sideOf(view)
}

// commName names a communicator as a rank knows it, without joining any.
func (r *rank) commName(id wire.CommID) string {
	return cmp.Or(r.Rank, &wire.Rank{}).CommName(id)
}
