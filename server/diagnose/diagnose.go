package diagnose

import (
	"cmp"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Diagnose finds the state of a launch as of now. On frames from history, which
// have no detail, it proves nothing.
func Diagnose(launch Launch, now time.Time, limits Limits) *Diagnosis {
	if launch.End == nil && launch.Sparse() {
		return diagnoseSparse(launch, now, limits)
	}
	return newSnapshot(launch, now, limits).diagnose()
}

func (s *snapshot) diagnose() *Diagnosis {
	d := s.withOthers(s.decide())
	d.Progress, d.Serial, d.LongestWait, d.Parts = s.progress(), s.serial, s.longestWait, s.ownParts()
	d.snapshot, d.Kind, d.Source = s, cmp.Or(d.Kind, api.NoTrouble), cmp.Or(d.Source, s.source())
	d.Runtime = s.runtime
	d.States = make([]api.RankState, len(s.ranks))
	for r := range s.ranges() {
		fill(d.States, r, s.stateOf(r.rank))
	}
	if d.Proved {
		s.markHeld(d.States)
	}
	s.markSilent(d.States, d.Culprits)
	markEnds(d)
	d.Waiting, d.Groups, d.Findings, d.Settling = s.waiting(), s.groups(d.States, d.Culprits), s.findings(), s.settling()
	if s.End != nil && (!s.End.Presumed || d.Health == api.Crashed) {
		s.forgetWaits(d)
	}
	d.Dying = d.Health != api.Crashed && !s.where(func(r *rank) bool { return r.died && r.manner() != done }).Empty()
	return d
}

// decide has the checks in the order in which they are believed.
func (s *snapshot) decide() *Diagnosis {
	remaining := s.where(func(r *rank) bool { return r.freshness != fresh || !r.state.Gone() })
	heard := s.where(func(r *rank) bool { return r.freshness == fresh && !r.state.Gone() })
	unheard := Unheard{remaining.Minus(heard)}
	switch {
	case len(s.Nodes) == 0 || len(s.ranks) == 0:
		return unknown(NoRanks{})
	case s.End != nil:
		return s.postMortem()
	case remaining.Empty():
		if d := s.stuckLauncher(); d != nil {
			return d
		}
		return s.postMortem()
	case s.Suspended:
		return unknown(Suspended{})
	case heard.Empty():
		return unknown(unheard)
	}
	if d := cmp.Or(s.dying(), s.looksSuspended()); d != nil {
		return d
	}
	if d := s.proof(); d != nil {
		d.Health, d.Proved = api.Hung, true
		return d
	}
	if s.overdue > 0 {
		return unknown(unheard)
	}
	for _, suspect := range []func() *Diagnosis{s.suspicion, s.silence, s.sideThreads, s.livelock} {
		if d := suspect(); d != nil {
			return d
		}
	}
	if s.waitsElsewhere && s.where(func(r *rank) bool { return r.active() && (!r.waits || r.quiet < s.StallAfter) }).Empty() {
		return unknown(WaitsElsewhere{s.alike(heard)})
	}
	return &Diagnosis{Health: api.OK, Evidence: Healthy{heard.Len(), s.someUnheard, s.longestWait >= s.StallAfter}}
}

func unknown(e Evidence) *Diagnosis { return &Diagnosis{Health: api.Unknown, Evidence: e} }

// looksSuspended is for a job whose scheduler does not tell us.
func (s *snapshot) looksSuspended() *Diagnosis {
	allStopped := func(among func(*rank) bool) bool {
		found := false
		for i := range s.ranks {
			if r := &s.ranks[i]; r.freshness == fresh && !r.state.Gone() && among(r) {
				if r.state != wire.ProcStopped {
					return false
				}
				found = true
			}
		}
		return found
	}
	switch first := s.ranks[0].node; {
	case allStopped(func(*rank) bool { return true }) && s.where(hasLeft).Empty():
		return unknown(Suspended{AllStopped: true})
	case first != nil && len(s.Nodes) > 1 && s.ranks[0].SinceCPU < s.FirstNodePause &&
		allStopped(func(r *rank) bool { return r.node == first }):
		return unknown(Suspended{FirstNodeStopped: first})
	}
	return nil
}

func (s *snapshot) suspicion() *Diagnosis {
	if s.longestWait < s.StallAfter {
		return nil
	}
	w := newWaits(s, suspecting)
	if m := s.findMismatch(rankset.Of(w.starts...)); m != nil {
		return s.timed(s.diagnoseMismatch(m), forever)
	}
	h := w.suspect()
	if h == nil {
		return nil
	}
	d := h.judge()
	// Stacks alone must never get a job cancelled, however long they stay the same.
	if d != nil && s.source() == wire.FromStacks && causes[h.cause].inCalls {
		d.Health, d.MayBeLooping = api.Stalled, true
	}
	return d
}

// markHeld shows ranks as held before StallAfter has passed, once that is proved.
func (s *snapshot) markHeld(states []api.RankState) {
	for r := range s.ranges() {
		if r.staysInCall && r.still >= proofAfter && (states[r.first] == api.Running || states[r.first] == api.Starting) {
			fill(states, r, heldState(r.rank))
		}
	}
}

// markSilent shows a culprit that only computes as silent: it keeps others waiting.
func (s *snapshot) markSilent(states []api.RankState, culprits rankset.Set) {
	for i := range culprits.All() {
		r := &s.ranks[i]
		if states[i] == api.Running && !r.inCall() && min(r.quiet, r.SinceOutput) >= s.StallAfter {
			states[i] = api.Silent
		}
	}
}
