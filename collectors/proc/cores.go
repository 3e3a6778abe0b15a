package proc

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

// Sched is how a thread has spent the time in which it could run.
type Sched struct{ Ran, Queued time.Duration }

// ReadSched reports false for a thread that has gone, and on a kernel that keeps no such counts.
func ReadSched(pid, tid int) (Sched, bool) {
	var buf [96]byte
	text, _ := readSmall(threadPath(pid, tid, "schedstat"), buf[:])
	ran, queued, found := bytes.Cut(text, []byte{' '})
	return Sched{time.Duration(decimal(ran)), time.Duration(decimal(queued))}, found
}

// Affinity is the cores on which a thread may run. It is empty if that is not known.
func Affinity(tid int) (cores unix.CPUSet) {
	_ = unix.SchedGetaffinity(tid, &cores)
	return cores
}

// CoreThreads is how many hardware threads a core of this node has, or 0 if that is not known.
func CoreThreads() (threads int) {
	var buf [256]byte
	text, _ := readSmall("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list", buf[:])
	for span := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		first, last, _ := bytes.Cut(span, []byte{'-'})
		threads += 1 + max(int(decimal(last))-int(decimal(first)), 0)
	}
	return threads
}
