package diagnose

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// staysAfter tells a rank that stays in a call from one that a sample happened
	// to catch there.
	staysAfter = 500 * time.Millisecond
	// A node is lost when it has missed lostBeats heartbeats, and lostAfter has passed.
	lostBeats = 5
	lostAfter = 10 * time.Second
)

// freshness says how far a rank's last heartbeat can be believed.
type freshness uint8

const (
	never   freshness = iota // it has not reported
	fresh                    // it is as the heartbeat says
	overdue                  // the heartbeat is old, but we may not have been listening
	lost                     // we have listened, and heard nothing
)

// rank is what is known of one rank. The heartbeats of a large launch are far
// larger than the CPU's cache, so it holds all that a pass over every rank asks.
type rank struct {
	*wire.Rank // nil if it has never reported
	node       *Node
	// thread is the one that speaks for the rank, if the heartbeat has detail.
	thread *wire.Thread
	// activity and awaits are that thread's. Neighbours share those that are equal.
	activity *wire.Activity
	awaits   *[]wire.Op
	status
	// rangeEnd is the last rank of its rankRange.
	rangeEnd int32
}

// status is the part of a rank that all of a rankRange share.
type status struct {
	// still is the time since it last advanced in MPI.
	still time.Duration
	// quiet is the time since it last did anything that counts as progress.
	quiet       time.Duration
	state       wire.ProcState
	phase       wire.Phase
	freshness   freshness
	visible     bool // we can see what it does in MPI
	left        bool // it has gone, or gone on to MPI_Finalize
	staysInCall bool // it stays in, or polls, an MPI call
	waits       bool // it is in a call that needs other ranks, and would return if they came
	// alone is set if it waits, and no other thread of it is in MPI or could call it.
	alone  bool
	opsCut bool
	// recovers and revocable are as in its detail.
	recovers, revocable bool
	// sideBusy is set if it stands still while another of its threads advances.
	sideBusy bool
	// crashed is set if it is in the handler of a fatal signal.
	crashed           bool
	worksBetweenPolls bool
	countsSteps       bool
	died              bool // it has a wire.Death, though it may not have gone yet
	overflow          wire.Overflow
	doubts            wire.Doubts
}

// snapshot is a launch at one moment, arranged by rank.
type snapshot struct {
	Launch
	Limits
	now   time.Time
	ranks []rank
	// numbers is nil unless the launch is Sparse. Ranks then has only these.
	numbers []int32
	// sampled is the earliest moment at which a live, heard node was sampled.
	sampled time.Time
	overdue int // nodes
	// someUnheard is set if there is a rank that we do not hear.
	someUnheard bool
	// advancing is set if a rank that we hear has lately made MPI progress.
	advancing bool
	// longestWait is the longest that a rank that we hear has stood in a call.
	longestWait time.Duration
	// certain says, once a proof is tried, through which ranks one may pass.
	certain []bool
	// serial is set if it has no parallel runtime, or only one rank.
	serial  bool
	runtime calls.Runtime
	// waitsElsewhere is set once a rank is found to wait for another launch.
	waitsElsewhere bool
	idling         Idling

	comms    map[wire.CommID]*comm // joined when first needed
	lastComm *comm                 // neighbours mostly ask for the same
	lastCall *calls.Call           // likewise
	messages messageCache
}

func newSnapshot(launch Launch, now time.Time, limits Limits) *snapshot {
	s := &snapshot{Launch: launch, Limits: limits, now: now, sampled: now}
	s.ranks = make([]rank, launch.rankCount())
	for i := range launch.Nodes {
		s.addNode(&launch.Nodes[i])
	}
	s.findRanges()
	s.runtime = launch.runtime()
	s.serial = len(s.ranks) < 2 || !s.usesMPI()
	sideThreadsRunOn := false
	for r := range s.ranges() {
		if r.freshness != fresh || r.state.Gone() {
			s.someUnheard = s.someUnheard || r.freshness != fresh
			continue
		}
		sideThreadsRunOn = sideThreadsRunOn || r.sideBusy && r.inCall() && r.thread == &r.Detail.Threads[0]
		s.advancing = s.advancing || r.phase == wire.Active && r.still < s.StallAfter
		if r.inCall() {
			s.longestWait = max(s.longestWait, r.still)
		}
	}
	if sideThreadsRunOn {
		s.discountSideThreads()
	}
	return s
}

