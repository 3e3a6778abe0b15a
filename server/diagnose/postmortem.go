package diagnose

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// Two deaths that are closer than this cannot be put in order: a forwarder may have to wait
	// for a core, and each node's times are dated by when its batch arrives.
	orderOnNode      = 100 * time.Millisecond
	orderAcrossNodes = 500 * time.Millisecond
	// dyingFor is how long after a death a launcher is given to end the other ranks.
	dyingFor = 10 * time.Second
	// advancedWithin is how lately a launch must have moved to count as advancing when it was ended.
	advancedWithin = 10 * time.Second
)

// Crash is the ranks that died first by themselves, grouped by how.
type Crash struct {
	Ways []rankset.Set
	// Victims were ended as a result, and Later died by themselves too.
	Victims, Later rankset.Set
	// Unseen is set if the first may have been a rank whose end was not seen.
	Unseen rankset.Set
	// Absent had not come to the call of PyTorch's that failed in the first, as by a timeout.
	Absent rankset.Set
}

// Dying is a launch in which a rank has just died.
type Dying struct{ Ranks rankset.Set }

// Starved is a launch whose job ran out of memory, when no rank was seen to be killed for it.
type Starved struct {
	Largest   int32
	MemoryMiB uint32 // 0 if no rank's is known
}

// Ended is a launch that is over, and did not crash.
type Ended struct {
	Failed []Role
	// Stopped were ended from outside, and Unseen were not seen to end.
	Stopped, Unseen rankset.Set
	// Killed are the first that were seen to die of SIGKILL, if that may have been either a crash or the step's end.
	Killed          rankset.Set
	Advancing, Idle bool
	// Unjudged is set if it may have been held up, for all that anyone has looked.
	Unjudged bool
}

// aftermath is all ranks by the manner of their end.
type aftermath [fault + 1]rankset.Set

func (s *snapshot) aftermath() (a aftermath) {
	for r := range s.ranges() {
		a[r.manner()].AddRange(r.first, r.last)
	}
	return a
}

func (a *aftermath) between(least, most manner) (ranks rankset.Set) {
	for _, set := range a[least : most+1] {
		ranks = ranks.Union(set)
	}
	return ranks
}

// dying keeps a crash from passing for a hang while the launcher ends the other ranks.
func (s *snapshot) dying() *Diagnosis {
	ranks := s.where(func(r *rank) bool {
		return r.died && r.manner() != done && s.now.Sub(r.death().At) < dyingFor
	})
	if ranks.Empty() || s.serial {
		return nil
	}
	a := s.aftermath()
	if first, _ := s.firstToDie(&a); !first.Empty() {
		ranks = first
	}
	return unknown(Dying{ranks})
}

// postMortem is for a launch whose ranks have all gone, or that is over.
func (s *snapshot) postMortem() *Diagnosis {
	a := s.aftermath()
	first, top := s.firstToDie(&a)
	switch {
	case !s.isCrash(&a, first, top):
		return s.ended(&a)
	case s.End == nil && s.Scheduled && top <= killed:
		return unknown(Dying{first}) // a cancel can look the same, and the scheduler will say
	case s.mayBeSwept():
		d := s.ended(&a)
		e := d.Evidence.(Ended)
		e.Killed = first
		d.Health, d.Evidence = api.Unknown, e
		return d
	}
	e := Crash{Ways: s.byWay(first), Victims: a.between(victim, killed).Minus(first), Later: a.between(deliberate, fault).Minus(first)}
	d := &Diagnosis{Health: api.Crashed, Kind: api.Crash, Culprits: first, ended: e.Victims}
	// With no mpirun to say which ranks it ends, a SIGKILL may be srun's answer to an unseen death.
	if top <= consequence && top != quit || top == killed && !s.anyEndedBy(wire.ByLauncher) && a[consequence].Empty() {
		e.Unseen, e.Victims = a[unseen], e.Victims.Minus(a[unseen])
	}
	if top == consequence && s.runtime == calls.Torch {
		e.Absent = s.timedOutOn(first.First(), e.Victims)
	}
	d.Evidence = e
	return d
}

