package node

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// A thread has stopped polling when it has not polled for twice as long as it
// ever paused between polls before, within these bounds.
const (
	shortestLapse = 3 * time.Second
	longestLapse  = 2 * time.Minute
)

// A thread that has waited for readEvery is looked up in /proc that often, and
// less often the longer it waits.
const (
	readEvery     = 3500 * time.Millisecond
	longestUnread = 10 * time.Second
)

// A thread that is caught running between its calls is at work there, unless it goes
// to sleep more often than wakesOfWork a second, or spends less than workPerPoll on each poll.
const (
	wakesOfWork = 10
	workPerPoll = 20 * time.Microsecond
	// othersWork is the percent of a core that shows other threads to work while one polls and sleeps.
	othersWork = 50
)

// callClocks gives the probe's counters a time: it remembers when each last moved.
type callClocks struct {
	threads map[int32]*thread
	changes uint64 // of all threads
	movedAt time.Duration
	inside  bool // some thread was in a call that may use the network
	still   bool // some thread stood still between the last two samples
	wasFull bool
}

// thread is the same for one thread.
type thread struct {
	changes, polls uint64
	calling        bool          // in a call, or in a run of failed polls
	since          time.Duration // when those two last changed
	polledAt       time.Duration
	longestPause   time.Duration // between the polls of this run
	ended          bool
	vitals         vitals.Thread
	lastRead       procReading
	woken          bool
	// worked has a bit for each of the last readings, set if it was at work.
	worked, readings uint8
}

// procReading is what /proc last said of a thread, and how its process stood then.
type procReading struct {
	at     time.Duration
	thread wire.Thread
	state  wire.ProcState
	busy   bool
	polls  uint64
	beside bool // other threads had called MPI
}

func newCalls(now time.Duration) callClocks {
	return callClocks{threads: map[int32]*thread{}, movedAt: now}
}

// observe takes in a snapshot, and says what it implies for other signs of life.
func (c *callClocks) observe(snapshot probe.Snapshot, now time.Duration) vitals.Hints {
	var changes uint64
	inside := false
	c.still = len(snapshot.Threads) == 0 && now > c.movedAt
	for _, seen := range snapshot.Threads {
		t := c.thread(seen.TID, now)
		t.observe(seen, now)
		changes += seen.Changes
		c.still = c.still || t.since < now && !t.ended
		inside = inside || t.waiting(seen, now) && !seen.OnFiles
	}
	moved := changes != c.changes
	hints := vitals.Hints{Advancing: moved, InCall: inside, OutsideMPI: !moved && !inside && !c.inside}
	if moved {
		c.movedAt = now
	}
	c.changes, c.inside = changes, inside
	c.forgetOthers(snapshot)
	return hints
}

func (c *callClocks) thread(tid int32, now time.Duration) *thread {
	t := c.threads[tid]
	if t == nil {
		t = &thread{since: now, polledAt: now}
		c.threads[tid] = t
	}
	return t
}

// forgetOthers bounds what is kept for a program that keeps making threads.
func (c *callClocks) forgetOthers(snapshot probe.Snapshot) {
	if len(c.threads) <= len(snapshot.Threads)+1 { // the main thread may be one more
		return
	}
	maps.DeleteFunc(c.threads, func(tid int32, _ *thread) bool {
		return int(tid) != snapshot.PID && !slices.ContainsFunc(snapshot.Threads, func(t probe.Thread) bool { return t.TID == tid })
	})
}

func (t *thread) observe(seen probe.Thread, now time.Duration) {
	calling := seen.Call != ""
	switch {
	case seen.Changes != t.changes || calling != t.calling:
		t.since, t.polledAt, t.longestPause, t.ended = now, now, 0, false
	case seen.Polls != t.polls || seen.Inside:
		t.longestPause, t.polledAt = max(t.longestPause, now-t.polledAt), now
	}
	t.changes, t.polls, t.calling = seen.Changes, seen.Polls, calling
}

func (t *thread) waiting(seen probe.Thread, now time.Duration) bool {
	if !seen.Polling {
		return seen.Call != ""
	}
	return now-t.polledAt <= min(max(2*t.longestPause, shortestLapse), longestLapse)
}

func (t *thread) timed(seen probe.Thread, now time.Duration) wire.Thread {
	timed := seen.Thread
	timed.For = now - t.since
	if seen.Polling && !t.waiting(seen, now) {
		timed.Activity = wire.Activity{Comm: seen.Comm, Position: seen.Position, For: now - t.polledAt}
		timed.Ops, timed.OpsCut = nil, false
	}
	return timed
}

