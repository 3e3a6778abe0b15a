package views

import (
	"maps"
	"sync"
	"time"
)

const (
	// viewLife is how long all who ask for a live launch share one answer. The view of
	// a large launch whose collectors have been slowed down lives up to longestLife.
	viewLife    = 200 * time.Millisecond
	longestLife = 8 * time.Second
	// LargeLaunch is the size from which the judge offers its own view.
	LargeLaunch = 20_000
)

// cache shares live views among those who ask at about the same time. It
// also holds what the judge has just seen of each large launch, as reading and
// diagnosing that again would double the server's work.
type cache struct {
	mutex   sync.Mutex
	entries map[int64]*cachedView
	offers  map[int64]offer
}

type cachedView struct {
	get func() (View, error)
	// expires is zero while the view is being made.
	expires time.Time
}

type offer struct {
	view       View
	expires    time.Time
	superseded chan struct{}
}

func (e *cachedView) expired() bool { return !e.expires.IsZero() && time.Now().After(e.expires) }

func (c *cache) get(launchID int64, load func() (View, error)) (View, error) {
	c.mutex.Lock()
	entry := c.entries[launchID]
	if entry == nil || entry.expired() {
		entry = &cachedView{}
		entry.get = sync.OnceValues(func() (view View, err error) {
			defer func() { c.stamp(entry, view) }()
			return load()
		})
		c.entries[launchID] = entry
	}
	c.mutex.Unlock()
	return entry.get()
}

func (c *cache) stamp(entry *cachedView, view View) {
	life := viewLife
	if len(view.States) >= LargeLaunch && view.Superseded == nil {
		life = max(life, min(BeatInterval(view.Launch)/4, longestLife))
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry.expires = time.Now().Add(life)
}

// Offer replaces a launch's view. Should no other follow within two beats and
// two rounds, those who ask read Postgres for themselves again.
func (src *Source) Offer(launchID int64, view View) {
	c := src.cache
	o := offer{view, time.Now().Add(2 * (BeatInterval(view.Launch) + time.Second)), make(chan struct{})}
	o.view.Superseded = o.superseded
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.withdraw(launchID)
	c.offers[launchID] = o
}

// withdraw needs the mutex.
func (c *cache) withdraw(launchID int64) {
	delete(c.entries, launchID)
	if o, ok := c.offers[launchID]; ok {
		close(o.superseded)
		delete(c.offers, launchID)
	}
}

func (c *cache) offered(launchID int64) (View, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	o, ok := c.offers[launchID]
	return o.view.Detached(), ok && time.Now().Before(o.expires)
}

// Sweep drops the expired views, which may be large.
func (src *Source) Sweep() {
	c := src.cache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.entries, func(_ int64, entry *cachedView) bool { return entry.expired() })
	for launchID, o := range c.offers {
		if time.Now().After(o.expires) {
			c.withdraw(launchID)
		}
	}
}