func (l Launch) runtime() calls.Runtime {
	for i := range l.Nodes {
		if ranks := l.Nodes[i].Frame.Ranks; len(ranks) > 0 && (ranks[0].Torch || ranks[len(ranks)-1].Torch) {
			return calls.Torch
		}
	}
	return calls.MPI
}

func (l Launch) rankCount() int {
	count := l.Size
	for i := range l.Nodes {
		if ranks := l.Nodes[i].Frame.Ranks; len(ranks) > 0 {
			count = max(count, int(ranks[len(ranks)-1].Rank)+1)
		}
	}
	return count
}

func (s *snapshot) addNode(node *Node) {
	freshness := s.freshnessOf(node)
	switch freshness {
	case fresh:
		if !node.Frame.Final && node.SampledAt.Before(s.sampled) {
			s.sampled = node.SampledAt
		}
	case overdue:
		s.overdue++
	}
	var previous *rank
	for i := range node.Frame.Ranks {
		beat := &node.Frame.Ranks[i]
		r := s.find(beat.Rank)
		if r == nil {
			continue
		}
		if r.node != nil && r.node.SampledAt.After(node.SampledAt) {
			continue // two nodes claim it, and the other is more recent
		}
		*r = rank{Rank: beat, node: node, status: status{state: beat.State, phase: beat.Phase, freshness: freshness}}
		r.chooseThread(s.StallAfter)
		if beat.State.Gone() {
			r.freshness = fresh // that news does not go stale
			r.still += max(s.now.Sub(node.SampledAt), 0)
		}
		r.still = s.sinceResuming(r, r.still)
		r.classify()
		r.shareWith(previous)
		previous = r
	}
}

func (s *snapshot) freshnessOf(node *Node) freshness {
	patience := max(lostAfter, lostBeats*node.Frame.Interval)
	switch {
	case node.Frame.Final || s.now.Sub(node.SampledAt) <= patience:
		return fresh
	case s.Suspended || s.now.Sub(s.HeardSince) <= patience:
		// Silence during our own outage says nothing about the node.
		return overdue
	}
	return lost
}

// sinceResuming leaves out of a rank's duration whatever came before the end of
// the job's last suspension.
func (s *snapshot) sinceResuming(r *rank, d time.Duration) time.Duration {
	switch {
	case s.ResumedAt.IsZero():
		return d
	case r.state.Gone():
		return min(d, max(s.now.Sub(s.ResumedAt), 0))
	}
	return min(d, max(r.node.SampledAt.Sub(s.ResumedAt), 0))
}

func (r *rank) inCall() bool { return r.activity.Call != "" }

// ordered reports whether an activity's position is that of its own call.
func ordered(a *wire.Activity) bool {
	return a.Call != "" && a.Position > 0 && (a.Kind == wire.Collective || a.Kind == wire.Neighbour)
}

// traits looks a call up in the table.
func (s *snapshot) traits(call string) *calls.Call {
	if s.lastCall == nil || s.lastCall.Name != call {
		s.lastCall = calls.Named(call)
	}
	return s.lastCall
}

// phases are in the order of a rank's life. One that is unseen is taken to be earlier than none.
var phases = []wire.Phase{wire.BeforeInit, wire.Initializing, wire.Active, wire.Finalizing, wire.Finalized, wire.Unseen}

func earlier(a, b wire.Phase) bool {
	return a != b && slices.Index(phases, a) < slices.Index(phases, b)
}

