package diagnose_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

// A small model of MPI. Each rank runs a list of statements. Small sends are
// buffered, rooted collectives let ranks run ahead, and transfers take time.
// escapes_test.go has the ways in which a call ends without its peers.

const tick = 100 * time.Millisecond

// statement is one step of a rank's program.
type statement struct {
	call string // empty outside MPI
	kind wire.Kind
	ops  []modelOp
	// leaves makes it start its operations and go on, for a later wait to finish.
	leaves  bool
	polls   bool
	lasts   time.Duration // outside MPI
	state   wire.ProcState
	writes  bool // files, all the while
	syscall string
	target  string
	// within is the call whose callback makes this statement.
	within string
	// effect happens as the statement begins.
	effect func(*model, *modelRank)
}

type modelOp struct {
	wire.Op
	large bool          // a send that is not buffered
	takes time.Duration // once matched
}

// request is an operation that a rank has started.
type request struct {
	modelOp
	owner   int32
	matched bool
	source  int32 // of a matched receive, as a rank in its communicator
	doneAt  time.Duration
	// void is set if it ends with no message: cancelled, or with an error.
	void, cancelled bool
}

type channel struct {
	comm wire.CommID
	peer int32
}

type modelRank struct {
	program  []statement
	next     int
	entered  bool
	since    time.Duration
	requests []*request
	steps    map[wire.CommID][]wire.Step
	traffic  map[channel]*wire.Traffic
	phase    wire.Phase
	lostTags bool // it has received a message of any tag
	// failures are the collectives that returned an error before they began. The
	// probe counts them among the positions, and the library does not.
	failures map[wire.CommID]uint32
}

type model struct {
	now      time.Duration
	ranks    []*modelRank
	comms    map[wire.CommID][]int32
	messages []*request // sends that no receive has matched, oldest first
	// recovers and revocable hold for every rank.
	recovers, revocable bool
}

const forever = 1000 * time.Hour

func newModel(size int, teams ...[]int32) *model {
	m := &model{comms: map[wire.CommID][]int32{}}
	for i := range size {
		m.comms[wire.World] = append(m.comms[wire.World], int32(i))
		m.ranks = append(m.ranks, &modelRank{
			steps: map[wire.CommID][]wire.Step{}, traffic: map[channel]*wire.Traffic{}, failures: map[wire.CommID]uint32{}, phase: wire.Active,
		})
	}
	for i, team := range teams {
		m.comms[teamID(i)] = team
	}
	return m
}

func teamID(i int) wire.CommID { return wire.CommID(100 + i) }

func collective(call string, comm wire.CommID, root int32) statement {
	op := wire.Op{Call: call, Kind: wire.Collective, Comm: comm, Root: root, Peer: wire.None, Tag: wire.None, Bytes: 8}
	return statement{call: call, kind: wire.Collective, ops: []modelOp{{Op: op}}}
}

func barrier() statement   { return collective("MPI_Barrier", wire.World, wire.None) }
func allreduce() statement { return collective("MPI_Allreduce", wire.World, wire.None) }
func finalize() statement  { return statement{call: "MPI_Finalize", kind: wire.Finalize} }

func message(call string, kind wire.Kind, peer, tag int32) statement {
	op := wire.Op{Call: call, Kind: kind, Comm: wire.World, Root: wire.None, Peer: peer, Tag: tag}
	return statement{call: call, kind: kind, ops: []modelOp{{Op: op}}}
}

func send(to, tag int32) statement   { return message("MPI_Send", wire.Send, to, tag) }
func recv(from, tag int32) statement { return message("MPI_Recv", wire.Receive, from, tag) }

func (s statement) with(change func(*modelOp)) statement {
	s.ops = slices.Clone(s.ops)
	change(&s.ops[0])
	return s
}

func (s statement) big() statement { return s.with(func(op *modelOp) { op.large = true }) }
func (s statement) on(comm wire.CommID) statement {
	return s.with(func(op *modelOp) { op.Comm = comm })
}

func (s statement) taking(d time.Duration) statement {
	return s.with(func(op *modelOp) { op.takes = d })
}

// nonBlocking turns MPI_Send into MPI_Isend, and so on.
func (s statement) nonBlocking() statement {
	s.call, s.leaves = "MPI_I"+string(s.call[4]|0x20)+s.call[5:], true
	return s.with(func(op *modelOp) { op.Call = s.call })
}

func waitall() statement { return statement{call: "MPI_Waitall", kind: wire.WaitAll} }
func waitany() statement { return statement{call: "MPI_Waitany", kind: wire.WaitAny} }
func poll() statement    { return statement{call: "MPI_Testall", kind: wire.WaitAll, polls: true} }

func compute(d time.Duration) statement { return statement{lasts: d, state: wire.ProcRunning} }
func checkpoint(d time.Duration) statement {
	return statement{lasts: d, state: wire.ProcSleeping, writes: true}
}

