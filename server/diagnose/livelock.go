package diagnose

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// pauseInSteps is how many of its longest steps a program may pause for.
const pauseInSteps = 8

// Progress is the count of the first rank that has one.
type Progress struct {
	Rank int32
	wire.Counter
	SampledAt time.Time
}

func (s *snapshot) progress() *Progress {
	for r := range s.ranges() {
		if r.countsSteps {
			return &Progress{r.first, r.Counter, r.node.SampledAt}
		}
	}
	return nil
}

// stepsPause is how long every rank that counts steps has been without one, if that is far
// longer than any has been before, and otherwise 0.
func (s *snapshot) stepsPause() time.Duration {
	pause, longest := forever, time.Duration(0)
	for i := range s.where(func(r *rank) bool { return r.countsSteps && !r.state.Gone() }).All() {
		r := &s.ranks[i]
		if r.freshness != fresh {
			return 0
		}
		pause, longest = min(pause, s.sinceResuming(r, r.SinceStep)), max(longest, r.LongestStep)
	}
	if longest == 0 || pause/pauseInSteps < longest {
		return 0
	}
	return pause
}

// livelock finds a launch that keeps busy, when its steps have stopped.
func (s *snapshot) livelock() *Diagnosis {
	if s.serial && !s.Own.Steps && !s.Own.BusyAfter || !s.serial && !s.advancing {
		return nil
	}
	pause := s.stepsPause()
	if pause == 0 || pause < s.BusyAfter || s.someUnheard {
		return nil
	}
	e := Livelock{Progress: *s.progress()}
	computing := 0
	for i := range s.ranks {
		switch r := &s.ranks[i]; {
		case r.state.Gone():
		case r.SinceFileIO < s.BusyAfter || r.inCall() && s.traits(r.activity.Call).OnFiles:
			return nil
		case s.serial || r.Idle < min(s.StallAfter, pause/2):
			e.Ranks.Add(int32(i))
		case s.computes(r):
			computing++
		}
	}
	if e.Ranks.Empty() || 2*computing > len(s.ranks) {
		return nil
	}
	e.Loop = s.loopOf(e.Ranks, e.Progress.Rank)
	return s.patiently(&Diagnosis{Kind: api.Livelock, Held: pause, Evidence: e})
}

// loopOf returns the calls that the counting rank repeats, or else one that most of the ranks are in.
func (s *snapshot) loopOf(ranks rankset.Set, counting int32) []wire.Op {
	if d := s.ranks[counting].Detail; d != nil && len(d.Loop) > 0 {
		return d.Loop
	}
	inside := ranks.Intersect(s.where(func(r *rank) bool { return r.visible && r.inCall() }))
	if inside.Empty() {
		return nil
	}
	a := s.ranks[s.mostAlike(inside, func(a, b *wire.Activity) bool { return a.Call == b.Call && a.Site == b.Site }).First()].activity
	return []wire.Op{{Call: a.Call, Site: a.Site}}
}

// sideThreads finds a launch whose main threads are all blocked, while others of its
// threads keep calling MPI and do nothing else.
func (s *snapshot) sideThreads() *Diagnosis {
	if !s.advancing || s.someUnheard {
		return nil
	}
	var e SideThreads
	held, woken := forever, false
	for i := range s.ranks {
		r := &s.ranks[i]
		if r.state.Gone() {
			continue
		}
		main := s.blockedMain(r)
		if main == nil {
			return nil
		}
		held, woken = min(held, s.sinceResuming(r, main.SinceCPU)), woken || main.Woken
		// One that waits for a lock waits for another thread, and so perhaps for another rank.
		if e.Ranks.Add(int32(i)); main.Syscall != "futex" {
			e.Apart.Add(int32(i))
		}
	}
	if 2*e.Apart.Len() > e.Ranks.Len() {
		e.Apart = rankset.Set{}
	}
	d := &Diagnosis{Kind: api.Silence, Held: held}
	if !e.Apart.Empty() {
		for i := range e.Apart.All() {
			r := &s.ranks[i]
			r.thread = s.blockedMain(r)
			r.activity = &r.thread.Activity
		}
		d.Kind, d.Culprits, e.Roles = api.MissingRank, e.Apart, s.roles(e.Apart)
	}
	// A main thread that has never woken may have left all the work to the others.
	switch d.Evidence = e; {
	case held < s.StallAfter || !woken && e.Apart.Empty():
		return nil
	case woken && !e.Apart.Empty():
		return s.timed(d, forever)
	}
	return s.patiently(d)
}

// blockedMain returns a rank's main thread if that is blocked, and the rank does no work.
func (s *snapshot) blockedMain(r *rank) *wire.Thread {
	if !r.threaded() || s.computes(r) || r.SinceFileIO < s.StallAfter || r.HasStep && r.SinceStep < max(s.StallAfter, 2*r.LongestStep) {
		return nil
	}
	i := slices.IndexFunc(r.Detail.Threads, func(t wire.Thread) bool {
		return t.Main && t.Call == "" && t.State != wire.ProcRunning && !t.Timed && !t.Joins && t.SinceCPU >= s.StallAfter
	})
	if i < 0 {
		return nil
	}
	return &r.Detail.Threads[i]
}
