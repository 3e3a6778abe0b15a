package probe

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// callAt returns the empty call for an index that the table does not have.
func callAt[Index uint16 | uint32](index Index) *calls.Call {
	all := calls.All()
	if int(index) >= len(all) {
		index = 0
	}
	return &all[index]
}

func (t *tables) thread(raw *layout.Thread, full bool) Thread {
	call := callAt(raw.Call)
	thread := Thread{ReturnAddress: raw.Site, Changes: raw.Changes, Polls: raw.Polls, Inside: call.Name != ""}
	polling := call.Polls
	if raw.PollRun == raw.Changes+1 && (!thread.Inside || call.Polls || call.MayPoll) {
		// One name for the whole run, even if it takes turns between several calls.
		call, polling = callAt(raw.PollCall), raw.PollCall != 0
	}
	thread.TID, thread.OnFiles, thread.LastCall = raw.TID, call.OnFiles, callAt(raw.LastCall).Name
	thread.Call, thread.Kind, thread.Polling = call.Name, call.Kind, polling
	if raw.Comm != 0 {
		thread.Comm, thread.Position = wire.CommID(raw.Comm), raw.Position
	}
	switch {
	case call.Runtime == calls.Torch && call.NamesRequests():
		thread.WaitFor(t.oldestWork(func(r *layout.Request) bool { return r.Waiter == raw.Stamp() }))
		thread.OpsCut = raw.Missed == raw.Stamp()
	case call.Kind == wire.Init && call.Needs == calls.NeedsAll && t.header.Torch.Joined != 0 && t.header.Phase == uint32(wire.Active):
		thread.Kind = wire.Collective // the phase is that of an earlier start, and cannot say who has come
	case full && call.Name != "":
		thread.Ops = t.awaited(raw, call)
		thread.OpsCut = raw.Missed == raw.Stamp() || t.header.Escapes&layout.EscapeCallback != 0 && call.Kind != wire.Finalize
	}
	return thread
}

func (t *tables) awaited(raw *layout.Thread, call *calls.Call) (ops []wire.Op) {
	send, receive := raw.Ops[0], raw.Ops[1]
	stamp := raw.Stamp()
	add := func(name string, kind wire.Kind, op layout.Op) {
		if !toNobody(kind, op) {
			ops = append(ops, t.op(name, kind, op))
		}
	}
	switch {
	case call.Polls || call.NamesRequests():
		ops = t.requested(func(request *layout.Request) bool { return isActive(request) && request.Waiter == stamp }, true)
		if call.Polls && receive.Position == stamp {
			name := "MPI_Iprobe"
			if call.Kind == wire.Receive {
				name = call.Name
			}
			add(name, wire.Receive, receive)
		}
	case call.Kind == wire.Collective || call.Kind == wire.Neighbour:
		op := layout.Op{Comm: raw.Comm, Position: raw.Position, Bytes: -1, Peer: raw.Root}
		if send.Position == raw.Position {
			op.Bytes = send.Bytes
		}
		add(call.Name, call.Kind, op)
	case call.Kind == wire.Send || call.Kind == wire.OneSided:
		add(call.Name, call.Kind, send)
	case call.Kind == wire.Receive:
		add(call.Name, call.Kind, receive)
	case call.Kind == wire.WaitAll: // a Sendrecv
		add(call.Name, wire.Send, send)
		add(call.Name, wire.Receive, receive)
	}
	return ops
}

// toNobody tells a message to or from MPI_PROC_NULL.
func toNobody(kind wire.Kind, op layout.Op) bool {
	return (kind == wire.Send || kind == wire.Receive) && op.Peer == wire.None
}

func (t *tables) op(call string, kind wire.Kind, raw layout.Op) wire.Op {
	op := wire.Op{
		Call: call, Kind: kind, Comm: wire.CommID(raw.Comm),
		Root: wire.None, Peer: max(raw.Peer, wire.None), Tag: max(raw.Tag, wire.None), Bytes: max(raw.Bytes, -1),
	}
	if kind == wire.Collective || kind == wire.Neighbour {
		op.Peer, op.Tag = wire.None, wire.None
		if !calls.Named(call).Sized {
			op.Bytes = -1
		}
		if comm := t.comm(raw.Comm); comm != nil {
			op.Position, op.Root = raw.Position, rootIn(comm, raw.Peer)
		}
	}
	return op
}

// rootIn leaves out an intercommunicator's root, which its members name differently.
func rootIn(comm *layout.Comm, root int32) int32 {
	if root < 0 || comm.RemoteSize != 0 {
		return wire.None
	}
	return root
}

func (t *tables) comm(id uint64) *layout.Comm {
	for i := range t.comms {
		if id != 0 && t.comms[i].ID == id {
			return &t.comms[i]
		}
	}
	return nil
}

func isActive(request *layout.Request) bool { return request.State >= layout.RequestActive }

func isUnstarted(request *layout.Request) bool {
	return request.State == layout.RequestInactive && request.Order == 0
}