func block(syscall, target string) statement {
	return statement{lasts: forever, state: wire.ProcSleeping, syscall: syscall, target: target}
}
func stop() statement  { return statement{lasts: forever, state: wire.ProcStopped} }
func crash() statement { return statement{lasts: forever, state: wire.ProcExited} }

func (m *model) add(rank int32, statements ...statement) {
	m.ranks[rank].program = append(m.ranks[rank].program, statements...)
}

func (m *model) address(comm wire.CommID, rank int32) int32 {
	return int32(slices.Index(m.comms[comm], rank))
}

func (m *model) finished() bool {
	return !slices.ContainsFunc(m.ranks, func(r *modelRank) bool { return r.next < len(r.program) })
}

// advance runs every rank for one tick.
func (m *model) advance() {
	m.now += tick
	for range 3 {
		for i, r := range m.ranks {
			if r.next < len(r.program) && m.run(int32(i), r) {
				r.next, r.entered, r.since = r.next+1, false, m.now
			}
		}
	}
}

// run reports whether the rank's current statement has ended.
func (m *model) run(rank int32, r *modelRank) bool {
	s := r.program[r.next]
	if !r.entered {
		r.entered, r.since = true, m.now
		for _, op := range s.ops {
			m.start(rank, r, op)
		}
		if s.effect != nil {
			s.effect(m, r)
		}
	}
	switch {
	case s.call == "":
		return m.now-r.since >= s.lasts
	case s.leaves:
		return true
	case s.kind == wire.Finalize:
		r.phase = wire.Finalizing
		if slices.ContainsFunc(m.ranks, func(other *modelRank) bool { return other.phase < wire.Finalizing }) {
			return false
		}
		r.phase = wire.Finalized
		return true
	}
	for _, q := range r.requests {
		m.match(q)
	}
	awaited := r.awaited()
	done := slices.DeleteFunc(slices.Clone(awaited), func(q *request) bool { return !q.matched || m.now < q.doneAt })
	if s.kind == wire.WaitAny && len(done) > 0 {
		done = done[:1]
	} else if len(done) < len(awaited) {
		return false
	}
	for _, q := range done {
		if q.Kind == wire.Receive && !q.void {
			t := r.count(q.Comm, q.source)
			t.Received, t.ReceivedTags = t.Received+1, t.ReceivedTags+wire.TagWeight(q.Tag)
			r.lostTags = r.lostTags || q.Tag == wire.Any
		}
		r.requests = slices.DeleteFunc(r.requests, func(other *request) bool { return other == q })
	}
	return true
}

// awaited returns the requests that the current statement waits for.
func (r *modelRank) awaited() []*request {
	if own := len(r.program[r.next].ops); own > 0 {
		return r.requests[len(r.requests)-own:]
	}
	return r.requests
}

func (r *modelRank) count(comm wire.CommID, peer int32) *wire.Traffic {
	key := channel{comm, peer}
	if r.traffic[key] == nil {
		r.traffic[key] = &wire.Traffic{Comm: comm, Peer: peer, LastTag: wire.None}
	}
	return r.traffic[key]
}

func (m *model) start(rank int32, r *modelRank, op modelOp) {
	q := &request{modelOp: op, owner: rank}
	r.requests = append(r.requests, q)
	switch op.Kind {
	case wire.Collective:
		r.steps[op.Comm] = append(r.steps[op.Comm], wire.Step{Call: op.Call, Root: op.Root})
		q.Position = uint64(len(r.steps[op.Comm]))
	case wire.Send:
		t := r.count(op.Comm, op.Peer)
		t.Sent, t.SentTags, t.LastTag = t.Sent+1, t.SentTags+wire.TagWeight(op.Tag), op.Tag
		q.matched = !op.large
		m.messages = append(m.messages, q)
	}
}

func (m *model) match(q *request) {
	switch {
	case q.matched:
	case q.Kind == wire.Collective:
		q.matched, q.doneAt = m.collectiveCanEnd(q), m.now+q.takes
	case q.Kind == wire.Receive:
		i := slices.IndexFunc(m.messages, func(sent *request) bool {
			return sent.Comm == q.Comm && m.comms[q.Comm][sent.Peer] == q.owner && (sent.Tag == q.Tag || q.Tag == wire.Any) &&
				(q.Peer == wire.Any || q.Peer == m.address(q.Comm, sent.owner))
		})
		if i < 0 {
			return
		}
		sent := m.messages[i]
		m.messages = slices.Delete(m.messages, i, i+1)
		q.matched, q.doneAt, q.source = true, m.now+sent.takes, m.address(q.Comm, sent.owner)
		if sent.large {
			sent.matched, sent.doneAt = true, q.doneAt
		}
		// As with MPI_STATUS_IGNORE, a wildcard does not always learn its source.
		if q.Peer == wire.Any && q.Tag%2 == 0 {
			q.source = wire.Any
		}
	}
}

