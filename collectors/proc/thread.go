package proc

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Blocked says where in the kernel a thread waits. What the kernel withholds,
// as it does under Yama, is empty.
type Blocked struct {
	Syscall string // such as "read"
	Target  string // "stdin", a path, "pipe", "socket"
	Wchan   string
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
		blocked.Wchan = string(text)
	}
	text, _ := readSmall(threadPath(pid, tid, "syscall"), buf[:]) // then it has no fields
	// The call's number, then its arguments; or "running"; or -1 outside any call.
	fields := strings.Fields(string(text))
	if len(fields) < 3 {
		return blocked
	}
	number, err := strconv.Atoi(fields[0])
	if err != nil || number < 0 {
		return blocked
	}
	call := syscallNumbered(number)
	blocked.Syscall = call.name
	first, _ := strconv.ParseUint(fields[1], 0, 64)
	second, _ := strconv.ParseUint(fields[2], 0, 64)
	switch call.on {
	case onDescriptor:
		blocked.Target = descriptorName(pid, int(int32(first)))
	case onPath:
		blocked.Target = stringAt(pid, first)
	case onPathAt:
		blocked.Target = stringAt(pid, second)
	}
	return blocked
}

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
