package diagnose

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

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
	if main.Call == "" || main.For < staysAfter {
		for i := 1; i < len(r.Detail.Threads); i++ {
			side := &r.Detail.Threads[i]
			longest := r.thread == main || side.For > r.thread.For
			if side.Call != "" && side.For >= staysAfter && longest && !r.listens(side, stallAfter) {
				r.thread = side
			}
		}
	}
	if i := slices.IndexFunc(r.Detail.Threads, func(t wire.Thread) bool { return t.Signal != 0 }); i >= 0 {
		r.thread = &r.Detail.Threads[i]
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

// discountSideThreads judges each rank by its main thread alone. It is for a
// program whose side threads run on while a main thread is held, so that their
// progress says nothing about a main thread that waits for a lock.
func (s *snapshot) discountSideThreads() {
	for i := range s.ranks {
		if r := &s.ranks[i]; r.freshness == fresh && r.threaded() && !r.inCall() && !r.state.Gone() {
			r.still = s.sinceResuming(r, r.thread.For)
			r.classify()
		}
	}
}
