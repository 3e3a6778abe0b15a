package node

import (
	"context"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/spool"
)

const (
	// handOver is how long a finished launch's pages wait for the server. It is
	// short because `run` waits for them to go.
	handOver = 3 * time.Second
	// deliveryTimeout is how long a collector with no ranks left tries to deliver a backlog.
	deliveryTimeout = 30 * time.Second
	// hideAfter is how long after the last rank came the folder is kept. Each
	// forwarder must have opened the lock by then, which it tries every second.
	hideAfter = 2 * time.Second
)

// handedOver reports whether the launch has ended and its pages are of no more use.
func (l *launch) handedOver(now time.Duration, status spool.Status) bool {
	switch {
	case !l.final:
		return false
	case !l.all((*rank).drained):
		return now > l.finalAt+deliveryTimeout
	case !l.all(func(r *rank) bool { return !r.info.Lingering }):
		return true // the scheduler may kill this process within seconds: clean up first
	default:
		return l.unsafe.Load() == 0 || status.Failing || now > l.finalAt+handOver
	}
}

func (c *Collector) retireLaunches(now time.Duration, status spool.Status) {
	c.launches = slices.DeleteFunc(c.launches, func(l *launch) bool {
		if !l.handedOver(now, status) {
			return false
		}
		for _, r := range l.ranks {
			c.forget(r)
		}
		if !l.replaced {
			c.members.Delete(l.name)
		}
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

func (c *Collector) allRanksFound(now time.Duration) bool {
	if len(c.launches) == 0 || c.folder.pending || c.scan.pending {
		return false
	}
	return !slices.ContainsFunc(c.launches, func(l *launch) bool {
		// A page with no name can be found only through its forwarder, and not from a container.
		return now < l.joined+hideAfter || len(l.ranks) < l.localSize || l.mayGrow() ||
			!l.all(func(r *rank) bool { return r.page == nil || r.info.ForwarderPID != 0 && !r.info.Contained })
	})
}

func (c *Collector) forget(r *rank) {
	r.vitals.Close()
	c.sites.Forget(r.vitals.PID())
	if r.page != nil {
		c.folder.unlink(r.page.Path())
	}
}

// close also lets a rank that waits for the collector exit.
func (r *rank) close() {
	if r.page != nil {
		_ = r.page.Release() // it does not wait for long
		r.page.close()
	}
}

// awaitDelivery waits for the backlog to go, unless the server never answered.
func (c *Collector) awaitDelivery(ctx context.Context) {
	limit := deliveryTimeout
	for start := time.Now(); time.Since(start) < limit; time.Sleep(quickTick) {
		status := c.spool.Status()
		c.releaseRetired()
		if status.Waiting == 0 || status.Failing && !status.Reached {
			return
		}
		if ctx.Err() != nil {
			limit = min(limit, time.Since(start)+shutdownTimeout)
		}
	}
}
