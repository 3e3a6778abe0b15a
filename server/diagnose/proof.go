package diagnose

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// proofAfter is the common interval through which all the ranks of a proof must
// have stood still. It is well above the error in dating a sample.
const proofAfter = 1500 * time.Millisecond

// proof finds ranks that cannot go on, whatever the others do.
func (s *snapshot) proof() *Diagnosis {
	if s.longestWait < proofAfter || !s.findCertain() {
		return nil
	}
	w := newWaits(s, proving)
	held := w.held(w.isFree, false)
	stuck := rankset.Of(slices.DeleteFunc(slices.Clone(w.starts), func(v vertex) bool { return !held[v] })...)
	if stuck.Empty() || s.mayBeRevoked(stuck, held) {
		return nil
	}
	if m := s.findMismatch(stuck); m != nil && s.sound(m) {
		return s.diagnoseMismatch(m)
	}
	if w.vague {
		copy(s.certain, held)
		w = newWaits(s, tracing)
		held = w.held(w.isFree, false)
	}
	if h := w.holdup(held); h != nil {
		return h.diagnose()
	}
	return nil
}

// findCertain marks the ranks that a proof may pass through, and reports whether one of them waits.
func (s *snapshot) findCertain() (found bool) {
	s.certain = make([]bool, len(s.ranks))
	died := !s.where(func(r *rank) bool { return r.state.Gone() && r.phase != wire.Finalized }).Empty()
	for r := range s.ranges() {
		// News of a death can end any call with an error.
		if s.provable(r.rank) && (r.left || !died || !r.recovers) {
			fill(s.certain, r, true)
			found = found || !r.left
		}
	}
	return found
}

func (s *snapshot) provable(r *rank) bool {
	if !r.visible || r.node.Source != wire.FromProbe || r.halted() || r.doubts != 0 {
		return false
	}
	later := r.node.SampledAt.Sub(s.sampled)
	if r.state.Gone() {
		later = s.now.Sub(s.sampled)
	}
	if r.left {
		return r.leftForGood() && r.still-later >= proofAfter
	}
	return r.alone && !r.opsCut && r.quiet-later >= proofAfter && r.state != wire.ProcInKernel && !r.activity.Polling &&
		s.traits(r.activity.Call).Blocks()
}

// leftForGood is false for a rank that may yet act: from a callback of MPI_Finalize,
// through a session, or through a process that it left behind.
func (r *rank) leftForGood() bool {
	switch {
	case r.state.Gone():
		return r.Detail == nil || !r.Detail.MultiThreaded
	case r.phase == wire.Finalized:
		return true
	}
	return r.phase == wire.Finalizing && r.thread != nil && !r.opsCut
}

// mayBeRevoked reports whether a rank that still runs could release those that are stuck.
func (s *snapshot) mayBeRevoked(stuck rankset.Set, held []bool) bool {
	for r := range s.rangesAmong(stuck) {
		if r.revocable {
			return slices.Contains(held[:len(s.ranks)], false)
		}
	}
	return false
}
