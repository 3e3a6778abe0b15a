package node

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/wire"
)

// listEvery is how often the folder is read although it seems not to have
// changed: its time stamp is coarse.
const listEvery = time.Second

// folder keeps track of which pages have been taken up.
type folder struct {
	dir      string
	known    map[string]bool
	pending  bool // there is a page that cannot be taken up yet
	modified time.Time
	due      time.Duration
}

// fresh opens the pages that are not known.
func (f *folder) fresh(now time.Duration, quick bool) []*probe.Page {
	stat, err := os.Stat(f.dir)
	if err != nil {
		f.pending = false
		return nil
	}
	if !quick && !f.pending && now < f.due && stat.ModTime().Equal(f.modified) {
		return nil
	}
	f.modified, f.due, f.pending = stat.ModTime(), now+listEvery, false
	paths, _ := probe.List(f.dir) // it is read again soon
	var pages []*probe.Page
	for _, path := range paths {
		if f.known[path] {
			continue
		}
		switch page, err := probe.Open(path); {
		case err == nil:
			pages = append(pages, page)
		case errors.Is(err, probe.ErrNotReady):
			f.pending = true
		default:
			_ = os.Remove(path) // its rank, if it has one, is found through /proc
		}
	}
	return pages
}

func (f *folder) unlink(path string) {
	delete(f.known, path)
	_ = os.Remove(path) // someone else has, then
}

// findRanks takes up ranks that have come since the last look.
func (c *Collector) findRanks(now time.Duration) {
	for _, page := range c.pages.fresh(now, now < c.quickUntil || len(c.launches) == 0) {
		if !c.takePage(page, now) {
			c.pages.pending = true
			_ = page.Close() // nothing was written
		}
	}
	if now >= c.census.due {
		for _, found := range c.census.take(now, c.holds) {
			c.join(found.place, found.env, found.command, newUnprobedRank(found, now), now)
		}
	}
}

// takePage reports false if the page must wait.
func (c *Collector) takePage(page *probe.Page, now time.Duration) bool {
	info, err := page.Info()
	place, ok := placeOf(page, info)
	if err != nil || info.Disowned || place.Rank >= wire.MaxRanks || place.Size > wire.MaxRanks {
		_ = page.Remove() // someone else has, then
		return true
	}
	if !ok {
		return false
	}
	r := newProbedRank(page, info, now)
	if old := c.rankAt(place); old != nil {
		// One process after another may claim a rank, under a script that has no probe.
		if old.page != nil && !old.drained() {
			r.vitals.Close()
			return false
		}
		r.succeed(old)
		c.forget(old)
		old.close()
	}
	c.pages.known[page.Path()] = true
	c.memory.recall(r, page, now)
	c.join(place, page.Env, page.Command, r, now)
	return true
}

// placeOf reports false while only MPI_Init can tell, and has not yet.
func placeOf(page *probe.Page, info probe.Info) (identity.Place, bool) {
	proxy := page.ParentCommand
	if len(proxy) == 0 || !identity.IsLauncher(proxy[0]) {
		proxy = proc.Ancestor(info.ClaimerPID, identity.IsLauncher)
	}
	env := identity.Env(page.Env)
	if place, ok := env.Place(proxy); ok {
		return place, true
	}
	if info.Size > 1 {
		return identity.Place{Launch: "world" + env.RunSuffix(), Rank: int32(info.Rank), Size: int32(info.Size)}, true
	}
	alone := identity.Place{Launch: fmt.Sprintf("single-%s-%d%s", Hostname(), info.PID, env.RunSuffix()), Size: 1}
	return alone, info.Size == 1 || info.Phase == wire.Unseen || page.Finished()
}

func (c *Collector) launchNamed(key string) *launch {
	if i := slices.IndexFunc(c.launches, func(l *launch) bool { return l.key == key }); i >= 0 {
		return c.launches[i]
	}
	return nil
}

func (c *Collector) rankAt(place identity.Place) *rank {
	if l := c.launchNamed(place.Launch); l != nil {
		if i := slices.IndexFunc(l.ranks, func(r *rank) bool { return r.given == place.Rank }); i >= 0 {
			return l.ranks[i]
		}
	}
	return nil
}

func (c *Collector) holds(place identity.Place) bool { return c.rankAt(place) != nil }

func (c *Collector) join(place identity.Place, env identity.Env, command []string, r *rank, now time.Duration) {
	l := c.launchNamed(place.Launch)
	if l == nil {
		l = newLaunch(place, env, command, now)
		c.launches = append(c.launches, l)
	}
	r.given, r.number = place.Rank, place.Rank
	l.add(r, now)
	c.sawRanks = true
	c.hurry(now)
}
