package proc

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDescriptors bounds the cost of one look at a process's open files.
const maxDescriptors = 1024

// Files says how far a process has come in the files that it has open.
type Files struct {
	// Position is the sum of the positions in all files but stdin, stdout and
	// stderr. Only a change in it means anything.
	Position uint64
	// Redirected is the sum of the positions in stdout and stderr, where those are files.
	Redirected uint64
}

// ReadFiles looks at a process's open files, leaving out pipes, sockets and devices.
func ReadFiles(pid int) Files {
	var files Files
	fds, _ := numbered(path(pid, "fd")) // none, if they cannot be seen
	for _, fd := range fds[:min(len(fds), maxDescriptors)] {
		switch {
		case fd == unix.Stdin || !isFile(DescriptorTarget(pid, fd)):
		case fd == unix.Stdout || fd == unix.Stderr:
			files.Redirected += position(pid, fd)
		default:
			files.Position += position(pid, fd)
		}
	}
	return files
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
