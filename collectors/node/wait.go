package node

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// A rank's wait is kept in its page's file, well past all that the probe uses.
	waitOffset   = 16 << 20
	maxWaitBytes = 16 << 10
	// saveEvery is also the shortest wait that is worth saving.
	saveEvery = 5 * time.Second
)

// savedWait is how long a rank has stood still, and the counts that it stands at. It
// is for the next collector: without it, each restart would make a stalled job
// look as if it had recovered.
type savedWait struct {
	PID                              int
	Output                           int64
	Idle                             time.Duration
	SinceOutput, SinceFile, SinceCPU time.Duration
	Threads                          map[int32]threadWait
	Counter                          wire.Counter
}

type threadWait struct {
	Changes, Sleeps uint64
	Calling, Woken  bool
	For, SinceCPU   time.Duration
}

func (r *rank) saveWait(now time.Duration) {
	beat := r.beat
	if r.page == nil || max(beat.Idle, beat.For, beat.SinceStep) < saveEvery || now < r.saveAt {
		return
	}
	r.saveAt = now + saveEvery
	w := savedWait{r.info.PID, r.written(), beat.Idle, beat.SinceOutput, beat.SinceFileIO, beat.SinceCPU, map[int32]threadWait{}, beat.Counter}
	for tid, t := range r.calls.threads {
		w.Threads[tid] = threadWait{t.changes, t.vitals.Sleeps, t.calling, t.woken, now - t.since, t.lastRead.thread.SinceCPU}
	}
	if text, err := json.Marshal(w); err == nil && len(text) < maxWaitBytes {
		_, _ = r.page.owned.WriteAt(append(text, 0), waitOffset) // the next collector then counts from zero
	}
}

// loadWait gives the rank the wait that it had, unless it has moved since.
func (r *rank) loadWait(now time.Duration) {
	text := make([]byte, maxWaitBytes)
	_, _ = r.page.owned.ReadAt(text, waitOffset) // what is not there does not parse
	text, _, _ = bytes.Cut(text, []byte{0})
	var w savedWait
	if json.Unmarshal(text, &w) != nil || w.PID != r.info.PID {
		return
	}
	// The first sample compares these counts with the page's.
	r.calls.movedAt = now - w.Idle
	for tid, t := range w.Threads {
		r.calls.threads[tid] = &thread{
			changes: t.Changes, calling: t.Calling, woken: t.Woken, since: now - t.For, polledAt: now, vitals: vitals.Resumed(t.Sleeps, t.SinceCPU, now),
		}
		r.calls.changes += t.Changes
	}
	if w.Output != r.written() {
		w.SinceOutput = 0
	}
	r.resumed, r.resumedOutput = w.Counter, w.Output
	r.resumed.SinceStep -= now
	r.vitals.Backdate(w.SinceCPU, w.SinceOutput, w.SinceFile)
}
