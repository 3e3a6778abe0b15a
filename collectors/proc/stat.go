package proc

import (
	"bytes"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Tick is the unit in which Linux reports CPU time, on every architecture.
const Tick = 10 * time.Millisecond

const (
	statBytes     = 1024
	signalledFlag = 0x400 // the kernel's PF_SIGNALED
)

// Stat is a process's or a thread's stat file.
type Stat struct {
	Name string // at most 15 bytes of the program's
	// State is ProcExited or ProcKilled for a process that its parent has not
	// yet waited for, and Exit is then its status or signal.
	State       wire.ProcState
	Exit        uint8
	Traced      bool // stopped by a debugger, not by a signal
	Dying       bool // a signal is ending it, which takes a while if it is large
	PPID        int
	Threads     int
	CPU         time.Duration
	UserCPU     time.Duration // the part of CPU that was spent outside the kernel
	ChildrenCPU time.Duration // of those that it has waited for
	RSS         uint64        // bytes
	MajorFaults uint64
	Started     time.Duration // after boot; with the pid, it names one process for good
}

// ReadStat reads a process's stat file.
func ReadStat(pid int) (Stat, error) { return readStat(path(pid, "stat")) }

func readStat(file string) (Stat, error) {
	var buf [statBytes]byte
	text, err := readSmall(file, buf[:])
	if err != nil {
		return Stat{}, err
	}
	return parseStat(text)
}

// Age is how long ago the process started.
func (s Stat) Age() time.Duration {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return 0
	}
	return max(time.Duration(now.Nano())-s.Started, 0)
}

func parseStat(text []byte) (Stat, error) {
	// The name is in brackets, and may itself hold brackets and spaces.
	first, last := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if first < 0 || last < first || last+2 >= len(text) {
		return Stat{}, errors.New("read from /proc: a stat file has no name or no state")
	}
	var field [53]uint64 // numbered as in proc(5)
	i := 3
	for word := range bytes.SplitSeq(text[last+2:], []byte{' '}) {
		if i < len(field) {
			field[i] = decimal(word)
		}
		i++
	}
	stat := Stat{
		Name:        string(text[first+1 : last]),
		Traced:      text[last+2] == 't',
		Dying:       field[9]&signalledFlag != 0 || field[31]&(1<<(unix.SIGKILL-1)) != 0 || field[52] == uint64(unix.SIGKILL),
		PPID:        int(field[4]),
		CPU:         time.Duration(field[14]+field[15]) * Tick,
		UserCPU:     time.Duration(field[14]) * Tick,
		ChildrenCPU: time.Duration(field[16]+field[17]) * Tick,
		MajorFaults: field[12],
		Threads:     int(field[20]),
		Started:     time.Duration(field[22]) * Tick,
		RSS:         field[24] * uint64(os.Getpagesize()),
	}
	stat.State, stat.Exit = stateOf(text[last+2], stat.Threads, unix.WaitStatus(field[52]))
	return stat, nil
}

func stateOf(letter byte, threads int, status unix.WaitStatus) (wire.ProcState, uint8) {
	switch letter {
	case 'R':
		return wire.ProcRunning, 0
	case 'S', 'I':
		return wire.ProcSleeping, 0
	case 'D':
		return wire.ProcInKernel, 0
	case 'T', 't':
		return wire.ProcStopped, 0
	case 'Z', 'X':
		if threads > 1 { // only the main thread has ended
			return wire.ProcSleeping, 0
		}
		return Ending(status)
	}
	return wire.ProcUnknown, 0
}

// Ending turns a wait status into a state, and an exit status or signal.
func Ending(status unix.WaitStatus) (wire.ProcState, uint8) {
	if status.Signaled() {
		return wire.ProcKilled, uint8(status.Signal())
	}
	return wire.ProcExited, uint8(status.ExitStatus())
}
