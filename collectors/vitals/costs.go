package vitals

import (
	"math"
	"strings"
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

// sleep is what the main thread sleeps for.
type sleep uint8

const (
	forOthers sleep = iota
	forFiles
	forSwap
	sleepKinds
)

// costs adds up what a process's time has gone on, beside its work. How long it slept is known
// exactly, and heartbeats only share that out among the causes.
type costs struct {
	since, countedAt time.Duration
	last             proc.Sample
	threads          map[int]proc.Sched // nil before the first count
	loads            []load             // between the last two
	memory           proc.Memory

	cpu, crowded, displaced, asleep time.Duration
	inKernel                        [sleepKinds]time.Duration
	crowd                           crowd

	beats, inCalls int
	sleeps         [sleepKinds]int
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
	c.sleeps[c.lastSleep]++
}

// blocked stops asking a kernel that never tells. Yama logs each refusal.
func (c *costs) blocked(pid int, state wire.ProcState) (blocked proc.Blocked) {
	if c.told || c.asked < sleepsAlike {
		blocked = c.main.blocked(pid, pid, state)
		c.told, c.asked = c.told || blocked.Syscall != "", c.asked+1
	}
	return blocked
}

// sleepIn goes by the state alone where the thread was in no system call, or has left it since.
func sleepIn(blocked proc.Blocked, state wire.ProcState, swaps bool) sleep {
	onFile := strings.HasPrefix(blocked.Target, "/") && !strings.HasPrefix(blocked.Target, "/dev/")
	switch {
	case state != wire.ProcInKernel && !onFile, blocked.Syscall == "ioctl", blocked.Syscall == "mmap":
		return forOthers
	case swaps && !onFile:
		return forSwap
	}
	return forFiles
}

func (c *costs) due(now time.Duration) bool {
	return c.threads == nil || now-c.countedAt >= min(max((now-c.since)/8, soonestCount), latestCount)
}

// count reads the threads of a process and of those below it.
func (c *costs) count(pid int, sample proc.Sample, now time.Duration) {
	first, elapsed, before := c.threads == nil, now-c.countedAt, c.threads
	c.threads, c.loads, c.memory = make(map[int]proc.Sched, len(before)), nil, proc.ReadMemory(pid)
	var ran time.Duration
	for _, member := range append([]int{pid}, proc.Descendants(pid, maxHelpers)...) {
		tids, _ := proc.TIDs(member) // it may just have ended
		for _, tid := range tids[:min(len(tids), maxThreads-len(c.threads))] {
			sched, ok := proc.ReadSched(member, tid)
			if c.threads[tid] = sched; !ok || first {
				continue
			}
			used := proc.Sched{Ran: max(sched.Ran-before[tid].Ran, 0), Queued: max(sched.Queued-before[tid].Queued, 0)}
			if ran += used.Ran; tid == pid {
				c.asleep += elapsed - used.Ran - used.Queued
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
		c.countKernel(sample, elapsed)
	}
	c.last, c.countedAt = sample, now
}

// countKernel puts time in the kernel down to swapping or to files. A rank that polls in MPI
// may spend much there too, so only so much can be.
func (c *costs) countKernel(sample proc.Sample, elapsed time.Duration) {
	spent := (sample.CPU - sample.UserCPU - c.last.CPU + c.last.UserCPU) / time.Duration(max(len(c.loads), 1))
	if faults := sample.MajorFaults - c.last.MajorFaults; faults > 0 && c.memory.Swapped > 0 {
		c.inKernel[forSwap] += min(spent, time.Duration(faults)*slowFault)
		return
	}
	stored := time.Duration(usageOf(sample).minus(usageOf(c.last)).storage)
	inCalls := elapsed * time.Duration(c.inCalls) / time.Duration(max(c.beats, 1))
	c.inKernel[forFiles] += max(min(spent, stored*quickByte), min(spent-inCalls, stored*slowByte))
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
	lostTo := func(kind sleep) uint8 {
		seen := max(c.sleeps[forOthers]+c.sleeps[forFiles]+c.sleeps[forSwap], 1)
		return percent(c.asleep/time.Duration(seen)*time.Duration(c.sleeps[kind]) + c.inKernel[kind])
	}
	return wire.Costs{
		Seconds: uint32(over / time.Second), CPU: uint16(min(math.Round(100*float64(c.cpu)/float64(over)), math.MaxUint16)),
		Crowded: percent(c.crowded), Displaced: percent(c.displaced), Swapping: lostTo(forSwap), Files: lostTo(forFiles),
		Threads: uint16(c.crowd.threads), Cores: uint16(c.crowd.cores), SharedMiB: uint32(c.memory.Shared>>22) << 2,
	}
}
