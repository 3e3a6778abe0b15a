package vitals

import (
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Thread follows one thread's use of the CPU. The zero value is ready.
type Thread struct {
	last          proc.Stat
	lastAt, cpuAt time.Duration
	sampled       bool
	// asked is not nil while a look at what the thread is blocked in has not returned.
	asked chan proc.Blocked
}

// patience is how long that look is waited for.
const patience = 20 * time.Millisecond

// Describe fills in the thread's State, SinceCPU, and what it is blocked in.
// It reports false if the thread has ended.
func (t *Thread) Describe(thread *wire.Thread, pid int, now time.Duration) bool {
	stat, err := proc.ReadThread(pid, int(thread.TID))
	if err != nil {
		return !proc.IsGone(err)
	}
	runnable := stat.State == wire.ProcRunning && t.last.State == wire.ProcRunning
	if !t.sampled || runnable || Busy(stat.CPU-t.last.CPU, now-t.lastAt) {
		t.cpuAt = now
	}
	thread.State, thread.SinceCPU = stat.State, now-t.cpuAt
	if stat.Traced && !t.last.Traced {
		thread.State = t.last.State
	}
	t.last, t.lastAt, t.sampled = stat, now, true

	blocked := t.blocked(pid, int(thread.TID), stat.State)
	thread.Syscall, thread.Target, thread.Wchan = blocked.Syscall, blocked.Target, blocked.Wchan
	return true
}

// blocked reads the process's memory, whose lock a thread that is stuck in the
// kernel may hold. That must not hold the caller up.
func (t *Thread) blocked(pid, tid int, state wire.ProcState) proc.Blocked {
	if state != wire.ProcInKernel {
		t.asked = nil
		return proc.ReadBlocked(pid, tid, state)
	}
	wait := time.Duration(0)
	if t.asked == nil {
		asked := make(chan proc.Blocked, 1)
		go func() { asked <- proc.ReadBlocked(pid, tid, state) }()
		t.asked, wait = asked, patience
	}
	select {
	case blocked := <-t.asked:
		t.asked = nil
		return blocked
	case <-time.After(wait):
		return proc.Blocked{}
	}
}
