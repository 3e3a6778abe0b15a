package diagnose

import (
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Judge diagnoses a launch as of now. The states are indexed by rank. On frames
// from history, which have no detail, it proves nothing.
func Judge(launch Launch, now time.Time, limits Limits) (api.Verdict, []api.RankState) {
	return newScene(launch, now, limits).judge()
}

func (s *scene) judge() (api.Verdict, []api.RankState) {
	states := make([]api.RankState, len(s.ranks))
	for r := range s.runs() {
		fill(states, r, s.stateOf(r.rank))
	}
	v := s.verdict()
	if v.Proved {
		s.markHeld(states)
	}
	s.markSilent(states, v.Culprits)
	if v.Kind == "" {
		v.Kind = api.NoTrouble
	}
	if v.Source == "" {
		v.Source = s.source()
	}
	v.Waiting, v.Groups, v.Findings = s.waiting(), s.groups(states, v.Culprits), s.findings()
	v.Settling = s.settling()
	return v, states
}

func (s *scene) verdict() api.Verdict {
	remaining := s.where(func(r *rank) bool { return r.hearing != fresh || !r.state.Gone() })
	switch {
	case len(s.Nodes) == 0 || len(s.ranks) == 0:
		return api.Verdict{Health: api.Unknown, Summary: "No rank has reported yet."}
	case remaining.Empty():
		return s.allGone()
	case s.Suspended:
		return api.Verdict{Health: api.Unknown, Paused: true, Summary: "The job is suspended, and its clocks are paused."}
	case s.heardAmong(remaining) == 0:
		return s.unheard()
	}
	if paused := s.looksSuspended(); paused != "" {
		return api.Verdict{Health: api.Unknown, Paused: true, Summary: paused + ", as in a suspended job. Its clocks are paused."}
	}
	if v, found := s.proof(); found {
		v.Health, v.Proved = api.Hung, true
		return v
	}
	if s.overdue > 0 {
		return s.unheard()
	}
	for _, suspect := range []func() (api.Verdict, bool){s.suspicion, s.silence} {
		if v, found := suspect(); found {
			return v
		}
	}
	return api.Verdict{Health: api.OK, Summary: s.healthText(remaining)}
}

func (s *scene) heardAmong(ranks rankset.Set) (heard int) {
	for r := range s.runsAmong(ranks) {
		if r.hearing == fresh {
			heard += r.size()
		}
	}
	return heard
}

func (s *scene) allGone() api.Verdict {
	failed := s.where(func(r *rank) bool { return s.stateOf(r) == api.Failed })
	if failed.Empty() {
		return api.Verdict{Health: api.OK, Summary: pick(len(s.ranks) > 1, capital(everyRank(len(s.ranks)))+" have", "The rank has") + " finished."}
	}
	roles, _ := s.roles(failed)
	return api.Verdict{Health: api.OK, Summary: fmt.Sprintf("Every rank has ended; %s %s.", s.placed(roles[0].Ranks), roles[0].Doing)}
}

func (s *scene) unheard() api.Verdict {
	ranks := s.where(func(r *rank) bool { return r.hearing != fresh })
	return api.Verdict{Health: api.Unknown, Summary: fmt.Sprintf("There is no fresh data from %s, so nothing is claimed.", s.placed(ranks))}
}

// looksSuspended says what makes a launch look suspended, if anything does.
// Not every job has a scheduler that tells us.
func (s *scene) looksSuspended() string {
	allStopped := func(among func(*rank) bool) bool {
		found := false
		for i := range s.ranks {
			if r := &s.ranks[i]; r.hearing == fresh && !r.state.Gone() && among(r) {
				if r.state != wire.ProcStopped {
					return false
				}
				found = true
			}
		}
		return found
	}
	switch first := s.ranks[0].node; {
	case allStopped(func(*rank) bool { return true }) && !s.someLeft():
		return "Every rank is stopped"
	case first != nil && len(s.Nodes) > 1 && s.ranks[0].SinceCPU < s.FirstNodePause &&
		allStopped(func(r *rank) bool { return r.node == first }):
		return "Every rank on the first node, " + first.Name + ", is stopped"
	}
	return ""
}

func (s *scene) someLeft() bool { return !s.where(hasLeft).Empty() }

func (s *scene) suspicion() (api.Verdict, bool) {
	if s.longestWait < s.StallAfter {
		return api.Verdict{}, false
	}
	w := newWaits(s, suspecting)
	if m := s.findMismatch(rankset.Of(w.starts...)); m != nil {
		return s.timed(s.explainMismatch(m)), true
	}
	h := w.suspect()
	if h == nil {
		return api.Verdict{}, false
	}
	v := h.explain()
	if s.source() != wire.FromStacks || h.cause > matchingCalls || h.cause == finished {
		return s.timed(v), true
	}
	// Stacks alone must never get a job cancelled, however long they stay the same.
	v.Health = api.Stalled
	v.Summary += " Seen from stacks alone: without the probe, a fast loop of the same call cannot be ruled out."
	return v, true
}

// timed gives a suspected hang its health.
func (s *scene) timed(v api.Verdict) api.Verdict {
	v.Health = api.Stalled
	if v.HeldSeconds >= (s.StallAfter + s.HungAfter).Seconds() {
		v.Health = api.Hung
	}
	return v
}

// silence finds a launch in which nobody waits in MPI, and nothing happens.
func (s *scene) silence() (api.Verdict, bool) {
	var silent, stopped rankset.Set
	active := s.blinded
	held := time.Duration(1<<63 - 1)
	for i := range s.ranks {
		r := &s.ranks[i]
		switch {
		case r.hearing != fresh || r.state.Gone():
		case !s.lifeless(r) && (r.activity.Kind != wire.Local || !r.inCall() || r.quiet < s.StallAfter):
			active = true
		case r.state == wire.ProcStopped && r.node.Source == wire.FromProcess:
			stopped.Add(int32(i))
			fallthrough
		default:
			silent.Add(int32(i))
			held = min(held, r.quiet, r.SinceOutput)
		}
	}
	// Without MPI detail, ranks that spin beside a stopped one may be waiting for it.
	if active {
		silent = stopped
	}
	if silent.Empty() {
		return api.Verdict{}, false
	}
	roles, predicates := s.roles(silent)
	v := api.Verdict{Kind: api.Silence, HeldSeconds: held.Seconds(), NextStep: predicates[0].next}
	v.Summary = fmt.Sprintf("%s, with no progress, output or file I/O for %s.", capital(s.tell(roles, silent)), units.Span(held))
	if silent.Len() < len(s.ranks) {
		v.Culprits, v.Roles = silent, roles
	}
	if active {
		v.Health = api.Stalled
		v.Summary += " The other ranks are busy, but without MPI detail we cannot see whether they advance."
		return v, true
	}
	return s.timed(v), true
}

func (s *scene) healthText(remaining rankset.Set) string {
	count := s.heardAmong(remaining)
	text := fmt.Sprintf("%d of %d ranks are running", count, len(s.ranks))
	switch {
	case s.blinded:
		text = fmt.Sprintf("We hear %d of %d ranks", count, len(s.ranks))
	case len(s.ranks) == 1:
		text = "The rank is running"
	case count == len(s.ranks):
		text = capital(everyRank(count)) + " are running"
	}
	if s.longestWait >= s.StallAfter {
		return text + ". Some have waited long, but for ranks that are making progress."
	}
	return text + ", and none is held up."
}

// markHeld shows ranks as held before StallAfter has passed, once that is proved.
func (s *scene) markHeld(states []api.RankState) {
	for r := range s.runs() {
		if r.sits && r.still >= proofAfter && (states[r.first] == api.Running || states[r.first] == api.Starting) {
			fill(states, r, heldState(r.rank))
		}
	}
}

// markSilent shows a culprit that only computes as silent: it keeps others waiting.
func (s *scene) markSilent(states []api.RankState, culprits rankset.Set) {
	for i := range culprits.All() {
		r := &s.ranks[i]
		if states[i] == api.Running && !r.inCall() && min(r.quiet, r.SinceOutput) >= s.StallAfter {
			states[i] = api.Silent
		}
	}
}
