package node

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// An operation that has been unfinished for askAfter has the stacks of its rank's threads
	// taken, and again after as long as it has lasted, up to askAtLeastEvery.
	askAfter        = 900 * time.Millisecond
	askAtLeastEvery = 5 * time.Second
	// groupWithin is how long after PyTorch's threads start the probe has seen a group, if it ever will.
	groupWithin = 2 * time.Second
)

// torchWatch follows what the probe cannot see of a rank of PyTorch's.
type torchWatch struct {
	unfinished     wire.Op
	since, askedAt time.Duration
	answer         chan map[int32]uint64
	// waiting has the threads that their stacks showed to wait, with their Changes then.
	waiting map[int32]uint64

	lookedAt, ungroupedAt time.Duration
	threads               [2]int // at the last two looks
	unseen                bool
}

// inferWaits has a thread wait for the rank's oldest operation, if its stack shows it in CUDA or at a
// future. NCCL's calls return at once, and it is there that their caller is held up.
func (r *rank) inferWaits(snapshot *probe.Snapshot, sampler *stacks.Sampler, now time.Duration) {
	w, op := &r.torch, snapshot.Unfinished
	if len(w.answer) > 0 {
		w.waiting, w.answer = <-w.answer, nil
	}
	if op == nil {
		w.unfinished, w.waiting = wire.Op{}, nil
		return
	}
	if *op != w.unfinished {
		w.unfinished, w.since, w.askedAt = *op, now, now
	}
	outside := map[int32]uint64{}
	for _, thread := range snapshot.Threads {
		if thread.Call == "" {
			outside[thread.TID] = thread.Changes
		}
	}
	if len(outside) == len(snapshot.Threads) && w.answer == nil && now-w.askedAt >= min(max(w.askedAt-w.since, askAfter), askAtLeastEvery) {
		answer, pid := make(chan map[int32]uint64, 1), r.vitals.PID()
		w.answer, w.askedAt = answer, now
		go func() { answer <- awaitingWork(sampler, pid, outside) }()
	}
	for i := range snapshot.Threads {
		thread := &snapshot.Threads[i]
		if changes, waits := w.waiting[thread.TID]; waits && thread.Call == "" && changes == thread.Changes {
			thread.WaitFor(op)
			thread.Inferred, snapshot.Detail.Doubts = true, snapshot.Detail.Doubts|wire.WaitInferred
		}
	}
}

func awaitingWork(sampler *stacks.Sampler, pid int, threads map[int32]uint64) map[int32]uint64 {
	waiting := map[int32]uint64{}
	for tid, changes := range threads {
		if sampler.AwaitsWork(context.Background(), pid, int(tid)) {
			waiting[tid] = changes
		}
	}
	return waiting
}

// hasUnseenTorch reports whether the rank has a process group that the probe does not follow.
func (r *rank) hasUnseenTorch(info probe.Info, now time.Duration) bool {
	w := &r.torch
	if info.Phase != wire.BeforeInit && info.Phase != wire.Finalized || info.Torch.HasGroup || info.Torch.Alone || !r.python.view.isPython {
		w.ungroupedAt, w.unseen = 0, false
		return false
	}
	if !w.unseen && now-w.lookedAt >= groupWithin && !info.State.Gone() {
		if w.lookedAt = now; !info.Torch.Joined && !w.hasGroupThread(info.PID) {
			w.ungroupedAt = 0
		} else if w.unseen = w.ungroupedAt != 0; !w.unseen {
			w.ungroupedAt = now
		}
	}
	return w.unseen
}

// hasGroupThread reads the threads' names only for a while after their number has changed.
func (w *torchWatch) hasGroupThread(pid int) bool {
	tids, _ := proc.TIDs(pid) // it may just have ended
	settled := w.threads == [2]int{len(tids), len(tids)} && w.ungroupedAt == 0
	w.threads = [2]int{len(tids), w.threads[0]}
	return len(tids) > 1 && !settled && slices.ContainsFunc(tids, func(tid int) bool {
		stat, _ := proc.ReadThread(pid, tid)
		return strings.HasPrefix(stat.Name, "gloo_") || strings.HasPrefix(stat.Name, "pt_gloo") || strings.HasPrefix(stat.Name, "pt_nccl")
	})
}

// runOf numbers the run of a launch that a rank of PyTorch's is in, and notes that in its page. It
// is a new one if this node's last has had that rank, or is over.
func (c *Collector) runOf(place identity.Place, page *page, info probe.Info) uint64 {
	run := info.Torch.Run
	if l := c.launchNamed(place.Launch); run == 0 && l != nil && !l.final && len(l.ranks) > 0 && l.all(func(r *rank) bool { return r.given != place.Rank }) {
		run = l.ranks[0].run
	}
	if run == 0 {
		run = uint64(place.Rank)<<rankInRun | (info.StartTicks<<22+uint64(info.PID))&(1<<rankInRun-1)
	}
	_ = page.MarkRun(run) // the page may have been removed
	return run
}

// rankInRun is the bit from which a run's number has the rank that it began with.
const rankInRun = 42

// mayGrow reports whether more ranks of PyTorch's may come to this node, when no launcher says how
// many it has. A second collective is entered only once all have come to the first.
func (l *launch) mayGrow() bool {
	return l.localSize == 0 && len(l.ranks) < l.size && !l.all(func(r *rank) bool { return !r.fromTorch || r.beat.Position > 1 })
}

// moveRanks takes out of a launcher's launch the ranks that have since joined a world of PyTorch's own.
func (c *Collector) moveRanks(l *launch, now time.Duration) {
	for _, r := range slices.Clone(l.ranks) {
		if r.page == nil || r.info.Torch.World == 0 || r.world == r.info.Torch.World {
			continue
		}
		l.ranks = slices.DeleteFunc(l.ranks, func(other *rank) bool { return other == r })
		r.info.Torch.Run = 0
		place, _ := placeOf(r.page, r.info)
		c.joinWithPage(place, r, now)
	}
}
