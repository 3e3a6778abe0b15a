package diagnose

import (
	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// usesMPI reports whether a rank has been seen to start it.
func (s *snapshot) usesMPI() bool {
	for r := range s.ranges() {
		if r.Rank != nil && (r.phase != wire.BeforeInit && r.phase != wire.Unseen || r.node.Library != "") {
			return true
		}
	}
	return false
}

// mayIdle reports whether it is no trouble that the launch does nothing, as with a shell or a notebook.
func (s *snapshot) mayIdle() bool {
	return s.serial && !s.Own.StallAfter && !s.Own.HungAfter && !s.Own.Steps
}

// silence finds a launch in which nobody waits in MPI, and nothing happens.
func (s *snapshot) silence() *Diagnosis {
	if !s.idling.Awaited.Empty() { // ranks can wait in their sleep
		return nil
	}
	var silent, stopped rankset.Set
	active, held, blocked := s.someUnheard, forever, forever
	for r := range s.ranges() {
		switch {
		case r.freshness != fresh || r.state.Gone():
		case r.waits && r.quiet < s.StallAfter:
			active = true
		default:
			for i := r.first; i <= r.last; i++ {
				one := &s.ranks[i]
				if !s.lifeless(one) && (r.activity.Kind != wire.Local || !r.inCall() || r.quiet < s.StallAfter) {
					active = true
					continue
				}
				if silent.Add(i); r.state == wire.ProcStopped && r.node.Source == wire.FromProcess {
					stopped.Add(i)
				}
				held, blocked = min(held, r.quiet, one.SinceOutput, one.SinceCPU), min(blocked, s.blockedFor(one))
			}
		}
	}
	// Without MPI detail, ranks that spin beside a stopped one may be waiting for it.
	if active {
		silent = stopped
	}
	if silent.Empty() {
		return nil
	}
	d := &Diagnosis{Kind: api.Silence, Held: held, Evidence: Silence{silent, s.roles(silent), active}}
	if silent.Len() < len(s.ranks) {
		d.Culprits = silent
	}
	switch {
	case active:
		d.Health = api.Stalled
		return d
	case s.mayIdle():
	case blocked >= s.StallAfter:
		return s.timed(d, blocked)
	case s.serial && s.Own.StallAfter: // it was asked for, and has no other use
		return s.timed(d, forever)
	case s.patiently(d) != nil:
		return d
	}
	s.idling = Idling{Ranks: silent, For: held, Roles: s.roles(silent)}
	return nil
}
