package node

import (
	"context"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/spool"
	"github.com/rankwatch/rankwatch/collectors/vitals"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// launcherLate is how long a launcher may outlive its ranks before frames go on about it.
	launcherLate = 2 * time.Second
	// holderEvery is how often the process that holds it is searched for.
	holderEvery = 3 * time.Second
	// forwarderSources is the first descriptor of a forwarder's that a rank writes to.
	forwarderSources = forwarderPage + 1
)

// launchers are the processes above a launch's ranks on this node, and what keeps them there.
type launchers struct {
	// parent started the ranks. top is the mpirun above it, if that is here, and else the same.
	parent, top int
	started     time.Duration // top, after boot
	isMpirun    bool

	// The rest is set once every rank has gone.
	since           time.Duration
	tracker, holder *vitals.Tracker
	holderOf        *rank // nil if that is not known
	searchAt        time.Duration
}

func launchersOf(rank int) (found launchers) {
	stat, err := proc.ReadStat(rank)
	for pid := stat.PPID; err == nil && !found.isMpirun; pid = stat.PPID {
		if stat, err = proc.ReadStat(pid); err != nil || !identity.IsLauncher(stat.Name) {
			break
		}
		if found.isMpirun = identity.IsMpirun(stat.Name); found.parent == 0 {
			found.parent, found.top, found.started = pid, pid, stat.Started
		}
		if found.isMpirun {
			found.top, found.started = pid, stat.Started
		}
	}
	return found
}

// outlived reports whether the launcher is still there, when all of its ranks and their scripts have gone.
func (l *launch) outlived(now time.Duration) bool {
	above := &l.launchers
	if above.top == 0 || len(l.ranks) == 0 || !l.all(func(r *rank) bool { return r.beat.State.Gone() && r.page != nil && r.claimerGone() }) {
		return false
	}
	// One mpirun serves a launch and all that it spawns.
	if l.all((*rank).outputEnded) && (!above.isMpirun || l.spawns) {
		return false
	}
	if above.tracker == nil {
		above.since, above.searchAt, above.tracker = now, now+launcherLate/2, vitals.Track(above.top, above.started, now)
	}
	return above.alive()
}

func (a *launchers) alive() bool {
	stat, err := proc.ReadStat(a.top)
	return err == nil && stat.Started == a.started && !stat.State.Gone()
}

func (r *rank) claimerGone() bool {
	if r.info.PID == r.info.ClaimerPID || r.info.Lingering || r.finished {
		return true
	}
	stat, err := proc.ReadStat(r.info.ClaimerPID)
	return err != nil || stat.State.Gone()
}

// describeLaunchers gives each rank's last heartbeat the launcher that has outlived it, or none.
func (l *launch) describeLaunchers(outlived bool, now time.Duration) {
	above := &l.launchers
	var launcher, holder []wire.Relative
	if outlived {
		if above.holder == nil && now >= above.searchAt {
			l.findHolder(now)
		}
		launcher, holder = above.describe(wire.Launcher, above.tracker, now), above.describe(wire.Holder, above.holder, now)
	}
	if holder == nil && above.holder != nil {
		above.holder.Close()
		above.holder = nil
	}
	for _, r := range l.ranks {
		if r.beat.Detail == nil || !r.beat.State.Gone() {
			continue
		}
		detail := *r.beat.Detail // the last frame may not have been encoded yet
		if detail.Relatives = launcher; r == above.holderOf {
			detail.Relatives = slices.Concat(launcher, holder)
		}
		r.beat.Detail = &detail
	}
}

func (a *launchers) describe(relation wire.Relation, tracker *vitals.Tracker, now time.Duration) []wire.Relative {
	if tracker == nil {
		return nil
	}
	life := tracker.Sample(now, vitals.Hints{})
	relative, _, alive := vitals.Relative(relation, tracker.PID())
	if !alive || life.State.Gone() {
		return nil
	}
	relative.For, relative.Idle = now-a.since, min(life.SinceCPU, life.SinceFileIO)
	return []wire.Relative{relative}
}

