// Package vitals turns samples of a process into the signs of life in a
// heartbeat: its state, its rates, and how long ago it last used the CPU,
// printed, or read or wrote a file. It also adds up what its time goes on (costs.go).
package vitals

import (
	"math"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// maxHelpers bounds how many of a rank's descendants are looked at.
	maxHelpers = 32
	// searchEvery is how often they are looked for while it has none.
	searchEvery = 2500 * time.Millisecond
	// dyingFor is how long a process that is being killed keeps its last state. After that
	// it is stuck in the kernel or dumping core, which is worth showing.
	dyingFor = 5 * time.Second
)

// Hints are what the probe knows of the time since the last sample. The zero
// value is right for a process that has no probe.
type Hints struct {
	// Captured says that Output counts all that was written to stdout and stderr.
	Captured bool
	Output   int64
	// OutsideMPI says that no bytes moved can have been messages: the rank was
	// outside MPI throughout, or in a call on a file.
	OutsideMPI bool
	// Advancing says that the rank made progress in MPI, so that other signs of
	// life are not worth a costly look.
	Advancing bool
	// InCall says that it is in a call to MPI now.
	InCall bool
}

// Tracker follows one process. Times are on any clock of the caller's.
type Tracker struct {
	process *proc.Process // nil once it has gone
	pid     int
	state   wire.ProcState
	exit    uint8
	stateAt time.Duration

	last     proc.Sample
	firstAt  time.Duration
	lastAt   time.Duration
	sampled  bool
	helpers  helpers
	searchAt time.Duration
	traffic  traffic
	costs    costs
	cpuAt    time.Duration
	outputAt time.Duration
	fileAt   time.Duration
}

// Track begins to follow a process, which may have gone already. If started is
// not zero, a process that started at another time is not the one meant.
func Track(pid int, started, now time.Duration) *Tracker {
	t := &Tracker{pid: pid, state: wire.ProcVanished, firstAt: now, cpuAt: now, outputAt: now, fileAt: now}
	process, err := proc.Open(pid)
	if err != nil {
		return t
	}
	if sample, err := process.Sample(); err != nil || started != 0 && sample.Started != started {
		process.Close()
		return t
	}
	t.process, t.state = process, wire.ProcUnknown
	return t
}

// Backdate says how long the process had been without each sign of life when
// tracking began.
func (t *Tracker) Backdate(cpu, output, fileIO time.Duration) {
	t.cpuAt, t.outputAt, t.fileAt = t.cpuAt-cpu, t.outputAt-output, t.fileAt-fileIO
}

// PID is the process that is followed.
func (t *Tracker) PID() int { return t.pid }

// Close lets go of the process.
func (t *Tracker) Close() {
	if t.process != nil {
		t.process.Close()
		t.process = nil
	}
}

// Sample reads the process, and returns a heartbeat with all that /proc can
// tell: State, Exit, the rates, Costs, SinceOutput, SinceFileIO and SinceCPU.
func (t *Tracker) Sample(now time.Duration, hints Hints) wire.Rank {
	var beat wire.Rank
	if sample, ok := t.read(now); ok {
		beat.RSSMiB = uint32(sample.RSS >> 20)
		if t.sampled && now > t.lastAt {
			t.compare(&beat, sample, now, hints)
			t.costs.noteBeat(t.pid, sample, t.last, hints.InCall)
		} else {
			t.traffic.output = hints.Output
		}
		t.last, t.lastAt, t.sampled = sample, now, true
	}
	beat.State, beat.Exit, beat.Costs = t.state, t.exit, t.costs.shares()
	beat.SinceCPU, beat.SinceOutput, beat.SinceFileIO = now-t.cpuAt, now-t.outputAt, now-t.fileAt
	return beat
}

func (t *Tracker) read(now time.Duration) (proc.Sample, bool) {
	if t.process == nil {
		return proc.Sample{}, false
	}
	sample, err := t.process.Sample()
	switch {
	case proc.IsGone(err):
		t.state = wire.ProcVanished
		if status, ok := t.process.ExitStatus(); ok {
			t.state, t.exit = proc.Ending(status)
		}
	case err != nil:
		t.state = wire.ProcUnknown
	case sample.Traced && !t.last.Traced:
		// Taking a stack stops a rank for an instant. A debugger is still there next time.
	case sample.Dying && !sample.State.Gone() && t.sampled && now-t.stateAt < dyingFor:
		// The kernel wakes it to end it, which is no sign of life.
		return sample, false
	default:
		t.state, t.exit, t.stateAt = sample.State, sample.Exit, now
	}
	if t.state.Gone() {
		t.Close()
	}
	return sample, err == nil && !t.state.Gone()
}

func (t *Tracker) compare(beat *wire.Rank, sample proc.Sample, now time.Duration, hints Hints) {
	elapsed := now - t.lastAt
	used := usageOf(sample).minus(usageOf(t.last))
	// The holder of a rank may be a script, or may wait for a program that it ran.
	if sample.State == wire.ProcSleeping && !hints.Advancing && (len(t.helpers) > 0 || now >= t.searchAt) {
		used, t.searchAt = used.plus(t.helpers.look(t.pid)), now+searchEvery
	}
	runnable := sample.State == wire.ProcRunning && t.last.State == wire.ProcRunning
	if runnable || Busy(used.cpu, elapsed) {
		t.cpuAt = now
	}
	printed, filed := t.traffic.sort(used, hints, func() proc.Files { return proc.ReadFiles(t.pid) })
	if printed {
		t.outputAt = now
	}
	if filed {
		t.fileAt = now
	}
	beat.CPU = uint16(min(100*used.cpu/elapsed, math.MaxUint16))
	beat.ReadKiB, beat.WriteKiB = kibPerSecond(used.read, elapsed), kibPerSecond(used.written, elapsed)
}

// Busy reports whether some CPU time is more than a trace. One tick can fall to
// any process that wakes now and then.
func Busy(cpu, elapsed time.Duration) bool { return cpu > proc.Tick && cpu > elapsed/50 }

func kibPerSecond(bytes int64, elapsed time.Duration) uint32 {
	return uint32(min(math.Ceil(float64(bytes)/1024/elapsed.Seconds()), math.MaxUint32))
}
