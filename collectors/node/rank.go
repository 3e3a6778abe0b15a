package node

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/steps"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/wire"
)

type rank struct {
	given  int32 // by the launcher
	number int32 // as it is reported

	page      *page // nil if it has none
	info      probe.Info
	corrupt   bool
	disowned  bool
	ended     bool // the page says that it has gone
	finished  bool // nothing can write to the page any more
	announced bool // a roster has named it, so its output may follow
	note      string
	command   string // with its secrets masked

	vitals  *vitals.Tracker
	calls   callClocks
	streams [2]stream
	beat    wire.Rank // the latest
	saveAt  time.Duration
	death   death

	python     pythonWatch
	torch      torchWatch
	fromTorch  bool   // PyTorch gave it its number
	world, run uint64 // as in probe.Torch, when it joined its launch

	steps *steps.Finder
	peek  peek
	loop  []loopCall
	// resumed is the count that the collector before had, as of time 0, with that much output.
	resumed       wire.Counter
	resumedOutput int64
}

func newProbedRank(page *page, info probe.Info, now time.Duration) *rank {
	r := &rank{page: page, info: info, vitals: trackHolder(info, now), calls: newCalls(now)}
	r.readRings()
	for i := range r.streams {
		r.streams[i].next = r.streams[i].ring.Committed
	}
	r.loadWait(now)
	return r
}

func trackHolder(info probe.Info, now time.Duration) *vitals.Tracker {
	return vitals.Track(info.PID, time.Duration(info.StartTicks)*proc.Tick, now)
}

func newUnprobedRank(found unprobed, now time.Duration) *rank {
	return &rank{
		info:   probe.Info{Rank: -1},
		note:   whyUnprobed(found),
		vitals: vitals.Track(found.pid, found.started, now),
		calls:  newCalls(now),
	}
}

// continueOutput makes the rank's output follow that of the process that held it before.
func (r *rank) continueOutput(old *rank) {
	for i, s := range old.streams {
		r.streams[i].base = s.base + s.next
	}
}

// bestNumber is MPI's number for the rank if it has given one, else the launcher's.
func (r *rank) bestNumber() int32 {
	if r.info.Size > 1 && r.info.Size <= wire.MaxRanks {
		return int32(r.info.Rank)
	}
	return r.given
}

// noticeEnd reports whether the rank has just been found to have ended, without
// the cost of a sample.
func (r *rank) noticeEnd() bool {
	if r.ended || r.page == nil || !r.outputEnded() {
		return false
	}
	info, err := r.page.Info()
	r.ended = err == nil && info.State.Gone()
	return r.ended
}

// sample makes the rank's next heartbeat. at is now on the node's clock, and size the
// launcher's count of ranks.
func (r *rank) sample(now, at time.Duration, size int, with readers) {
	sites := with.sites
	snapshot, seen := r.snapshot(now, size, sites)
	r.inferWaits(&snapshot, with.sampler, now)
	hints := r.calls.observe(snapshot, now)
	hints.OutsideMPI = hints.OutsideMPI && seen
	hints.Captured = r.streams[0].ring.Route == probe.Relayed && r.streams[0].ring.Captured && !r.corrupt
	hints.Output = r.written()
	hints.Advancing = hints.Advancing && !r.stepsPaused() // then only file work tells it from a livelock

	beat := r.vitals.Sample(now, hints)
	// The probe knows of an exit first, and /proc may not say how it went.
	if told := r.info.State; told.Gone() && (!beat.State.Gone() || beat.State == wire.ProcVanished) {
		beat.State, beat.Exit = told, r.info.Exit
	}
	if beat.State.Gone() && r.page != nil && !r.finished {
		r.finished = r.page.Finished()
		r.readRings()
	}
	beat.Phase, beat.Torch = snapshot.Phase, r.fromTorch || r.info.Torch.Joined || r.torch.unseen
	full := r.calls.still || beat.State == wire.ProcStopped || beat.State.Gone()
	if full && seen && !snapshot.Detail.Full {
		if again, err := r.page.Snapshot(true); err == nil && again.PID == snapshot.PID {
			snapshot = again
			r.inferWaits(&snapshot, with.sampler, now)
			r.calls.observe(snapshot, now)
		}
	}
	r.calls.wasFull = full
	if !beat.State.Gone() {
		r.lookAtPython(snapshot, full, with.symbols, now)
	}
	r.calls.describe(&beat, snapshot, full, r.vitals.PID(), sites, &r.python.view, now)
	r.addPython(&beat, snapshot, with.symbols)
	if beat.Detail != nil && beat.State.Gone() && beat.Phase == wire.BeforeInit && !r.finished {
		beat.Detail.MultiThreaded = true // a process that it left behind may yet call MPI_Init
	}
	if beat.Counter = r.counter(now); beat.Detail != nil {
		beat.Detail.Loop = r.describeLoop(sites)
	}
	beat.BetweenPolls = beat.Polling && beat.State == wire.ProcRunning && r.worksBetweenPolls(snapshot)
	r.describeDeath(&beat, snapshot.Threads, at)
	r.beat = beat
	r.saveWait(now)
}

// worksBetweenPolls looks again at a rank that polls. One that only waits has polled
// many times since the sample began.
func (r *rank) worksBetweenPolls(before probe.Snapshot) bool {
	if r.page == nil || slices.ContainsFunc(before.Threads, func(t probe.Thread) bool { return t.Inside }) {
		return false
	}
	after, err := r.page.Snapshot(false)
	return err == nil && slices.EqualFunc(before.Threads, after.Threads, func(a, b probe.Thread) bool { return a.Polls == b.Polls && !b.Inside })
}

// snapshot reads the page. It reports false, with an empty snapshot, if the
// rank's MPI calls cannot be seen.
func (r *rank) snapshot(now time.Duration, size int, sites *symbols.Sites) (probe.Snapshot, bool) {
	unseen := probe.Snapshot{Info: probe.Info{Phase: wire.Unseen}}
	if r.page == nil || r.corrupt {
		return unseen, false
	}
	if r.page.NameSite == nil {
		r.page.NameSite = func(address uint64) wire.Site {
			if r.beat.State.Gone() || r.ended {
				return wire.Site{}
			}
			return sites.Lookup(r.info.PID, address)
		}
	}
	// A rank that stood still last time most likely still does.
	snapshot, err := r.page.Snapshot(r.calls.wasFull)
	if err != nil {
		r.note = noteCorrupt
		return unseen, false
	}
	if snapshot.PID != r.info.PID {
		r.vitals.Close()
		sites.Forget(r.info.PID)
		r.vitals, r.calls = trackHolder(snapshot.Info, now), newCalls(now)
	}
	r.info, r.disowned = snapshot.Info, snapshot.Disowned
	switch {
	case snapshot.Unrecognised:
		r.note = noteUnrecognised
	case snapshot.Contained:
		r.note = noteContained
	case snapshot.OtherLibc:
		r.note = noteOtherLibc
	case snapshot.Phase == wire.Unseen:
		r.note = noteUnloaded
	case r.hasUnseenTorch(snapshot.Info, now):
		r.note = noteUnseenTorch
	case snapshot.Size == 1 && size > 1 && r.fromTorch: // MPI has started alone, before PyTorch
		snapshot.Phase, r.note = wire.BeforeInit, ""
		return snapshot, true
	case snapshot.Size == 1 && size > 1:
		r.note = noteSingletons
	default:
		r.note = ""
		return snapshot, true
	}
	return unseen, false
}
