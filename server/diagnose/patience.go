package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const forever time.Duration = math.MaxInt64

// severalCores is the percent of a core that shows threads at work beside one that spins in MPI.
const severalCores = 150

// halted reports whether a rank is stopped, or in the handler of a fatal signal.
func (r *rank) halted() bool { return r.state == wire.ProcStopped || r.crashed }

// active reports whether a rank is heard, and could be doing something.
func (r *rank) active() bool {
	return r.freshness == fresh && !r.state.Gone() && !r.halted()
}

// computes reports whether a rank, or a child of it, uses the CPU for work of its own.
func (s *snapshot) computes(r *rank) bool {
	switch {
	case !r.active():
		return false
	case r.inCall():
		return r.worksBetweenPolls
	case !r.threaded():
		return r.SinceCPU < s.StallAfter/2
	}
	// The process's time includes that of threads which spin in MPI.
	return r.CPU >= severalCores || slices.ContainsFunc(r.Detail.Threads, func(t wire.Thread) bool {
		return t.Computes || t.Call == "" && t.For >= staysAfter && t.State == wire.ProcRunning
	})
}

// blockedFor is how long a rank outside MPI has waited with no time limit, and not woken.
func (s *snapshot) blockedFor(r *rank) time.Duration {
	switch t := r.thread; {
	case !r.active() || r.inCall() && !r.worksBetweenPolls:
		return forever
	case s.computes(r) || t != nil && t.Timed:
		return 0
	case t == nil:
		return r.SinceCPU
	}
	return min(r.sinceCPU(), r.thread.SinceCPU)
}

func (s *snapshot) mostCompute() bool {
	computing, live := 0, 0
	for r := range s.ranges() {
		if r.freshness == fresh && !r.state.Gone() {
			if live += r.size(); r.still >= staysAfter && s.computes(r.rank) {
				computing += r.size()
			}
		}
	}
	return 2*computing > live
}

// timed gives a suspected hang its health, when its ranks have been blocked for a time.
func (s *snapshot) timed(d *Diagnosis, blocked time.Duration) *Diagnosis {
	d.Health = api.Stalled
	if min(d.Held, blocked) >= s.StallAfter+s.HungAfter {
		d.Health = api.Hung
	}
	return d
}

// patiently is for ranks that may be at work, so that no time makes them hung. It
// returns nil until BusyAfter has passed.
func (s *snapshot) patiently(d *Diagnosis) *Diagnosis {
	if d.Health, d.Busy = api.Stalled, true; d.Held < s.BusyAfter {
		return nil
	}
	return d
}

// judge gives a hold-up its health, by what the ranks that it waits for are doing. It
// returns nil while that is no trouble.
func (h *holdup) judge() *Diagnosis {
	d := h.diagnose()
	if h.isForGood(d) {
		return h.timed(d, forever)
	}
	var working rankset.Set
	blocked := forever
	for r := range h.ranges() {
		if since := h.blockedFor(r.rank); since < blocked || since < h.StallAfter {
			for v := r.first; v <= r.last; v++ {
				if h.parts.of[v] == 0 {
					continue
				}
				if blocked = min(blocked, since); since < h.StallAfter {
					working.Add(v)
				}
			}
		}
	}
	most := h.mostCompute()
	if working.Empty() && !most {
		return h.timed(d, blocked)
	}
	if !most && h.patiently(d) != nil {
		return d
	}
	awaited := working
	if working.Empty() {
		awaited = d.Culprits
	}
	if idle := rankset.Of(h.waiters...).Minus(awaited); !idle.Empty() && !awaited.Empty() {
		h.idling = Idling{Ranks: idle, For: h.longestStill(idle), Most: h.alike(idle), Awaited: awaited, Roles: h.roles(awaited)}
	}
	return nil
}

// isForGood is false for a hold-up that could pass as slow ranks finish their work.
func (h *holdup) isForGood(d *Diagnosis) bool {
	switch e := d.Evidence.(type) {
	case Deadlock:
		return !e.Polling
	case Absence:
		return causes[h.cause].lasting && slices.ContainsFunc(e.Roles, func(r Role) bool { return r.Doing != InFinalizeCallbacks })
	}
	return causes[h.cause].lasting
}