// firstToDie returns the ranks of which any may have been the first, and the greatest of their manners.
func (s *snapshot) firstToDie(a *aftermath) (first rankset.Set, top manner) {
	candidates := a.between(signalled, fault)
	if s.runtime == calls.Torch {
		if first, top := s.firstToLeaveTorch(a); top == quit {
			return first, top
		} else if !first.Empty() {
			candidates = first
		}
	}
	var earliest *rank
	var since time.Time
	for i := range candidates.All() {
		if at := s.ranks[i].death().At; !at.IsZero() && (earliest == nil || at.Before(since)) {
			earliest, since = &s.ranks[i], at
		}
	}
	var early aftermath
	for i := range candidates.All() {
		r, margin := &s.ranks[i], orderAcrossNodes
		if earliest != nil && r.node == earliest.node {
			margin = orderOnNode
		}
		if at := r.death().At; at.IsZero() || at.Sub(since) <= margin {
			early[r.manner()].Add(i)
			top = max(top, r.manner())
		}
	}
	// srun answers an exit or an error with SIGKILL to all the others.
	if top == killed && !early[quit].Empty() {
		return early[quit], quit
	}
	if top == killed && early[killed].Len() > 1 && early[consequence].Len() == 1 {
		return early[consequence], consequence
	}
	if earliest == nil || top == fault || top == deliberate && earliest.manner() == consequence {
		return early[top], top
	}
	return early[top].Union(early[earliest.manner()]), top
}

func (s *snapshot) isCrash(a *aftermath, first rankset.Set, top manner) bool {
	switch {
	case first.Empty():
		return false
	case top >= deliberate:
		return true
	case s.End.interrupted():
		return false
	case top == killed && first.Len() > 1 && !a[unseen].Empty() && !s.anyEndedBy(wire.ByLauncher) &&
		first.Minus(s.where(func(r *rank) bool { return r.death().Inside })).Empty():
		return false // they were killed as they waited, so the first is among the others
	case top == killed && s.Scheduled && s.End != nil && (s.End.State == wire.Failed || s.End.State == wire.Completed):
		return true
	case top == killed:
		return !s.anyEndedBy(wire.WithJob) && (a[killed].Len() < len(s.ranks) || len(s.ranks) == 1) || s.anyEndedBy(wire.ByLauncher)
	case top == quit:
		return !a[victim].Empty() || !a.between(consequence, killed).Empty() || !a[unseen].Empty() && s.End != nil && s.End.State == wire.Failed
	case top == signalled: // only a forwarder can say that the signal was not the launcher's
		return s.anyEndedBy(wire.ByLauncher) && !first.Intersect(s.where(func(r *rank) bool { return r.died })).Empty()
	}
	return true
}

// mayBeSwept reports whether SIGKILL is all that was seen to end any rank. Slurm kills a step's processes one
// by one, so a forwarder can see its rank die whether that has brought on the step's end, or is a part of it.
// A launcher's daemon is older than its ranks, and is killed before them.
func (s *snapshot) mayBeSwept() bool {
	signs := s.where(func(r *rank) bool {
		switch d := r.death(); r.manner() {
		case done, unseen:
			return false
		case killed:
			return d.Outlived
		case signalled: // a collector outside the step sees the SIGKILL of a rank whose forwarder is dead
			return unix.Signal(d.Number) != unix.SIGKILL
		}
		return true
	})
	return s.KillsSteps && signs.Empty() && (s.End == nil || s.End.Reason != wire.MemoryLimit)
}

func (s *snapshot) anyEndedBy(who wire.EndedBy) bool {
	return !s.where(func(r *rank) bool { return r.died && r.Detail.Death.EndedBy == who }).Empty()
}