// inspect adds what /proc says of the thread. That is most of a sample's cost, so
// in a long wait it is asked only now and then, or when the process has changed.
func (t *thread) inspect(thread *wire.Thread, process *wire.Rank, pid int, inside, beside bool, now time.Duration) {
	last, busy := t.lastRead, process.SinceCPU == 0
	waited, runs := last.at-t.since, last.thread.State == wire.ProcRunning
	// One that had just woken is taken to go on waking, until it is asked again.
	wakes := thread.Call == "" && !runs && last.thread.Timed && last.thread.SinceCPU == 0
	if thread.Polling || thread.Call == "" && !runs && !wakes {
		waited = min(waited, last.thread.SinceCPU)
	}
	if waited < readEvery || now-last.at >= min(waited, longestUnread) || last.state != process.State || last.busy != busy {
		t.ended = !t.vitals.Describe(thread, pid, now)
		t.woken = t.woken || beside && last.beside && t.vitals.Wakes != 0
		if last.at > 0 {
			t.noteWork(!inside && t.works(thread, process, now-last.at))
		}
		t.lastRead = procReading{now, *thread, process.State, busy, t.polls, beside}
	} else {
		activity, ops, cut := thread.Activity, thread.Ops, thread.OpsCut
		*thread = last.thread
		if thread.Activity, thread.Ops, thread.OpsCut = activity, ops, cut; !wakes && (!busy || activity.Call == "" && !runs) {
			thread.SinceCPU += now - last.at
		}
	}
	thread.Woken, thread.Computes = t.woken, 2*bits.OnesCount8(t.worked) > bits.OnesCount8(t.readings)
}

func (t *thread) works(thread *wire.Thread, process *wire.Rank, elapsed time.Duration) bool {
	if thread.Polling && elapsed*time.Duration(max(process.CPU, 1))/100 < workPerPoll*time.Duration(t.polls-t.lastRead.polls) {
		return false
	}
	if thread.State == wire.ProcRunning && float64(t.vitals.Wakes) < wakesOfWork*elapsed.Seconds() {
		return true
	}
	return thread.Polling && process.CPU >= othersWork
}

func (t *thread) noteWork(works bool) {
	if t.worked, t.readings = t.worked<<1, t.readings<<1|1; works {
		t.worked++
	}
}

func (c *callClocks) describe(beat *wire.Rank, snapshot probe.Snapshot, full bool, pid int, sites *symbols.Sites, view *pythonView, now time.Duration) {
	seen := snapshot.Threads
	if !slices.ContainsFunc(seen, func(t probe.Thread) bool { return int(t.TID) == pid }) {
		seen = append(slices.Clip(seen), probe.Thread{Thread: wire.Thread{TID: int32(pid)}})
	}
	alive := !beat.State.Gone()
	threads := make([]wire.Thread, 0, len(seen))
	for _, one := range seen {
		t := c.thread(one.TID, now)
		timed := t.timed(one, now)
		if full && alive && !t.ended {
			if int(one.TID) == pid {
				t.vitals.Awaited = view.awaited()
			}
			t.inspect(&timed, beat, pid, one.Inside, len(seen) > 1, now)
		}
		if t.ended && alive {
			continue
		}
		// Naming a site reads the program's symbols, which is worth it for a
		// call, and for the last call of a thread that has been away a while.
		if alive && (timed.Call != "" || timed.For > 0) {
			timed.Site = sites.Lookup(pid, one.ReturnAddress)
			view.locate(&timed, one)
		}
		timed.Main = int(one.TID) == pid
		threads = append(threads, timed)
	}

	beat.Activity, beat.Idle = longestWait(threads), now-c.movedAt
	detail := snapshot.Detail
	if detail.Full = full && (detail.Full || beat.Phase == wire.Unseen); detail.Full {
		detail.Threads = threads
		if child := c.thread(int32(pid), now).vitals.Child; child != nil && alive {
			detail.Relatives = []wire.Relative{*child}
		}
	}
	if detail.Full || beat.Phase != wire.Unseen {
		beat.Detail = &detail
	}
}

// longestWait is the activity of the thread that has been in a call for
// longest, or else of the first.
func longestWait(threads []wire.Thread) wire.Activity {
	var longest wire.Activity
	for i, t := range threads {
		if i == 0 || t.Call != "" && (longest.Call == "" || t.For > longest.For) {
			longest = t.Activity
		}
	}
	return longest
}