func (m *model) collectiveCanEnd(q *request) bool {
	needed, isRoot := m.comms[q.Comm], q.Root == m.address(q.Comm, q.owner)
	switch call := strings.ToLower(strings.TrimPrefix(q.Call[len("MPI_"):], "I")); {
	case q.Bytes == 0 && call != "barrier", call == "bcast" && isRoot, call == "reduce" && !isRoot:
		return true
	case call == "bcast":
		needed = needed[q.Root : q.Root+1]
	case call == "scan":
		needed = needed[:m.address(q.Comm, q.owner)]
	}
	return !slices.ContainsFunc(needed, func(member int32) bool {
		steps := m.ranks[member].steps[q.Comm]
		return uint64(len(steps)) < q.Position || steps[q.Position-1] != wire.Step{Call: q.Call, Root: q.Root}
	})
}

// beat is what a collector would report of a rank now.
func (m *model) beat(rank int32) wire.Rank {
	r := m.ranks[rank]
	still := m.now - r.since
	beat := wire.Rank{Rank: rank, Phase: r.phase, State: wire.ProcRunning, Idle: still, SinceOutput: m.now, SinceFileIO: m.now}
	thread := wire.Thread{Activity: wire.Activity{For: still}}
	if r.next == len(r.program) {
		beat.State = wire.ProcExited
	} else if r.entered {
		m.describe(r, &beat, &thread)
	}
	thread.State, thread.SinceCPU, beat.Activity = beat.State, beat.SinceCPU, thread.Activity
	beat.Detail = &wire.Detail{Full: still >= time.Second || beat.State >= wire.ProcStopped, Recovers: m.recovers, Revocable: m.revocable}
	for id, members := range m.comms {
		if address := m.address(id, rank); address >= 0 {
			steps := r.steps[id]
			view := wire.Comm{ID: id, Size: int32(len(members)), Rank: address, Position: uint64(len(steps)) + uint64(r.failures[id]), Failures: r.failures[id]}
			if id != wire.World {
				view.Name = fmt.Sprint("team", id-teamID(0))
			}
			if beat.Detail.Full {
				view.Recent = slices.Clone(steps[max(len(steps)-8, 0):])
			}
			beat.Detail.Comms = append(beat.Detail.Comms, view)
		}
	}
	if beat.Detail.Full {
		beat.Detail.Threads, beat.Detail.ExactTags = []wire.Thread{thread}, !r.lostTags
		for _, q := range r.requests {
			beat.Detail.Pending = append(beat.Detail.Pending, q.Op)
		}
		for _, t := range r.traffic {
			beat.Detail.Traffic = append(beat.Detail.Traffic, *t)
		}
	}
	return beat
}

func (m *model) describe(r *modelRank, beat *wire.Rank, thread *wire.Thread) {
	s := r.program[r.next]
	if s.within != "" {
		beat.Phase, thread.Call, thread.Kind, thread.OpsCut = wire.Finalizing, s.within, wire.Finalize, true
		return
	}
	if s.call == "" {
		beat.State, thread.Syscall, thread.Target = s.state, s.syscall, s.target
		if s.state != wire.ProcRunning {
			beat.SinceCPU = beat.Idle
		}
		if s.writes {
			beat.SinceFileIO = 0
		}
		return
	}
	thread.Call, thread.Kind, thread.Polling = s.call, s.kind, s.polls
	thread.Site = wire.Site{File: "/src/app.c", Line: int32(r.next + 1)}
	if s.kind == wire.Finalize {
		return
	}
	for _, q := range r.awaited() {
		op := q.Op
		if q.cancelled {
			op.Kind = wire.Local
		}
		if op.Position > 0 {
			op.Position += uint64(r.failures[op.Comm])
		}
		thread.Ops = append(thread.Ops, op)
	}
	if s.kind == wire.Collective {
		thread.Comm, thread.Position = thread.Ops[0].Comm, thread.Ops[0].Position
	}
}

func epoch() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

// node samples some ranks now.
func (m *model) node(name string, ranks ...int32) diagnose.Node {
	n := diagnose.Node{Name: name, Source: wire.FromProbe, SampledAt: epoch().Add(m.now)}
	n.Frame = wire.Frame{Seq: uint64(m.now/time.Second) + 1, Interval: time.Second}
	for _, rank := range ranks {
		n.Frame.Ranks = append(n.Frame.Ranks, m.beat(rank))
	}
	return n
}

// sample samples all ranks at once, two to a node.
func (m *model) sample() diagnose.Launch {
	launch := diagnose.Launch{Size: len(m.ranks), StartedAt: epoch()}
	for ranks := range slices.Chunk(m.comms[wire.World], 2) {
		launch.Nodes = append(launch.Nodes, m.node(fmt.Sprint("n", len(launch.Nodes)+1), ranks...))
	}
	return launch
}

func (m *model) runFor(d time.Duration) {
	for end := m.now + d; m.now < end; {
		m.advance()
	}
}
