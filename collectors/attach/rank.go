package attach

import (
	"time"

	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// keptSamples is how many samples a stack is compared over.
	keptSamples = 5
	// pollMemory is how long a rank that was seen polling still counts as doing
	// so while it is caught between polls.
	pollMemory = 3 * time.Second
	// messageKiB a second through read and write calls are taken for messages on
	// a socket. A library's own timers and wake-ups move far less.
	messageKiB = 8
)

// rank derives one process's heartbeats from its stacks.
type rank struct {
	number    int32
	usesMPI   bool
	torch     bool
	hasPolled bool
	vitals    *vitals.Tracker
	main      vitals.Thread
	thread    wire.Thread // as last described
	samples   []stacks.Sample
	phase     wire.Phase

	activity wire.Activity
	mark     stacks.Mark
	// since is when the activity began as far as is known, and seenAt when the
	// rank was last caught in its call.
	since, seenAt time.Duration
}

func follow(c candidate, now time.Duration) *rank {
	return &rank{
		number: c.place.Rank, usesMPI: c.library != "" || c.place.FromTorch(), torch: c.place.FromTorch(), phase: wire.Unseen, since: now,
		vitals: vitals.Track(c.pid, c.stat.Started, now), thread: wire.Thread{TID: int32(c.pid)},
	}
}

// signsOfLife reads /proc, before stopping the rank for its stack disturbs that.
func (r *rank) signsOfLife(now time.Duration) wire.Rank {
	inMessages := r.activity.Call != "" && !calls.Named(r.activity.Call).OnFiles
	beat := r.vitals.Sample(now, vitals.Hints{OutsideMPI: !inMessages, InCall: inMessages})
	beat.Rank = r.number
	if !beat.State.Gone() {
		r.main.Describe(&r.thread, r.vitals.PID(), now)
	}
	// A thread that waits for Gloo sleeps until the wait is over.
	woke := calls.Named(r.activity.Call).Runtime == calls.Torch && r.activity.Kind != wire.Init && r.main.Wakes != 0
	if woke || inMessages && !r.activity.Polling && beat.ReadKiB+beat.WriteKiB >= messageKiB {
		r.since = now
	}
	return beat
}

// addStacks completes a heartbeat from a sample, and returns the rank's stack.
func (r *rank) addStacks(beat *wire.Rank, sample stacks.Sample, now time.Duration) wire.Stack {
	r.samples = append(r.samples[max(0, len(r.samples)+1-keptSamples):], sample)
	if len(sample.Threads) > 0 {
		r.observe(&sample.Threads[0], now)
	}
	beat.Phase, beat.Idle, beat.Torch = r.phase, now-r.since, r.torch
	if !beat.State.Gone() {
		beat.Activity = r.activity
		beat.For = now - r.since
		if beat.Call == "" && len(sample.Threads) > 0 {
			beat.Site = sample.Threads[0].Python.Site()
			beat.Here = beat.Site.Line > 0
		}
		r.thread.Activity = beat.Activity
		beat.Detail = &wire.Detail{Full: true, Threads: []wire.Thread{r.thread}, PendingCut: true, TrafficCut: true, Relatives: r.followChildren(sample)}
	}
	return stacks.Summarize(r.number, r.samples)
}

// followChildren returns the one that the rank waits for, and notes the workers to look at next time.
func (r *rank) followChildren(sample stacks.Sample) (awaited []wire.Relative) {
	r.main.Awaited = nil
	if r.main.Child != nil {
		awaited = []wire.Relative{*r.main.Child}
	}
	for _, thread := range sample.Threads {
		role, idle := thread.Python.Role()
		if thread.Child != "" && role != "" && !idle && sample.Threads[0].Python.AwaitsChildren() {
			r.main.Awaited = append(r.main.Awaited, thread.TID)
		}
		if len(awaited) > 0 && int(awaited[0].PID) == thread.TID {
			awaited[0].Role, awaited[0].Site = role, thread.Python.SinceFork().Site()
		}
	}
	return awaited
}

func (r *rank) observe(thread *stacks.Thread, now time.Duration) {
	activity := activityOf(thread)
	if activity.Call == "" && r.activity.Polling && now-r.seenAt <= pollMemory {
		return
	}
	if first := r.seenAt == 0; !first && (activity != r.activity || thread.Mark.Differs(r.mark)) {
		r.since = now
	}
	r.activity, r.mark, r.seenAt = activity, thread.Mark, now
	r.hasPolled = r.hasPolled || activity.Polling
	r.torch = r.torch || calls.Named(activity.Call).Runtime == calls.Torch

	switch {
	case activity.Kind == wire.Init:
		r.phase = wire.Initializing
	case activity.Kind == wire.Finalize:
		r.phase = wire.Finalizing
	case r.phase == wire.Finalizing || r.phase == wire.Finalized:
		r.phase = wire.Finalized
	case activity.Call != "" || r.usesMPI || r.phase != wire.Unseen:
		r.phase = wire.Active
	}
}

// activityOf is empty outside MPI, and in calls that never wait, such as MPI_Wtime.
func activityOf(thread *stacks.Thread) wire.Activity {
	call, site := thread.Call()
	known := calls.Named(call)
	if known.Kind == wire.NoKind {
		return wire.Activity{}
	}
	return wire.Activity{Call: known.Name, Kind: known.Kind, Polling: known.Polls, Site: site}
}
