package diagnose

import (
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/rankset"
	"github.com/rankwatch/rankwatch/collectors/wire"
)

const (
	// sitAfter tells a rank that sits in a call from one that a sample happened
	// to catch there.
	sitAfter = 500 * time.Millisecond
	// A node is lost when it has missed lostBeats heartbeats, and lostAfter has passed.
	lostBeats = 5
	lostAfter = 10 * time.Second
)

// hearing says how far a rank's last heartbeat can be believed.
type hearing uint8

const (
	never   hearing = iota // it has not reported
	fresh                  // it is as the heartbeat says
	overdue                // the heartbeat is old, but so may be our own hearing
	lost                   // we have listened, and heard nothing
)

// rank is what is known of one rank.
type rank struct {
	*wire.Rank // nil if it has never reported
	node       *Node
	// activity is that of the thread that speaks for the rank, and thread is
	// that thread, if the heartbeat has detail.
	activity *wire.Activity
	thread   *wire.Thread
	// still is the time since it last advanced in MPI.
	still   time.Duration
	hearing hearing
	// sideBusy is set if it stands still while another of its threads advances.
	sideBusy bool
	// certain is set, once a proof is tried, if one may pass through it.
	certain bool
}

// scene is a launch at one moment, arranged by rank.
type scene struct {
	Launch
	Limits
	now   time.Time
	ranks []rank
	// sampled is the earliest moment at which a live, heard node was sampled.
	sampled time.Time
	overdue int // nodes
	// blinded is set if there is a rank that we do not hear.
	blinded bool
	// advancing is set if a rank that we hear has lately made MPI progress.
	advancing bool
	// longestWait is the longest that a rank that we hear has stood in a call.
	longestWait time.Duration

	comms map[wire.CommID]*comm // joined when first needed
	mail  mail
}

func newScene(launch Launch, now time.Time, limits Limits) *scene {
	s := &scene{Launch: launch, Limits: limits, now: now, sampled: now}
	s.ranks = make([]rank, launch.rankCount())
	for i := range launch.Nodes {
		s.addNode(&launch.Nodes[i])
	}
	sideThreadsRunOn := false
	for i := range s.ranks {
		r := &s.ranks[i]
		if r.hearing != fresh || r.State.Gone() {
			s.blinded = s.blinded || r.hearing != fresh
			continue
		}
		sideThreadsRunOn = sideThreadsRunOn || r.sideBusy && r.inCall() && r.thread == &r.Detail.Threads[0]
		s.advancing = s.advancing || r.Phase == wire.Active && r.still < s.StallAfter
		if r.inCall() {
			s.longestWait = max(s.longestWait, r.still)
		}
	}
	if sideThreadsRunOn {
		s.discountSideThreads()
	}
	return s
}

