package proc

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Blocked says where in the kernel a thread waits. What the kernel withholds,
// as it does under Yama, is empty.
type Blocked struct {
	Syscall string // such as "read"
	Target  string // "stdin", a path, "pipe", "socket"
	Wchan   string
	Timed   bool // it will wake by itself
	Joins   bool // it waits for a thread to end
}

// ReadThread reads one thread's stat file.
func ReadThread(pid, tid int) (Stat, error) { return readStat(threadPath(pid, tid, "stat")) }

// ReadBlocked finds what a thread in the given state is waiting in.
func ReadBlocked(pid, tid int, state wire.ProcState) Blocked {
	var blocked Blocked
	if state != wire.ProcSleeping && state != wire.ProcInKernel {
		return blocked
	}
	var buf [256]byte
	if text, err := readSmall(threadPath(pid, tid, "wchan"), buf[:]); err == nil && string(text) != "0" {
		blocked.Wchan, blocked.Timed = string(text), bytes.HasSuffix(text, []byte("nanosleep"))
	}
	text, _ := readSmall(threadPath(pid, tid, "syscall"), buf[:]) // then it has no fields
	// The call's number, then its arguments; or "running"; or -1 outside any call.
	fields := strings.Fields(string(text))
	var args [6]uint64
	if len(fields) <= len(args) {
		return blocked
	}
	number, err := strconv.Atoi(fields[0])
	if err != nil || number < 0 {
		return blocked
	}
	for i := range args {
		args[i], _ = strconv.ParseUint(fields[1+i], 0, 64)
	}
	call := syscallNumbered(number)
	blocked.Syscall, blocked.Timed = call.name, call.limit.isSet(args)
	switch call.on {
	case onDescriptor:
		blocked.Target = descriptorName(pid, int(int32(args[0])))
	case onPath:
		blocked.Target = stringAt(pid, args[0])
	case onPathAt:
		blocked.Target = stringAt(pid, args[1])
	case onFutex:
		// pthread_join sleeps while a word holds the other thread's id. A lock's holds 1 or 2.
		other := int(int32(args[2]))
		blocked.Joins = other > 2 && other != pid && unix.Access(threadPath(pid, other, ""), unix.F_OK) == nil
	}
	return blocked
}

// Status is what only a thread's status file tells.
type Status struct {
	Sleeps uint64 // how often it has gone to sleep
	// Handles is the fatal signal whose handler it is in, or 0.
	Handles unix.Signal
}

// ReadStatus returns zeros for a thread that has gone.
func ReadStatus(pid, tid int) Status {
	var buf [8192]byte
	text, _ := readSmall(threadPath(pid, tid, "status"), buf[:])
	status := Status{Sleeps: sleepsIn(text)}
	// The kernel masks a signal while its handler runs. A thread that masks several has done so itself.
	masked, _ := strconv.ParseUint(string(statusField(text, "SigBlk")), 16, 64)
	fatal := slices.DeleteFunc([]unix.Signal{unix.SIGABRT, unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE}, func(s unix.Signal) bool {
		return masked&(1<<(s-1)) == 0
	})
	caught, _ := strconv.ParseUint(string(statusField(text, "SigCgt")), 16, 64)
	// A handler may be good for one signal only, but SIGFPE is also masked to ignore it.
	if len(fatal) == 1 && (fatal[0] != unix.SIGFPE || caught&(1<<(unix.SIGFPE-1)) != 0) {
		status.Handles = fatal[0]
	}
	return status
}

// statusField is empty if a status file has no such line after its first.
func statusField(status []byte, name string) []byte {
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return bytes.TrimLeft(value, " \t")
}

func sleepsIn(status []byte) uint64 { return decimal(statusField(status, "voluntary_ctxt_switches")) }

func threadPath(pid, tid int, name string) string {
	return path(pid, "task/"+strconv.Itoa(tid)+"/"+name)
}

func descriptorName(pid, fd int) string {
	if streams := []string{"stdin", "stdout", "stderr"}; fd >= 0 && fd < len(streams) {
		return streams[fd]
	}
	target := DescriptorTarget(pid, fd)
	if kind, _, ok := strings.Cut(target, ":["); ok && !strings.HasPrefix(target, "/") {
		return kind // "pipe:[1234]", "socket:[1234]"
	}
	return printable(target)
}

// DescriptorTarget does not touch the file, so a hung file system cannot block it.
func DescriptorTarget(pid, fd int) string {
	target, _ := os.Readlink(path(pid, "fd/"+strconv.Itoa(fd)))
	return target
}

// stringAt reads a C string from the process's memory.
func stringAt(pid int, address uint64) string {
	memory, err := os.Open(path(pid, "mem"))
	if err != nil {
		return ""
	}
	defer memory.Close()
	// A short read is usual: the string may lie at the end of a mapping.
	text, _ := io.ReadAll(io.NewSectionReader(memory, int64(address), maxTargetBytes))
	text, _, _ = bytes.Cut(text, []byte{0})
	return printable(string(text))
}

const maxTargetBytes = 200

func printable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxTargetBytes)], "?")
}
