package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/spool"
)

const (
	// handOver is how long a finished launch's pages wait for the server. It is
	// short because `run` waits for them to go.
	handOver = 3 * time.Second
	// patience is how long a collector with no ranks left tries to deliver a backlog.
	patience = 30 * time.Second
	// abandonedAfter is when another job's folder may be taken to be left over.
	abandonedAfter = time.Minute

	lockFile = "collector.lock"
)

// handedOver reports whether the launch has ended and its pages are of no more use.
func (l *launch) handedOver(now time.Duration, status spool.Status) bool {
	switch {
	case !l.final:
		return false
	case !l.all((*rank).drained):
		return now > l.finalAt+patience
	case !l.all(func(r *rank) bool { return !r.info.Lingering }):
		return true // Slurm will kill this process within a second: clean up first
	default:
		return l.unsafe.Load() == 0 || status.Failing || now > l.finalAt+handOver
	}
}

// retireLaunches removes the pages of launches that have been handed over.
func (c *Collector) retireLaunches(now time.Duration, status spool.Status) {
	c.launches = slices.DeleteFunc(c.launches, func(l *launch) bool {
		if !l.handedOver(now, status) {
			return false
		}
		for _, r := range l.ranks {
			c.forget(r)
		}
		c.members.Delete(l.key)
		c.retired = append(c.retired, l)
		return true
	})
}

// releaseRetired lets the ranks of retired launches exit, once nothing would be
// lost if this process were killed with them, or waiting is of no use.
func (c *Collector) releaseRetired() {
	failing := c.spool.Status().Failing
	c.retired = slices.DeleteFunc(c.retired, func(l *launch) bool {
		if l.unsafe.Load() > 0 && !failing {
			return false
		}
		if failing {
			c.spool.Save()
		}
		for _, r := range l.ranks {
			r.close()
		}
		return true
	})
}

// vanish removes all the collector's files at once. It goes on with the ranks
// that it has, through descriptors that are open, but can have no successor.
func (c *Collector) vanish() {
	paths, _ := probe.List(c.config.Dir)
	for _, path := range append(paths, c.memory.path(), filepath.Join(c.config.Dir, lockFile), c.config.Dir) {
		_ = os.Remove(path) // there is no second chance
	}
	c.spool.Detach()
	c.vanished, c.memory.written = true, false
}

// forget lets go of a rank's process, and removes its page's file.
func (c *Collector) forget(r *rank) {
	r.vitals.Close()
	c.sites.Forget(r.vitals.PID())
	if r.page != nil {
		c.pages.unlink(r.page.Path())
	}
}

// release lets a rank that waits for the collector exit.
func (r *rank) release() {
	if r.page != nil {
		_ = r.page.Release() // it waits for a second at most
	}
}

func (r *rank) close() {
	r.release()
	if r.page != nil {
		_ = r.page.Close() // nothing in it is needed any more
	}
}

// awaitDelivery waits for the backlog to go, unless the server never answered.
func (c *Collector) awaitDelivery(ctx context.Context) {
	limit := patience
	for start := time.Now(); time.Since(start) < limit; time.Sleep(quickTick) {
		status := c.spool.Status()
		c.releaseRetired()
		if status.Waiting == 0 || status.Failing && !status.Reached {
			return
		}
		if ctx.Err() != nil {
			limit = min(limit, time.Since(start)+lastWords)
		}
	}
}

// sweep removes what this user's other jobs left on the node when a scheduler
// killed their ranks and their collector at once.
func sweep(config Config) {
	prefix := config.Dir[:strings.LastIndexByte(config.Dir, '-')+1]
	if !strings.HasPrefix(filepath.Base(prefix), "rankwatch-") {
		return
	}
	folders, _ := filepath.Glob(prefix + "*")
	for _, dir := range folders {
		stat, err := os.Lstat(dir)
		if err != nil || dir == config.Dir || time.Since(stat.ModTime()) < abandonedAfter || !abandoned(dir) {
			continue
		}
		lock, err := probe.Lock(dir)
		if err != nil {
			continue
		}
		paths, _ := probe.List(dir)
		if abandoned(dir) {
			for _, path := range append(paths, filepath.Join(dir, memoryFile)) {
				_ = os.Remove(path) // the next sweep tries again
			}
			spool.Remove(strings.Replace(config.Spool.Dir, filepath.Base(config.Dir), filepath.Base(dir), 1))
		}
		lock.Release()
	}
}

// abandoned reports whether no page in the folder belongs to a live process.
func abandoned(dir string) bool {
	live, _ := CountPages(dir)
	return live == 0
}

// CountPages counts the pages in a folder whose processes live on, and the rest.
func CountPages(dir string) (live, finished int) {
	paths, _ := probe.List(dir) // a folder that has gone has none
	for _, path := range paths {
		page, err := probe.Open(path)
		if errors.Is(err, probe.ErrNotReady) || err == nil && !page.Finished() {
			live++
		}
		if err == nil {
			_ = page.Close() // nothing was written
		}
	}
	return live, len(paths) - live
}