// discountSideThreads judges each rank by its main thread alone. It is for a
// program whose side threads run on while a main thread is held, so that their
// progress says nothing about a main thread that waits for a lock.
func (s *scene) discountSideThreads() {
	for i := range s.ranks {
		if r := &s.ranks[i]; r.hearing == fresh && r.threaded() && !r.inCall() && !r.State.Gone() {
			r.still = s.sinceResuming(r, r.thread.For)
		}
	}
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

func (s *scene) addNode(node *Node) {
	hearing := s.hearingOf(node)
	switch hearing {
	case fresh:
		if !node.Frame.Final && node.SampledAt.Before(s.sampled) {
			s.sampled = node.SampledAt
		}
	case overdue:
		s.overdue++
	}
	for i := range node.Frame.Ranks {
		beat := &node.Frame.Ranks[i]
		if beat.Rank < 0 || int(beat.Rank) >= len(s.ranks) {
			continue
		}
		r := &s.ranks[beat.Rank]
		if r.node != nil && r.node.SampledAt.After(node.SampledAt) {
			continue // two nodes claim it, and the other is more recent
		}
		*r = rank{Rank: beat, node: node, hearing: hearing}
		r.chooseThread(s.StallAfter)
		if beat.State.Gone() {
			r.hearing = fresh // that news does not go stale
			r.still += max(s.now.Sub(node.SampledAt), 0)
		}
		r.still = s.sinceResuming(r, r.still)
	}
}

func (s *scene) hearingOf(node *Node) hearing {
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
func (s *scene) sinceResuming(r *rank, d time.Duration) time.Duration {
	switch {
	case s.ResumedAt.IsZero():
		return d
	case r.State.Gone():
		return min(d, max(s.now.Sub(s.ResumedAt), 0))
	}
	return min(d, max(r.node.SampledAt.Sub(s.ResumedAt), 0))
}

// chooseThread picks the thread that speaks for the rank: the main thread if it
// waits, else the other thread that has waited longest, else the main thread.
func (r *rank) chooseThread(stallAfter time.Duration) {
	r.activity, r.still = &r.Activity, r.Idle
	if r.Detail != nil && len(r.Detail.Threads) > 0 {
		r.thread = &r.Detail.Threads[0]
	}
	if !r.threaded() {
		if r.inCall() {
			r.still = min(r.Idle, r.For)
		}
		return
	}
	main := r.thread
	if main.Call == "" || main.For < sitAfter {
		for i := 1; i < len(r.Detail.Threads); i++ {
			side := &r.Detail.Threads[i]
			longest := r.thread == main || side.For > r.thread.For
			if side.Call != "" && side.For >= sitAfter && longest && !r.listens(side, stallAfter) {
				r.thread = side
			}
		}
	}
	r.activity = &r.thread.Activity
	// A main thread that only waits for its workers advances as they do.
	if r.thread.Call != "" || r.thread.Syscall != "futex" {
		r.still = r.thread.For
	}
	r.sideBusy = r.Idle < stallAfter && r.still >= stallAfter
}

// listens reports whether a side thread just waits for a message that may never
// come, while the rank gets on with its work.
func (r *rank) listens(side *wire.Thread, stallAfter time.Duration) bool {
	fromAnyone := false
	for _, op := range side.Ops {
		if op.Kind != wire.Receive {
			return false
		}
		fromAnyone = fromAnyone || op.Peer == wire.Any
	}
	main := &r.Detail.Threads[0]
	if main.For < stallAfter || main.SinceCPU < stallAfter || r.SinceFileIO < stallAfter {
		return true
	}
	return fromAnyone && r.Idle < stallAfter
}

// threaded reports whether the probe has seen several threads call MPI.
func (r *rank) threaded() bool {
	return r.Detail != nil && len(r.Detail.Threads) > 1 && r.node.Source == wire.FromProbe
}

func (r *rank) inCall() bool { return r.activity.Call != "" }

// sits reports whether the rank is known to sit in, or to poll, an MPI call.
func (r *rank) sits() bool {
	return r.hearing == fresh && !r.State.Gone() && r.inCall() && r.activity.For >= sitAfter
}

// blind reports whether we cannot see what the rank does in MPI.
func (r *rank) blind() bool {
	return r.hearing != fresh || r.Phase == wire.Unseen && !r.State.Gone() && r.State != wire.ProcStopped
}

// left reports whether the rank will never again send or receive.
func (r *rank) left() bool {
	return r.hearing == fresh && (r.State.Gone() || r.Phase == wire.Finalized || r.activity.Call == "MPI_Finalize")
}

// waits reports whether the rank is in a call that needs other ranks, and would
// return from it if they came.
func (r *rank) waits() bool {
	return !r.blind() && !r.State.Gone() && r.State != wire.ProcStopped && r.inCall() && r.activity.Kind != wire.Local
}

// worksOnFiles reports whether file I/O can be this rank's own work, and not
// that of another thread while it spins in MPI.
func (r *rank) worksOnFiles() bool {
	a := r.activity
	if !r.inCall() || a.Polling || a.Kind == wire.Local || a.Kind == wire.Init || a.Kind == wire.Finalize {
		return true
	}
	if strings.HasPrefix(a.Call, "MPI_File_") {
		return true
	}
	for _, op := range r.ops() {
		if strings.HasPrefix(op.Call, "MPI_File_") {
			return true
		}
	}
	return false
}

func (r *rank) ops() []wire.Op {
	if r.thread == nil {
		return nil
	}
	return r.thread.Ops
}

// quiet is the time since the rank last did anything that counts as progress.
func (r *rank) quiet() time.Duration {
	quiet := r.still
	if r.State.Gone() {
		return quiet
	}
	if r.SinceFileIO < quiet && r.worksOnFiles() {
		quiet = min(quiet, r.SinceFileIO)
	}
	if r.HasStep {
		quiet = min(quiet, r.SinceStep)
	}
	return quiet
}

// sinceCPU is the time since the thread that speaks for the rank used the CPU.
func (r *rank) sinceCPU() time.Duration {
	if r.threaded() {
		return r.thread.SinceCPU
	}
	return r.SinceCPU
}

// lifeless reports whether the rank has shown no sign of life for StallAfter.
func (s *scene) lifeless(r *rank) bool {
	return min(r.quiet(), r.Idle, r.SinceOutput, r.SinceCPU) >= s.StallAfter
}

// stateOf is the state of a rank, taken alone.
func (s *scene) stateOf(r *rank) RankState {
	switch {
	case r.hearing == never:
		return Missing
	case r.hearing == lost:
		return Lost
	case r.State == wire.ProcExited && r.Exit == 0, r.State == wire.ProcVanished && r.Phase == wire.Finalized:
		return Exited
	case r.State.Gone():
		return Failed
	case r.State == wire.ProcStopped:
		return Stopped
	case r.inCall() && r.quiet() >= s.StallAfter:
		return heldState(r)
	case !r.inCall() && s.lifeless(r):
		return Silent
	case r.Phase == wire.Initializing, r.Phase == wire.BeforeInit && r.Idle < s.StallAfter:
		return Starting
	}
	return Running
}

// heldState is the state of a rank that is held in its call.
func heldState(r *rank) RankState {
	switch r.activity.Kind {
	case wire.Collective, wire.Neighbour, wire.Init, wire.Finalize:
		return Stuck
	}
	return Waiting
}

// where returns the ranks that pass a test.
func (s *scene) where(test func(*rank) bool) rankset.Set {
	var set rankset.Set
	for i := range s.ranks {
		if test(&s.ranks[i]) {
			set.Add(int32(i))
		}
	}
	return set
}
