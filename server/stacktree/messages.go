package stacktree

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxMessages bounds the pending messages of a whole launch.
const maxMessages = 10000

type commRank struct {
	comm wire.CommID
	side uint8
	rank int32
}

func messages(entries []entry, size int) Messages {
	var all Messages
	var probed []entry
	for _, e := range entries {
		if e.beat != nil && e.beat.Phase != wire.Unseen && e.beat.Detail != nil && e.beat.Detail.Full && len(e.beat.Detail.Comms) > 0 {
			probed = append(probed, e)
			all.Known.Add(e.rank)
		}
	}
	all.Unavailable = everyRank(size).Minus(all.Known)

	worldRanks, crowd := worldRanksOf(entries), crowdSizes(probed)
	slices.SortStableFunc(probed, func(a, b entry) int { return cmp.Compare(crowd[a.rank], crowd[b.rank]) })
	var incomplete []int32
	for _, e := range probed {
		ops := pendingOps(e.beat.Detail)
		room := maxMessages - len(all.Pending)
		if e.beat.Detail.PendingCut || len(ops) > room {
			incomplete = append(incomplete, e.rank)
		}
		for _, op := range ops[:min(room, len(ops))] {
			all.Pending = append(all.Pending, message(e, op, worldRanks))
		}
	}
	all.Incomplete = rankset.Of(incomplete...)
	slices.SortStableFunc(all.Pending, func(a, b Message) int { return cmp.Compare(a.Rank, b.Rank) })
	return all
}

func worldRanksOf(entries []entry) map[commRank]int32 {
	worldRanks := map[commRank]int32{}
	for _, e := range entries {
		if e.beat == nil || e.beat.Detail == nil {
			continue
		}
		for _, comm := range e.beat.Detail.Comms {
			if comm.ID != wire.World {
				worldRanks[commRank{comm.ID, comm.Side, comm.Rank}] = e.rank
			}
		}
	}
	return worldRanks
}

// pendingOps are a rank's open requests and the blocking calls that it is in.
func pendingOps(detail *wire.Detail) []wire.Op {
	ops := slices.Clone(detail.Pending)
	for _, thread := range detail.Threads {
		for _, op := range thread.Ops {
			if !slices.Contains(detail.Pending, op) { // a Wait repeats its requests
				ops = append(ops, op)
			}
		}
	}
	return slices.DeleteFunc(ops, func(op wire.Op) bool { return op.Kind != wire.Send && op.Kind != wire.Receive })
}

func message(e entry, op wire.Op, worldRanks map[commRank]int32) Message {
	m := Message{Rank: e.rank, Call: op.Call, Send: op.Kind == wire.Send, Peer: op.Peer, Tag: op.Tag, Bytes: op.Bytes}
	m.Comm = e.beat.CommName(op.Comm)
	if op.Comm == wire.World {
		return m
	}
	peer := commRank{comm: op.Comm, rank: op.Peer}
	for _, comm := range e.beat.Detail.Comms {
		if comm.ID != op.Comm {
			continue
		}
		if peer.side = comm.Side; comm.RemoteSize > 0 {
			peer.side = 1 - comm.Side
		}
	}
	if world, known := worldRanks[peer]; known {
		m.Peer = world
	} else if op.Peer != wire.Any {
		m.Peer = wire.None
	}
	return m
}

// String is the message in words: "MPI_Isend to rank 3, tag 7, 800 bytes, on MPI_COMM_WORLD".
func (m Message) String() string {
	direction := "from"
	if m.Send {
		direction = "to"
	}
	size := "unknown size"
	if m.Bytes >= 0 {
		size = fmt.Sprintf("%d bytes", m.Bytes)
	}
	text := fmt.Sprintf("%s %s %s, %s, %s", m.Call, direction, numbered("rank", m.Peer), numbered("tag", m.Tag), size)
	if m.Comm != "" {
		text += ", on " + m.Comm
	}
	return text
}

func numbered(noun string, n int32) string {
	switch {
	case n == wire.Any:
		return "any " + noun
	case n < 0:
		return "an unknown " + noun
	}
	return fmt.Sprintf("%s %d", noun, n)
}
