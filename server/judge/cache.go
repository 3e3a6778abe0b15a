package judge

import (
	"maps"
	"sync"
	"time"
)

// viewLife is how long all who ask for a live launch share one answer. The
// view of a large launch whose collectors have been slowed down lives longer.
const viewLife = 200 * time.Millisecond

// viewCache shares live views among those who ask at about the same time. It
// also holds what the judge has just seen of each large launch, as reading and
// diagnosing that again would double the server's work.
type viewCache struct {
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

func newViewCache() *viewCache {
	return &viewCache{entries: map[int64]*cachedView{}, offers: map[int64]offer{}}
}

func (e *cachedView) expired() bool { return !e.expires.IsZero() && time.Now().After(e.expires) }

func (c *viewCache) get(launchID int64, load func() (View, error)) (View, error) {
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

func (c *viewCache) stamp(entry *cachedView, view View) {
	life := viewLife
	if len(view.States) >= ranksAtOnce && view.Superseded == nil {
		life = max(life, min(beatInterval(view.Launch)/4, longestRest))
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry.expires = time.Now().Add(life)
}

// offer replaces a launch's view. Should no other follow within two beats and
// two rounds, those who ask read Postgres for themselves again.
func (c *viewCache) offer(launchID int64, view View) {
	o := offer{view, time.Now().Add(2 * (beatInterval(view.Launch) + period)), make(chan struct{})}
	o.view.Superseded = o.superseded
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.withdraw(launchID)
	c.offers[launchID] = o
}

// withdraw needs the mutex.
func (c *viewCache) withdraw(launchID int64) {
	delete(c.entries, launchID)
	if o, ok := c.offers[launchID]; ok {
		close(o.superseded)
		delete(c.offers, launchID)
	}
}

func (c *viewCache) offered(launchID int64) (View, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	o, ok := c.offers[launchID]
	return o.view.detached(), ok && time.Now().Before(o.expires)
}

// sweep drops the expired views, which may be large.
func (c *viewCache) sweep() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.entries, func(_ int64, entry *cachedView) bool { return entry.expired() })
	for launchID, o := range c.offers {
		if time.Now().After(o.expires) {
			c.withdraw(launchID)
		}
	}
}
