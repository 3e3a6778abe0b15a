package vitals

import (
	"math"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// The kernel's counts are sums, so they are read less often as a process gets older.
	soonestCount, latestCount = 2 * time.Second, 30 * time.Second
	maxThreads                = 1024
	// A sleep in which no bytes have moved is taken to be of the last one's kind, but for one in sleepsAlike.
	sleepsAlike = 8
	// leastShare keeps noise out of frames.
	leastShare = 0.03
	// The time in the kernel that can be put down to a byte of a file, and to a fault.
	quickByte, slowByte = time.Nanosecond, 25 * time.Nanosecond
	slowFault           = time.Millisecond
)

// costs adds up what a process's time has gone on, beside its work.
type costs struct {
	since, countedAt time.Duration
	last             proc.Sample
	threads          map[int]proc.Sched // nil before the first count
	loads            []load             // between the last two
	memory           proc.Memory

	cpu, crowded, displaced time.Duration
	inKernel, asleep        [sleepKinds]time.Duration // as of the last count
	crowd                   crowd

	beats, inCalls int
	sleeps         sleeps
	lastSleep      sleep
	main           Thread
	asked          int
	told           bool
}

// noteBeat takes a heartbeat's sample, and the one before.
func (c *costs) noteBeat(pid int, sample, before proc.Sample, inCall bool) {
	if c.threads == nil {
		return
	}
	if c.beats++; inCall {
		c.inCalls++
	}
	switch {
	case sample.State == wire.ProcRunning:
		return
	case sample.State == wire.ProcStopped:
		c.lastSleep = forOthers
	case sample.State != before.State || sample.IO != before.IO || c.beats%sleepsAlike == 0:
		swaps := sample.MajorFaults > before.MajorFaults && proc.ReadMemory(pid).Swapped > 0
		c.lastSleep = sleepIn(c.blocked(pid, sample.State), sample.State, swaps)
	}
	c.sleeps.caught[c.lastSleep]++
}

// blocked stops asking a kernel that never tells. Yama logs each refusal.
func (c *costs) blocked(pid int, state wire.ProcState) (blocked proc.Blocked) {
	if c.told || c.asked < sleepsAlike {
		blocked = c.main.blocked(pid, pid, state)
		c.told, c.asked = c.told || blocked.Syscall != "", c.asked+1
	}
	return blocked
}

func (c *costs) due(now time.Duration) bool {
	return c.threads == nil || now-c.countedAt >= min(max((now-c.since)/8, soonestCount), latestCount)
}

// count reads the threads of a process and of those below it.
func (c *costs) count(pid int, sample proc.Sample, now time.Duration) {
	first, elapsed, before, slept := c.threads == nil, now-c.countedAt, c.threads, c.memory.Sleeps
	c.threads, c.loads, c.memory = make(map[int]proc.Sched, len(before)), nil, proc.ReadMemory(pid)
	var ran, asleep time.Duration
	for _, member := range append([]int{pid}, proc.Descendants(pid, maxHelpers)...) {
		tids, _ := proc.TIDs(member) // it may just have ended
		for _, tid := range tids[:min(len(tids), maxThreads-len(c.threads))] {
			sched, ok := proc.ReadSched(member, tid)
			if c.threads[tid] = sched; !ok || first {
				continue
			}
			used := proc.Sched{Ran: max(sched.Ran-before[tid].Ran, 0), Queued: max(sched.Queued-before[tid].Queued, 0)}
			if ran += used.Ran; tid == pid {
				asleep = elapsed - used.Ran - used.Queued
			}
			if l := loadOf(used, elapsed); l.wants >= leastShare {
				l.cores = proc.Affinity(tid)
				c.loads = append(c.loads, l)
			}
		}
	}
	if first {
		c.since = now
	} else {
		// Threads that have ended are only in the process's count, and children that live on only in their own.
		c.cpu += max(ran, sample.CPU-c.last.CPU)
		stored, swapFaults := usageOf(sample).minus(usageOf(c.last)).storage, uint64(0)
		if c.memory.Swapped > 0 {
			swapFaults = sample.MajorFaults - c.last.MajorFaults
		}
		c.countKernel(sample, elapsed, swapFaults, stored)
		c.sleeps.add(asleep, max(c.memory.Sleeps, slept)-slept, swapFaults, stored)
		c.asleep = c.sleeps.byCause()
	}
	c.last, c.countedAt = sample, now
}

// countKernel puts time in the kernel down to swapping or to files. A rank that polls in MPI
// may spend much there too, so only so much can be.
func (c *costs) countKernel(sample proc.Sample, elapsed time.Duration, swapFaults uint64, stored int64) {
	spent := (sample.CPU - sample.UserCPU - c.last.CPU + c.last.UserCPU) / time.Duration(max(len(c.loads), 1))
	if swapFaults > 0 {
		c.inKernel[forSwap] += min(spent, time.Duration(swapFaults)*slowFault)
		return
	}
	inCalls := elapsed * time.Duration(c.inCalls) / time.Duration(max(c.beats, 1))
	c.inKernel[forFiles] += max(min(spent, time.Duration(stored)*quickByte), min(spent-inCalls, time.Duration(stored)*slowByte))
}

func (c *costs) shares() wire.Costs {
	over := c.countedAt - c.since
	if over <= 0 {
		return wire.Costs{}
	}
	percent := func(spent time.Duration) uint8 {
		if share := float64(spent) / float64(over); share >= leastShare {
			return uint8(math.Round(100 * min(share, 1)))
		}
		return 0
	}
	lostTo := func(kind sleep) uint8 { return percent(c.asleep[kind] + c.inKernel[kind]) }
	return wire.Costs{
		Seconds: uint32(over / time.Second), CPU: uint16(min(math.Round(100*float64(c.cpu)/float64(over)), math.MaxUint16)),
		Crowded: percent(c.crowded), Displaced: percent(c.displaced), Swapping: lostTo(forSwap), Files: lostTo(forFiles),
		Threads: uint16(c.crowd.threads), Cores: uint16(c.crowd.cores), SharedMiB: uint32(c.memory.Shared>>22) << 2,
	}
}
