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
func (p *throttle) observe(waited time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests++
	p.waited += waited
	p.behind = p.behind || waited > lateAfter
}

// fail records that a heartbeat may have been turned away through our fault.
func (p *throttle) fail() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.behind = true
}

// review reports whether we have kept up since the last review, given how long
// the commit in progress has taken, and moves the interval.
func (p *throttle) review(now time.Time, committing time.Duration) (keptUp bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	keptUp = !p.behind && committing <= lateAfter
	p.behind = false
	if enough := p.requests >= sampleRequests; enough || now.Sub(p.sampledFrom) >= sampleTime {
		p.adjust(now, enough && p.waited > strainedAfter*time.Duration(p.requests))
		p.sampledFrom, p.requests, p.waited = now, 0, 0
	}
	return keptUp
}

func (p *throttle) adjust(now time.Time, strained bool) {
	switch lasted := now.Sub(p.since); {
	case strained != p.strained:
		p.strained = strained
	case strained && lasted >= slowDownAfter+p.slowed:
		p.slowed = min(2*max(p.slowed, usualInterval), maxInterval)
	case !strained && lasted >= speedUpAfter:
		if p.slowed /= 2; p.slowed <= usualInterval {
			p.slowed = 0
		}
	default:
		return
	}
	p.since = now
}

func (p *throttle) interval() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.slowed
}
