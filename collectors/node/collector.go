// Package node is the collector: one process for each job and node, started by
// the job's own ranks and gone soon after the last of them.
//
// One goroutine finds the ranks, samples their pages and /proc into frames, and
// copies their output from the rings. It hands all that to a spool, and so
// never waits for the server. A collector may be killed at any moment: the next
// one finds the same pages, and goes on from the last output that was safe.
//
// A scheduler ends a job by killing all its processes at once, with no time to
// clean up. So there the collector removes the job's folder as soon as it has
// all pages open. A successor finds them through the ranks' forwarders, and makes
// no folder.
package node

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/spool"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/collectors/uplink"
)

const (
	// tick is how often output is looked for. The collector looks more often
	// for a while when ranks come or go, and while one prints a lot.
	tick      = 200 * time.Millisecond
	quickTick = 10 * time.Millisecond
	quickFor  = time.Second
	// lastTick is for the moments after a launch's last frame, when its ranks or `run` wait for the server's answer.
	lastTick = time.Millisecond
	lastFor  = 50 * time.Millisecond

	// shutdownTimeout is how long the collector goes on after being told to end.
	shutdownTimeout = 2 * time.Second
)

// Collector watches one job's ranks on this node.
type Collector struct {
	config Config
	link   *uplink.Link
	spool  *spool.Spool
	readers

	clock      clock
	quickUntil time.Duration
	folder     folder
	scan       procScan
	launches   []*launch
	retired    []*launch         // their ranks may be waiting to exit
	outlived   []*launch         // by their mpirun
	sequences  map[string]uint64 // by launch, which may come back
	discarded  int
	turn       int // of the rank whose output is read first

	// members is what other goroutines may know of the launches.
	members sync.Map
}

// readers look into ranks, and share what they have read of their programs.
type readers struct {
	symbols *symbols.Table
	sites   *symbols.Sites
	sampler *stacks.Sampler
}

// New returns a collector that reports through link. With a nil link it reports
// to nobody, and is there to clean up after the ranks.
func New(config Config, link *uplink.Link) *Collector {
	table := &symbols.Table{}
	return &Collector{
		config:    config,
		link:      link,
		readers:   readers{table, symbols.NewSites(table), stacks.NewSampler(table)},
		folder:    folder{dir: config.Dir, known: map[string]bool{}},
		scan:      procScan{dir: config.Dir},
		sequences: map[string]uint64{},
	}
}

// Run collects until the job has no rank left on this node. It returns at once
// if another collector is at work. When ctx ends it sends what it has, and
// leaves any ranks that live on to the next collector.
func (c *Collector) Run(ctx context.Context) error {
	if found, err := c.acquire(ctx); !found {
		if errors.Is(err, probe.ErrLocked) {
			return nil
		}
		return err
	}
	defer runtime.KeepAlive(c) // and so its locks
	if c.config.Leftovers {    // it may have found the live ranks of another launch
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, shutdownTimeout)
		defer cancel()
	}
	c.spool = spool.Open(c.config.Spool)
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	if c.link == nil {
		workers.Go(func() { c.spool.Discard(background) })
	} else {
		workers.Go(func() { c.spool.Deliver(background, c.link) })
		workers.Go(func() { c.serveStacks(background) })
	}
	workers.Go(func() {
		sweep(c.config.Dir)
		if prefix := userPrefix(c.config.Dir); prefix != "" && c.config.Spool.Dir != "" {
			spool.Sweep(filepath.Join(filepath.Dir(c.config.Spool.Dir), prefix))
		}
	})

	for left := false; !left; left = c.folder.leave() {
		if !c.collect(ctx) {
			c.spool.Save()
			return nil
		}
	}
	c.spool.Detach()
	c.awaitDelivery(ctx)
	if len(c.outlived) > 0 && !c.config.Leftovers {
		c.awaitLaunchers(ctx)
		c.awaitDelivery(ctx)
	}
	return nil
}

// collect reports true when no rank is left, and false if it was ended before.
func (c *Collector) collect(ctx context.Context) bool {
	c.tickQuickly(c.clock.read())
	ending, giveUp := ctx.Done(), time.Duration(0)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-c.config.Woken:
		case <-ending:
			ending, giveUp = nil, c.clock.read()+shutdownTimeout
			c.quickUntil = giveUp
		}
		now := c.clock.read()
		c.pass(now)
		if c.idle(now) {
			return true
		}
		// The last ranks wait until the folder has gone: their exit may get this process killed.
		if len(c.launches) > 0 || !c.config.KilledWithRanks {
			c.releaseRetired()
		}
		if giveUp != 0 && now > giveUp {
			return len(c.launches) == 0
		}
		timer.Reset(c.pause(now))
	}
}

func (c *Collector) pass(now time.Duration) {
	c.findRanks(now)
	if c.config.KilledWithRanks && !c.folder.hidden && c.allRanksFound(now) {
		c.folder.hide()
	}
	status := c.spool.Status()
	interval := max(frameInterval, status.Interval)
	for _, l := range c.launches {
		// A roster may have been in a batch that was discarded.
		l.rosterStale = l.rosterStale || status.Discarded != c.discarded
		if l.watchRings(now, c.symbols) {
			c.tickQuickly(now)
		}
		if !l.final && now >= l.due {
			c.sendFrame(l, now, interval)
		}
		if status.Failing {
			l.giveUpReports()
		}
	}
	c.followLaunchers(now, interval)
	c.postNotices(status.Notices)
	c.discarded = status.Discarded
	if !status.Full {
		c.sendOutput(now)
	}
	c.retireLaunches(now, status)
}

func (c *Collector) tickQuickly(now time.Duration) { c.quickUntil = max(c.quickUntil, now+quickFor) }

func (c *Collector) pause(now time.Duration) time.Duration {
	if slices.ContainsFunc(c.launches, func(l *launch) bool { return l.final && now < l.finalAt+lastFor }) {
		return lastTick
	}
	if now < c.quickUntil {
		return quickTick
	}
	pause := tick
	for _, l := range c.launches {
		if !l.final {
			pause = min(pause, l.due-now)
		}
	}
	return pause
}

// idle reports whether there is no rank, and none is to be expected.
func (c *Collector) idle(now time.Duration) bool {
	if c.folder.hidden {
		return len(c.launches) == 0
	}
	if len(c.launches) > 0 || c.folder.pending {
		return false
	}
	c.scan.due = now
	c.findRanks(now)
	return len(c.launches) == 0 && !c.folder.pending && !c.scan.pending
}

// longestGap is the most that can pass between two readings of the clock unless
// the collector was suspended, which mostly means that its ranks were too.
const longestGap = 2 * time.Second

// clock measures the time for which the collector has been watching.
type clock struct {
	watched time.Duration
	last    time.Duration
}

func (c *clock) read() time.Duration { return c.advance(spool.Now()) }

func (c *clock) advance(monotonic time.Duration) time.Duration {
	gap := monotonic - c.last
	if gap > longestGap {
		gap = tick
	}
	c.watched, c.last = c.watched+gap, monotonic
	return c.watched
}
