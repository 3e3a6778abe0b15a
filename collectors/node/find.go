package node

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/redact"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// acquire reports whether there are ranks, and this process is now their collector.
func (c *Collector) acquire(ctx context.Context) (found bool, err error) {
	switch c.folder.lock, err = probe.InheritLock(c.config.Dir); {
	case err != nil:
		return false, err
	case c.folder.lock != nil:
		c.folder.hidden, c.scan.onlyWatching = true, c.folder.lock
		c.scanProcesses(c.clock.read())
		return len(c.launches) > 0, nil
	case c.config.Leftovers && !c.folder.inUse():
		_ = os.Remove(c.config.Dir) // a forwarder may have been killed just after making it
		return false, nil
	case !c.awaitRanks(ctx):
		return false, nil
	}
	c.folder.lock, err = probe.Lock(c.config.Dir)
	return err == nil, err
}

// awaitRanks is for a collector that a launcher started ahead of its ranks. It
// makes no file, since it may be killed without ever seeing one. It reports
// false if none is coming, or they have a collector already.
func (c *Collector) awaitRanks(ctx context.Context) bool {
	scan := procScan{dir: c.config.Dir}
	for start := c.clock.read(); !c.folder.inUse(); {
		now := c.clock.read()
		if now >= scan.due {
			pages, unprobed := scan.search(now, c.holds)
			for _, page := range pages {
				page.close()
			}
			if len(pages)+len(unprobed) > 0 {
				return true
			}
		}
		if ctx.Err() != nil || scan.sawPages || !scan.pending && !scan.launcherAlive() {
			_ = os.Remove(c.config.Dir) // only if it is empty, as when ranks found no room in it
			return c.folder.inUse()
		}
		time.Sleep(min(quickTick+(now-start)/10, tick))
	}
	return true
}

func (c *Collector) findRanks(now time.Duration) {
	if c.folder.hidden {
		return
	}
	for _, page := range c.folder.fresh(now, now < c.quickUntil || len(c.launches) == 0) {
		c.takePage(page, now)
	}
	if now >= c.scan.due {
		c.scanProcesses(now)
	}
}

func (c *Collector) scanProcesses(now time.Duration) {
	pages, unprobed := c.scan.search(now, c.holds)
	for _, page := range pages {
		c.takePage(page, now)
	}
	for _, found := range unprobed {
		if !c.holds(found.place) {
			c.join(found.place, found.env, found.command, newUnprobedRank(found, now), now)
		}
	}
}

// takePage makes a rank of a page, or closes it: for good, or to be tried again.
func (c *Collector) takePage(page *page, now time.Duration) {
	info, err := page.Info()
	place, placed := placeOf(page, info)
	c.scan.withdrawn = c.scan.withdrawn || info.Withdrawn
	if err != nil || info.Disowned || info.Foreign || place.Rank >= wire.MaxRanks || place.Size > wire.MaxRanks {
		c.folder.unlink(page.Path())
		page.close()
		return
	}
	// One process after another may claim a rank, under a script that has no probe.
	var old *rank
	if !place.FromTorch() {
		old = c.rankAt(place)
	}
	if !placed || info.Fate.IsCopy && !page.Finished() || old != nil && old.page != nil && !old.drained() {
		c.folder.pending = true
		page.close()
		return
	}
	r := newProbedRank(page, info, now)
	if old != nil {
		r.continueOutput(old)
		c.forget(old)
		old.close()
	}
	c.folder.known[page.Path()] = true
	c.joinWithPage(place, r, now)
}

func (c *Collector) joinWithPage(place identity.Place, r *rank, now time.Duration) {
	r.world, r.fromTorch = r.info.Torch.World, place.FromTorch()
	if r.fromTorch {
		r.run = c.runOf(place, r.page, r.info)
		place.Launch = wire.RunOf(place.Launch, int32(r.run>>rankInRun), r.run&(1<<rankInRun-1))
	}
	c.join(place, r.page.Env, r.page.Command, r, now)
}

// placeOf reports false while only MPI_Init can tell, and has not yet.
func placeOf(page *page, info probe.Info) (identity.Place, bool) {
	proxy := page.ParentCommand
	if len(proxy) == 0 || !identity.IsLauncher(proxy[0]) {
		proxy = proc.Ancestor(info.ClaimerPID, identity.IsLauncher)
	}
	env := identity.Env(page.Env)
	if info.Torch.World != 0 {
		return env.TorchPlace(info.Torch.World, info.Rank, info.Size), info.Size > 0
	}
	if place, ok := env.Place(proxy); ok {
		return place, true
	}
	if info.Size > 1 {
		return identity.Place{Launch: "world" + env.RunSuffix(), Rank: int32(info.Rank), Size: int32(info.Size)}, true
	}
	alone := identity.Place{Launch: fmt.Sprintf("single-%s-%d%s", Hostname(), info.PID, env.RunSuffix()), Size: 1}
	return alone, info.Size == 1 || info.Phase == wire.Unseen || page.Finished()
}

// launchNamed gives the latest run of a launch, for a name that has none.
func (c *Collector) launchNamed(key string) *launch {
	for _, l := range slices.Backward(c.launches) {
		if l.key == key || l.name == key {
			return l
		}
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
		l = newLaunch(place, env, now)
		if earlier := c.launchNamed(l.name); earlier != nil {
			earlier.replaced = true
		}
		c.launches = append(c.launches, l)
	}
	r.given, r.number, r.command = place.Rank, place.Rank, redact.Command(command)
	r.withhold(env, c.config.OutputOff)
	l.add(r, now)
	c.tickQuickly(now)
}
