package proc

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDescriptors bounds the cost of one look at a process's open files.
const maxDescriptors = 1024

// Files says how far a process has come in the files that it has open.
type Files struct {
	// Position is the sum of the positions in all files but those of stdin, stdout and
	// stderr, under any descriptor. Only a change in it means anything.
	Position uint64
	Names    []string // of those files
	// Redirected is the sum of the positions in stdout and stderr, where those are files.
	Redirected uint64
	// Endless is set if it has something open that can be read or written for ever to no
	// effect: a part of /proc or /sys, or a device such as /dev/null.
	Endless bool
}

// ReadFiles looks at a process's open files, leaving out pipes and sockets.
func ReadFiles(pid int) Files {
	var files Files
	logs := []string{DescriptorTarget(pid, unix.Stdout), DescriptorTarget(pid, unix.Stderr)}
	fds, _ := numbered(path(pid, "fd")) // none, if they cannot be seen
	for _, fd := range fds[:min(len(fds), maxDescriptors)] {
		switch target := DescriptorTarget(pid, fd); {
		case fd == unix.Stdin:
		case !isFile(target):
			files.Endless = files.Endless || isEndless(target)
		case slices.Contains(logs, target):
			files.Redirected += position(pid, fd)
		default:
			files.Position, files.Names = files.Position+position(pid, fd), append(files.Names, target)
		}
	}
	return files
}

func isEndless(target string) bool {
	return strings.HasPrefix(target, "/proc/") || strings.HasPrefix(target, "/sys/") ||
		slices.Contains([]string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}, target)
}

// Channels names the pipes and terminals that a process has from a descriptor on. Both
// ends of one have the same name.
func Channels(pid, from int) (names []string) {
	fds, _ := numbered(path(pid, "fd")) // none, if they cannot be seen
	for _, fd := range fds[:min(len(fds), maxDescriptors)] {
		switch target := DescriptorTarget(pid, fd); {
		case fd < from:
		case strings.HasSuffix(target, "/ptmx"):
			var buf [256]byte
			text, _ := readSmall(path(pid, "fdinfo/"+strconv.Itoa(fd)), buf[:]) // closed meanwhile
			if _, index, found := bytes.Cut(text, []byte("tty-index:\t")); found {
				names = append(names, "/dev/pts/"+strconv.FormatUint(decimal(index), 10))
			}
		case strings.HasPrefix(target, "pipe:"), strings.HasPrefix(target, "/dev/pts/"):
			names = append(names, target)
		}
	}
	return names
}

func isFile(target string) bool {
	for _, prefix := range []string{"/proc/", "/sys/", "/dev/"} {
		if strings.HasPrefix(target, prefix) {
			return strings.HasPrefix(target, "/dev/shm/")
		}
	}
	return strings.HasPrefix(target, "/")
}

func position(pid, fd int) uint64 {
	var buf [64]byte
	text, _ := readSmall(path(pid, "fdinfo/"+strconv.Itoa(fd)), buf[:]) // closed meanwhile
	return decimal(bytes.TrimPrefix(text, []byte("pos:\t")))
}