// findHolder looks for the oldest process that has the other end of a rank's output.
func (l *launch) findHolder(now time.Duration) {
	above := &l.launchers
	above.searchAt = now + holderEvery
	ranks := map[string]*rank{} // by channel
	for _, r := range l.ranks {
		if !r.finished {
			for _, channel := range proc.Channels(r.info.ForwarderPID, forwarderSources) {
				ranks[channel] = r
			}
		}
	}
	// Output that is left alone goes straight to the launcher.
	direct, own := proc.Channels(above.parent, 3), proc.Channels(above.top, 0)
	pids, _ := proc.PIDs() // with no /proc there is nothing to find
	var oldest proc.Stat
	holder := 0
	for _, pid := range pids {
		stat, err := proc.ReadStat(pid)
		if err != nil || stat.Started < above.started || holder != 0 && stat.Started >= oldest.Started || !proc.Mine(pid) ||
			identity.IsLauncher(stat.Name) || slices.Contains([]string{forwarderName, relayName, "rankwatch"}, stat.Name) {
			continue
		}
		for _, channel := range proc.Channels(pid, 0) {
			r := ranks[channel]
			if r == nil && slices.Contains(direct, channel) && (above.top == above.parent || !slices.Contains(own, channel)) {
				r = l.ancestorOf(pid)
			}
			if r != nil {
				holder, oldest, above.holderOf = pid, stat, r
				break
			}
		}
	}
	if holder != 0 {
		above.holder = vitals.Track(holder, oldest.Started, now)
	}
}

// ancestorOf returns the rank whose variables a process has, or nil.
func (l *launch) ancestorOf(pid int) *rank {
	place, placed := EnvOf(pid).Place(proc.Cmdline(l.launchers.parent))
	if i := slices.IndexFunc(l.ranks, func(r *rank) bool { return r.given == place.Rank }); placed && place.Launch == l.key && i >= 0 {
		return l.ranks[i]
	}
	return nil
}

// followLaunchers goes on with the launches that are over but for their mpirun. The
// last frame of each says that it has gone.
func (c *Collector) followLaunchers(now, interval time.Duration) {
	c.outlived = slices.DeleteFunc(c.outlived, func(l *launch) bool {
		gone := !l.launchers.alive()
		if gone || now >= max(l.due, l.finalAt+launcherLate) {
			l.describeLaunchers(!gone, now)
			l.due = now + interval
			frame := c.frameOf(l, spool.Now(), interval)
			frame.Final = gone
			c.spool.Add(wire.Batch{Frames: []wire.Frame{frame}}, nil)
		}
		if gone {
			l.launchers.close()
		}
		return gone
	})
}

func (a *launchers) close() {
	for _, tracker := range []*vitals.Tracker{a.tracker, a.holder} {
		if tracker != nil {
			tracker.Close()
		}
	}
}

// frameOf makes a frame of the last heartbeats, at a time on the node's clock.
func (c *Collector) frameOf(l *launch, at, interval time.Duration) wire.Frame {
	c.sequences[l.key]++
	frame := wire.Frame{Launch: l.key, Seq: c.sequences[l.key], At: at, Interval: interval, Final: l.final}
	for _, r := range l.ranks {
		beat := r.beat
		if beat.Detail != nil && beat.Detail.Death != nil {
			detail, death := *beat.Detail, *beat.Detail.Death
			death.Ago += at - l.sampledAt
			beat.Detail, detail.Death = &detail, &death
		}
		frame.Ranks = append(frame.Ranks, beat)
	}
	return frame
}

func (c *Collector) awaitLaunchers(ctx context.Context) {
	for start := time.Now(); len(c.outlived) > 0 && ctx.Err() == nil; time.Sleep(min(quickTick+time.Since(start)/10, tick)) {
		c.releaseRetired()
		c.followLaunchers(c.clock.read(), max(frameInterval, c.spool.Status().Interval))
	}
}
