package node

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
)

const (
	memoryFile = "waits.json"
	// rememberEvery is also the shortest wait that is worth remembering.
	rememberEvery = 5 * time.Second
)

// memory carries long waits over to the next collector, by page. Without it,
// each restart would make a stalled job look as if it had recovered.
type memory struct {
	dir     string
	waits   map[string]wait // as the last collector left them
	due     time.Duration
	written bool
}

// wait is how long a rank had stood still, and the counts that it stood at.
type wait struct {
	PID                              int
	Output                           int64
	Idle                             time.Duration
	SinceOutput, SinceFile, SinceCPU time.Duration
	Threads                          map[int32]threadWait
}

type threadWait struct {
	Changes uint64
	Calling bool
	For     time.Duration
}

func (m *memory) path() string { return filepath.Join(m.dir, memoryFile) }

func (m *memory) load() {
	text, err := os.ReadFile(m.path())
	m.written = err == nil
	if json.Unmarshal(text, &m.waits) != nil {
		m.waits = nil
	}
}

func (m *memory) save(launches []*launch, now time.Duration) {
	if now < m.due {
		return
	}
	m.due = now + rememberEvery
	waits := map[string]wait{}
	for _, l := range launches {
		for _, r := range l.ranks {
			if w, long := waitOf(r, now); long {
				waits[filepath.Base(r.page.Path())] = w
			}
		}
	}
	if len(waits) == 0 {
		m.erase()
	} else if text, err := json.Marshal(waits); err == nil {
		m.written = true
		_ = os.WriteFile(m.path(), text, 0o600) // one that is cut short is not loaded
	}
}

func (m *memory) erase() {
	if m.written {
		m.written = os.Remove(m.path()) != nil
	}
}

func waitOf(r *rank, now time.Duration) (wait, bool) {
	beat := r.beat
	if r.page == nil || beat.State.Gone() || max(beat.Idle, beat.For) < rememberEvery {
		return wait{}, false
	}
	threads := map[int32]threadWait{}
	for tid, t := range r.calls.threads {
		threads[tid] = threadWait{t.changes, t.calling, now - t.since}
	}
	return wait{r.info.PID, r.written(), beat.Idle, beat.SinceOutput, beat.SinceFileIO, beat.SinceCPU, threads}, true
}

// recall gives a rank the waits that it had. Those whose counts have moved since
// end at its first sample, as they would have.
func (m *memory) recall(r *rank, page *probe.Page, now time.Duration) {
	w, ok := m.waits[filepath.Base(page.Path())]
	if !ok || w.PID != r.info.PID {
		return
	}
	r.calls.movedAt = now - w.Idle
	for tid, t := range w.Threads {
		r.calls.threads[tid] = &thread{changes: t.Changes, calling: t.Calling, since: now - t.For, polledAt: now}
		r.calls.changes += t.Changes
	}
	if w.Output != r.written() {
		w.SinceOutput = 0
	}
	r.vitals.Backdate(w.SinceCPU, w.SinceOutput, w.SinceFile)
}