// byWay groups ranks that died alike, the earliest first.
func (s *snapshot) byWay(ranks rankset.Set) (ways []rankset.Set) {
	type way struct {
		how               api.Cause
		number            uint8
		code              int32
		exception, inside string
		site, lastSite    wire.Site
	}
	index := map[way]int{}
	for i := range ranks.All() {
		d := s.ranks[i].death()
		key := way{how: d.How, code: d.Code, exception: d.Exception, site: d.Site}
		if d.How == api.BySignal || d.How == api.ByExit {
			key.number = d.Number
		}
		if d.Inside {
			key.inside, key.lastSite = d.LastCall, d.LastSite
		}
		if _, known := index[key]; !known {
			index[key], ways = len(ways), append(ways, rankset.Set{})
		}
		ways[index[key]].Add(i)
	}
	slices.SortStableFunc(ways, func(a, b rankset.Set) int {
		x, y := &s.ranks[a.First()], &s.ranks[b.First()]
		return cmp.Or(cmp.Compare(y.manner(), x.manner()), x.death().At.Compare(y.death().At))
	})
	return ways[:min(len(ways), maxRoles)]
}

func (s *snapshot) ended(a *aftermath) *Diagnosis {
	e := Ended{Unseen: a[unseen], Stopped: a[victim].Union(a[signalled]).Union(a[killed]).Union(a[consequence])}
	failed := a[done].Intersect(s.where(func(r *rank) bool { return s.stateOf(r) == api.Failed }))
	e.Failed = s.roles(failed)
	d := &Diagnosis{Health: api.OK, ended: e.Stopped.Union(e.Unseen)}
	if s.End != nil && s.End.Presumed {
		d.ended = e.Stopped
	}
	cut := e.Stopped.Union(e.Unseen)
	switch {
	case cut.Empty() || s.End == nil:
	case s.End.Reason == wire.MemoryLimit:
		d.Health, d.Kind, d.Evidence = api.Crashed, api.Crash, s.starved()
		return d
	case !e.Unseen.Empty() && (s.End.Reason == wire.NodeFailure || s.End.Reason == "" && s.End.State == wire.Failed):
		d.Health = api.Unknown
	}
	e.Advancing, e.Idle = s.wasAdvancing(cut), !cut.Empty()
	if e.Unjudged = d.Health == api.OK && !cut.Empty() && !e.Advancing && s.End != nil && (s.End.Unjudged || s.Sparse()); e.Unjudged {
		d.Health = api.Unknown
	}
	for i := range cut.All() {
		e.Idle = e.Idle && s.ranks[i].Rank != nil && s.lifeless(&s.ranks[i])
	}
	d.Evidence = e
	return d
}

// wasAdvancing goes by steps if there are any, since ranks can exchange messages and get nowhere.
func (s *snapshot) wasAdvancing(ranks rankset.Set) bool {
	if p := s.progress(); p != nil {
		return p.SinceStep < max(advancedWithin, 2*p.LongestStep)
	}
	for i := range ranks.All() {
		if r := &s.ranks[i]; r.Rank != nil && r.phase == wire.Active && r.Idle < advancedWithin {
			return true
		}
	}
	return false
}

func (s *snapshot) starved() (e Starved) {
	for i := range s.ranks {
		if r := &s.ranks[i]; r.Rank != nil {
			if held := max(r.RSSMiB, r.death().MemoryMiB); held > e.MemoryMiB {
				e = Starved{int32(i), held}
			}
		}
	}
	return e
}

// markEnds shows each rank as it ended, which its last heartbeat may not.
func markEnds(d *Diagnosis) {
	for rank := range d.ended.All() {
		d.States[rank] = api.Ended
	}
	if e, crashed := d.Evidence.(Crash); crashed {
		for rank := range d.Culprits.Union(e.Later).All() {
			d.States[rank] = api.Failed
		}
	}
}

// forgetWaits drops what only says that the ranks were killed with their collectors.
func (s *snapshot) forgetWaits(d *Diagnosis) {
	clear(d.Waiting)
	if d.Findings.Unreported = (rankset.Set{}); s.End.Reason != wire.NodeFailure {
		d.Findings.Lost = Lost{}
	}
}
