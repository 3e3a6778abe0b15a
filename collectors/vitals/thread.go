package vitals

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Thread follows one thread's use of the CPU. The zero value is ready.
type Thread struct {
	last          proc.Stat
	lastAt, cpuAt time.Duration
	sampled       bool
	// Sleeps counts those of the thread and of the children that it waits for. Only a change means anything.
	Sleeps uint64
	// Wakes is by how much it had changed at the last look.
	Wakes uint64
	// Child is what the thread waited for then, if anything.
	Child *wire.Relative
	// Awaited, if the caller knows them, are the children that have the work that the thread waits for.
	// That it wakes to ask for it, and its other children to ask for more, is then no sign of life.
	Awaited []int
	// asked is not nil while a look at what the thread is blocked in has not returned.
	asked chan proc.Blocked
}

// patience is how long that look is waited for.
const patience = 20 * time.Millisecond

// Resumed returns a thread that had not woken for a time, when it had slept so often.
func Resumed(sleeps uint64, since, now time.Duration) Thread {
	return Thread{Sleeps: sleeps, cpuAt: now - since, lastAt: now}
}

// Describe fills in the thread's State, SinceCPU, Signal, and what it is blocked in.
// It reports false if the thread has ended.
func (t *Thread) Describe(thread *wire.Thread, pid int, now time.Duration) bool {
	stat, err := proc.ReadThread(pid, int(thread.TID))
	if err != nil {
		return !proc.IsGone(err)
	}
	status, blocked := proc.ReadStatus(pid, int(thread.TID)), t.blocked(pid, int(thread.TID), stat.State)
	thread.Syscall, thread.Target, thread.Wchan = blocked.Syscall, blocked.Target, blocked.Wchan
	thread.Timed, thread.Joins, thread.Signal = blocked.Timed, blocked.Joins, uint8(status.Handles)

	var below family
	switch outside := int(thread.TID) == pid && thread.Call == ""; {
	case outside && len(t.Awaited) > 0:
		members := slices.Clone(t.Awaited)
		for _, child := range t.Awaited {
			members = append(members, proc.Descendants(child, maxHelpers)...)
		}
		below = familyOf(members)
		thread.Timed, status.Sleeps = below.timed, 0
	case outside && stat.State == wire.ProcSleeping && mayAwaitChild(blocked):
		below = familyOf(proc.Descendants(pid, maxHelpers))
		thread.Timed = thread.Timed || below.timed
	}
	sleeps := status.Sleeps + below.sleeps
	first := !t.sampled && (sleeps != t.Sleeps || sleeps == 0)
	t.Sleeps, t.Wakes, t.Child = sleeps, sleeps-t.Sleeps, below.last
	runnable := stat.State == wire.ProcRunning && t.last.State == wire.ProcRunning || below.runs
	if first || runnable || thread.Call == "" && t.Wakes != 0 || t.sampled && Busy(stat.CPU-t.last.CPU, now-t.lastAt) {
		t.cpuAt = now
	}
	thread.State, thread.SinceCPU = stat.State, now-t.cpuAt
	if stat.Traced && !t.last.Traced {
		thread.State = t.last.State
	}
	t.last, t.lastAt, t.sampled = stat, now, true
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
