package stacks

import (
	"errors"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
)

// Stopping a thread makes a system call that it is in return early, or start
// again. /proc names the call of a thread that sleeps, but of one that runs says
// only that. So a running thread is stopped only once it has spent time in its own
// code, and has not slept since.

const (
	// calmWithin is how long the threads of one process have to show that.
	calmWithin = 1500 * time.Millisecond
	// calmLasts is how long it then holds, unless the thread sleeps.
	calmLasts = 2 * time.Second
	// maxRemembered bounds Sampler.calm. A full map is emptied.
	maxRemembered = 4096
)

var errInSystemCalls = errors.New("it is busy in system calls, which stopping it could cut short")

// pulse is how often a thread had slept, and how much it had computed, at a time.
type pulse struct {
	sleeps   int
	computed time.Duration
	at       time.Time
}

func readPulse(pid, tid int) (pulse, error) {
	stat, err := proc.ReadThread(pid, tid)
	sleeps, _ := strconv.Atoi(taskField(pid, tid, "voluntary_ctxt_switches")) // 0 if it has gone
	return pulse{sleeps, stat.UserCPU, time.Now()}, err
}

// rememberCalm is called while the thread is held, which counts as a sleep.
func (s *Sampler) rememberCalm(pid, tid int) {
	now, _ := readPulse(pid, tid) // then it matches no later pulse
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.calm) >= maxRemembered {
		clear(s.calm)
	}
	s.calm[tid] = now
}

func (s *Sampler) stillCalm(tid int, now pulse) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	then, known := s.calm[tid]
	return known && now.sleeps == then.sleeps && now.at.Sub(then.at) < calmLasts
}