// requested returns the operations of the chosen requests, in the order in which they
// were started. To a wait, one that is cancelled needs no other rank.
func (t *tables) requested(chosen func(*layout.Request) bool, awaited bool) (ops []wire.Op) {
	var slots []int
	for i := range t.requests {
		if request := &t.requests[i]; chosen(request) && callAt(request.Call).Starts != wire.NoKind {
			slots = append(slots, i)
		}
	}
	slices.SortStableFunc(slots, func(a, b int) int { return cmp.Compare(int32(t.requests[a].Order-t.requests[b].Order), 0) })
	for _, slot := range slots {
		request := &t.requests[slot]
		call := callAt(request.Call)
		kind := call.Starts
		if awaited && request.State == layout.RequestCancelled {
			kind = wire.Local
		}
		if toNobody(kind, request.Op) {
			continue
		}
		op := t.op(call.Name, kind, request.Op)
		if slot < len(t.posts) {
			op.Site = t.site(t.posts[slot])
		}
		ops = append(ops, op)
	}
	return ops
}

func (t *tables) site(returnAddress uint64) wire.Site {
	site, named := t.sites[returnAddress]
	if !named && t.name != nil {
		site = t.name(returnAddress)
		t.sites[returnAddress] = site
	}
	return site
}

func overflowOf(cuts uint32) (overflow wire.Overflow) {
	for i, bit := range [...]uint32{layout.CutThreads, layout.FullComms, layout.FullRequests, layout.FullTraffic} {
		if cuts&bit != 0 {
			overflow |= wire.TooManyThreads << i
		}
	}
	return overflow
}

func (t *tables) detail(full bool) wire.Detail {
	cuts := t.header.Cuts
	detail := wire.Detail{Full: full, CommsCut: cuts&layout.CutComms != 0, Overflow: overflowOf(cuts), Doubts: doubtsOf(&t.header.Torch)}
	detail.Recovers = t.header.Escapes&layout.EscapeErrors != 0
	detail.Revocable = detail.Recovers && t.header.Escapes&layout.EscapeRevoke != 0
	for i := range t.comms {
		if raw := &t.comms[i]; raw.ID != 0 && raw.Rank >= 0 && raw.Rank < raw.Size && raw.RemoteSize >= 0 {
			detail.Comms = append(detail.Comms, t.view(i, full))
		}
	}
	if !full {
		return detail
	}
	detail.PendingCut, detail.TrafficCut = cuts&layout.CutPending != 0, cuts&layout.CutTraffic != 0
	detail.Pending, detail.Unstarted, detail.ExactTags = t.requested(isActive, false), t.requested(isUnstarted, false), t.header.ExactTags != 0
	for i, raw := range t.traffic {
		if raw.Comm != 0 && raw.Peer >= wire.Any {
			detail.Traffic = append(detail.Traffic, wire.Traffic{
				Comm: wire.CommID(raw.Comm), Peer: raw.Peer,
				Sent: raw.Sent, Received: raw.Received, LastTag: max(raw.LastTag, wire.None),
				SentTags: t.tags[i].Sent, ReceivedTags: t.tags[i].Received,
			})
		}
	}
	return detail
}

func (t *tables) view(slot int, full bool) wire.Comm {
	raw := &t.comms[slot]
	comm := wire.Comm{
		ID: wire.CommID(raw.ID), Name: t.nameOf(raw), Size: raw.Size, Rank: raw.Rank,
		RemoteSize: raw.RemoteSize, Side: raw.Side & 1, Position: raw.Position, Reach: min(wire.Reach(raw.Reach), wire.Spawned),
	}
	if !full {
		return comm
	}
	comm.Failures = t.failures[slot]
	comm.Recent = slices.Grow(comm.Recent, int(min(raw.Position, layout.RecentSteps-1)))
	// The oldest step's place is the next one's, and may have been written already.
	for back := min(raw.Position, layout.RecentSteps-1); back > 0; back-- {
		i := (raw.Position - back + 1) % layout.RecentSteps
		step := wire.Step{Call: callAt(raw.Recent[i].Call).Name, Root: rootIn(raw, raw.Recent[i].Root)}
		if slot < len(t.marks) {
			mark := t.marks[slot].Recent[i]
			if step.Site, step.Sized = t.site(mark.Site), mark.Bytes != layout.Unsized; step.Sized {
				step.Bytes = mark.Bytes
			}
		}
		comm.Recent = append(comm.Recent, step)
	}
	return comm
}

// nameOf names a communicator that the application has not by where it came from.
func (t *tables) nameOf(raw *layout.Comm) string {
	if name := text(raw.Name[:]); name != "" {
		return name
	}
	origin := callAt(raw.Origin).Name
	if parent := t.comm(raw.Parent); parent != nil && parent.Name[0] != 0 {
		return fmt.Sprintf("%s(%s)", origin, text(parent.Name[:]))
	}
	return origin
}
