package ingest

import (
	"sync"
	"time"
)

const (
	// A collector that waits this long for an answer may be taken for silent.
	lateAfter = 2 * time.Second
	// Waits this long on average show that we are overloaded.
	strainedAfter = time.Second
	// Strain is judged over a sample of this many requests. If they take longer
	// than sampleTime to come, any slowness is not the collectors' doing.
	sampleRequests = 100
	sampleTime     = 10 * time.Second

	slowDownAfter = 3 * time.Second // of strain, and of time to obey the last order
	speedUpAfter  = time.Minute     // of ease
	usualInterval = time.Second
	maxInterval   = 16 * time.Second
)

// throttle watches how long collectors wait. It knows when we have fallen behind,
// and how far collectors should slow down.
type throttle struct {
	mu sync.Mutex

	behind bool // since the last review

	// The sample in progress. Under overload answers come in bursts, so it may span reviews.
	sampledFrom time.Time
	requests    int
	waited      time.Duration

	strained bool
	since    time.Time // when strained or slowed last changed
	slowed   time.Duration
}

// observe records how long we kept a collector waiting, however the request ended.
func (t *throttle) observe(waited time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests++
	t.waited += waited
	t.behind = t.behind || waited > lateAfter
}

// fail records that a heartbeat may have been turned away through our fault.
func (t *throttle) fail() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.behind = true
}

// review reports whether we have kept up since the last review, given how long
// the commit in progress has taken, and moves the interval.
func (t *throttle) review(now time.Time, committing time.Duration) (keptUp bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	keptUp = !t.behind && committing <= lateAfter
	t.behind = false
	if enough := t.requests >= sampleRequests; enough || now.Sub(t.sampledFrom) >= sampleTime {
		t.adjust(now, enough && t.waited > strainedAfter*time.Duration(t.requests))
		t.sampledFrom, t.requests, t.waited = now, 0, 0
	}
	return keptUp
}

func (t *throttle) adjust(now time.Time, strained bool) {
	switch lasted := now.Sub(t.since); {
	case strained != t.strained:
		t.strained = strained
	case strained && lasted >= slowDownAfter+t.slowed:
		t.slowed = min(2*max(t.slowed, usualInterval), maxInterval)
	case !strained && lasted >= speedUpAfter:
		if t.slowed /= 2; t.slowed <= usualInterval {
			t.slowed = 0
		}
	default:
		return
	}
	t.since = now
}

func (t *throttle) interval() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slowed
}
