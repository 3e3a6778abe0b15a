package vitals

import (
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// The sleep that can be put down to a fault, and to one wait for a file: about what a fast disk takes.
	// Heartbeats catch a slower one's, and with more allowed, other sleep would pass for these.
	faultSleep, fileSleep = 50 * time.Microsecond, time.Millisecond
	// countsWeigh is how many heartbeats the kernel's counts are worth, for the sleep that they can explain.
	countsWeigh = 4
)

// sleep is what the main thread sleeps for.
type sleep uint8

const (
	forOthers sleep = iota
	forFiles
	forSwap
	sleepKinds
)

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

// sleeps shares out the main thread's sleep, whose sum is known exactly, among its causes. Heartbeats
// alone will not do: a wait for a fast disk may be over before a collector on the same core has looked.
type sleeps struct {
	total     time.Duration
	caught    [sleepKinds]int           // by heartbeats
	explained [sleepKinds]time.Duration // by the kernel's counts
}

// add takes the sleep between two counts: its length, in how many pieces, and the faults and stored bytes beside it.
func (s *sleeps) add(asleep time.Duration, times, swapFaults uint64, stored int64) {
	s.total += asleep
	asleep = max(asleep, 0) // the kernel's sums lag a running thread
	if swapFaults > 0 {     // which count as storage too
		s.explained[forSwap] += min(asleep, time.Duration(min(times, swapFaults))*faultSleep)
	} else {
		s.explained[forFiles] += min(asleep, time.Duration(times)*fileSleep, time.Duration(stored)*quickByte)
	}
}

func (s *sleeps) byCause() (slept [sleepKinds]time.Duration) {
	caught := time.Duration(s.caught[forOthers] + s.caught[forFiles] + s.caught[forSwap])
	explained := s.explained[forFiles] + s.explained[forSwap]
	each := max(s.total-explained, 0)/max(caught, 1) + explained/(caught+countsWeigh)
	for kind := range sleepKinds {
		slept[kind] = each*time.Duration(s.caught[kind]) + s.explained[kind]/(caught+countsWeigh)*countsWeigh
	}
	return slept
}
