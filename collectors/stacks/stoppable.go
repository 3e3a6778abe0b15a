package stacks

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// Stopping a thread makes a system call that it is in return early, or start
// again. /proc names the call of a thread that sleeps, but of one that runs says
// only that. So a running thread is stopped only if, since it last slept, it has spent
// time in its own code or has kept giving the processor away. The second is how MPI
// waits on a crowded node, where a rank may need minutes for one tick of user time.

const (
	// stoppableWithin is how long the threads of one process have to show that.
	stoppableWithin = 1500 * time.Millisecond
	// stoppableFor is how long it then holds, unless the thread sleeps.
	stoppableFor = 2 * time.Second
	// briefTurn is far less than the kernel lets a thread run that has work to do.
	briefTurn = 100 * time.Microsecond
	// briefTurns in a row are no accident.
	briefTurns = 8
	// maxRemembered bounds Sampler.stoppable.
	maxRemembered = 4096
)

var errInSystemCalls = errors.New("it may be in a system call, which stopping it could cut short")

// usage is how a thread had used the processor up to a time.
type usage struct {
	sleeps   int
	turns    int // that ended with the thread still ready to run
	ran      time.Duration
	computed time.Duration // in its own code, in whole ticks
	at       time.Time
}

// readSwitches fills in sleeps and turns, which are 0 for a thread that has gone.
func readSwitches(pid, tid int) usage {
	now := usage{at: time.Now()}
	_, _ = fmt.Sscanf(taskStatusFrom(pid, tid, "voluntary_ctxt_switches"), "%d\nnonvoluntary_ctxt_switches: %d", &now.sleeps, &now.turns)
	return now
}

// readUsage takes the user time that was read just before.
func readUsage(pid, tid int, computed time.Duration) usage {
	now := readSwitches(pid, tid)
	now.computed = computed
	schedstat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/schedstat", pid, tid))
	_, _ = fmt.Sscan(string(schedstat), &now.ran)
	return now
}

// sinceSleep follows a thread from its last sleep.
type sinceSleep struct {
	woke, turned usage
	brief        int
}

// stoppable takes the next reading, and reports whether the thread may be stopped.
func (s *sinceSleep) stoppable(now usage) bool {
	if s.woke.at.IsZero() || now.sleeps != s.woke.sleeps {
		*s = sinceSleep{woke: now, turned: now}
	}
	// However many turns lie between two readings, they count as one: a writer whose
	// reader keeps taking the processor from it has brief turns too, but in bursts.
	switch ran := now.ran - s.turned.ran; {
	case ran >= briefTurn:
		s.turned, s.brief = now, 0
	case ran > 0 && now.turns > s.turned.turns:
		s.turned = now
		s.brief++
	}
	return now.computed > s.woke.computed || s.brief >= briefTurns
}

func (s *Sampler) stillStoppable(tid int, now usage) bool {
	then, known := s.stoppable.Peek(tid)
	return known && now.sleeps == then.sleeps && now.at.Sub(then.at) < stoppableFor
}