// classify works out what later passes ask.
func (r *rank) classify() {
	if r.thread != nil {
		r.awaits, r.opsCut = &r.thread.Ops, r.thread.OpsCut
		r.crashed, r.worksBetweenPolls = r.thread.Signal != 0, r.activity.Polling && r.thread.Computes
	}
	if r.Detail != nil {
		r.recovers, r.revocable, r.overflow = r.Detail.Recovers, r.Detail.Revocable, r.Detail.Overflow
		r.died, r.doubts = r.Detail.Death != nil, r.Detail.Doubts
	}
	gone, stopped := r.state.Gone(), r.state == wire.ProcStopped
	r.visible = r.freshness == fresh && (r.phase != wire.Unseen || gone || stopped)
	r.left = r.freshness == fresh && (gone || r.phase == wire.Finalized || r.inCall() && r.activity.Kind == wire.Finalize)
	r.waits = r.visible && !gone && !r.halted() && r.inCall() && r.activity.Kind != wire.Local
	r.staysInCall = r.freshness == fresh && !gone && r.inCall() && r.activity.For >= staysAfter
	r.alone = r.waits && r.thread != nil && r.Detail.Full && !r.Detail.MultiThreaded && r.threadsInMPI() == 1

	r.quiet = r.still
	if !gone && r.SinceFileIO < r.quiet && r.worksOnFiles() {
		r.quiet = r.SinceFileIO
	}
	// A thread that is blocked in MPI prints nothing, so only the job's own pattern is trusted then.
	if r.countsSteps = r.HasStep; !gone && r.HasStep && (r.Unit == "" || r.worksOnFiles()) {
		r.quiet = min(r.quiet, r.SinceStep)
	}
}

// worksOnFiles reports whether file I/O can be this rank's own work, and not
// that of another thread while it spins in MPI.
func (r *rank) worksOnFiles() bool {
	a := r.activity
	if !r.inCall() || a.Polling || a.Kind == wire.Local || a.Kind == wire.Init || a.Kind == wire.Finalize {
		return true
	}
	return calls.Named(a.Call).OnFiles || slices.ContainsFunc(r.ops(), func(op wire.Op) bool { return calls.Named(op.Call).OnFiles })
}

func (r *rank) ops() []wire.Op {
	if r.awaits == nil {
		return nil
	}
	return *r.awaits
}

// sinceCPU is the time since the thread that speaks for the rank used the CPU.
func (r *rank) sinceCPU() time.Duration {
	if r.threaded() {
		return r.thread.SinceCPU
	}
	return r.SinceCPU
}

// lifeless reports whether the rank has shown no sign of life for StallAfter.
func (s *snapshot) lifeless(r *rank) bool {
	return min(r.quiet, r.Idle, r.SinceOutput, r.SinceCPU) >= s.StallAfter
}

// stateOf is the state of a rank, taken alone.
func (s *snapshot) stateOf(r *rank) api.RankState {
	switch {
	case r.freshness == never:
		return api.Missing
	case r.freshness == lost:
		return api.Lost
	case r.state == wire.ProcExited && r.Exit == 0, r.state == wire.ProcVanished && r.phase == wire.Finalized:
		return api.Exited
	case r.state.Gone():
		return api.Failed
	case r.state == wire.ProcStopped:
		return api.Stopped
	case r.inCall() && r.quiet >= s.StallAfter:
		return heldState(r)
	case !r.inCall() && s.lifeless(r) && s.mayIdle():
		return api.Idle
	case !r.inCall() && s.lifeless(r):
		return api.Silent
	case r.phase == wire.Initializing, r.phase == wire.BeforeInit && r.Idle < s.StallAfter:
		return api.Starting
	}
	return api.Running
}

// heldState is the state of a rank that is held in its call.
func heldState(r *rank) api.RankState {
	switch r.activity.Kind {
	case wire.Collective, wire.Neighbour, wire.Init, wire.Finalize:
		return api.Stuck
	}
	return api.Waiting
}

func hasLeft(r *rank) bool { return r.left }
