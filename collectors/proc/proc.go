// Package proc reads what Linux says about processes and threads in /proc.
//
// What is read every second for every rank goes through descriptors that stay
// open and a buffer on the stack, which is several times cheaper than a general
// library. An open descriptor also keeps meaning the same process when its pid
// is used again.
package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// PIDs lists the processes that can be seen.
func PIDs() ([]int, error) { return numbered("/proc") }

// TIDs lists the threads of a process.
func TIDs(pid int) ([]int, error) { return numbered(path(pid, "task")) }

// UID is the user that a process runs as. It reports false if there is no such process.
func UID(pid int) (int, bool) {
	var st unix.Stat_t
	err := unix.Stat(path(pid, ""), &st)
	return int(st.Uid), err == nil
}

// Mine reports whether the process runs as this user.
func Mine(pid int) bool {
	uid, exists := UID(pid)
	return exists && uid == os.Geteuid()
}

// Environ is the environment that the process was started with, or empty if it has gone.
func Environ(pid int) []string { return words(path(pid, "environ")) }

// Cmdline is the process's command line. It is empty for one that has ended.
func Cmdline(pid int) []string { return words(path(pid, "cmdline")) }

// Ancestor returns the command line of the nearest ancestor whose program
// matches, or nil.
func Ancestor(pid int, matches func(program string) bool) []string {
	const maxDepth = 32
	for range maxDepth {
		stat, err := ReadStat(pid)
		if err != nil || stat.PPID <= 1 {
			break
		}
		pid = stat.PPID
		if args := Cmdline(pid); len(args) > 0 && matches(args[0]) {
			return args
		}
	}
	return nil
}

// Descendants lists up to limit of the processes below this one that were
// started by main threads.
func Descendants(pid, limit int) []int {
	family := []int{pid}
	for i := 0; i < len(family) && len(family) <= limit; i++ {
		var buf [1024]byte
		children, _ := readSmall(threadPath(family[i], family[i], "children"), buf[:]) // it may just have ended
		for child := range bytes.FieldsSeq(children) {
			family = append(family, int(decimal(child)))
		}
	}
	return family[1:min(len(family), limit+1)]
}

// Mappings is the text of the process's memory map, or empty.
func Mappings(pid int) string {
	text, _ := os.ReadFile(path(pid, "maps"))
	return string(text)
}

// Unbind lets this process run on any core that its cgroup allows, and not only
// on those of the rank that started it.
func Unbind() {
	var all unix.CPUSet
	all.Fill()
	tids, _ := TIDs(os.Getpid())
	for _, tid := range tids {
		_ = unix.SchedSetaffinity(tid, &all) // it then stays where it is
	}
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func numbered(folder string) ([]int, error) {
	dir, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	numbers := make([]int, 0, len(names))
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

func words(file string) []string {
	data, _ := os.ReadFile(file)
	if data = bytes.TrimRight(data, "\x00"); len(data) == 0 {
		return nil
	}
	return strings.Split(string(data), "\x00")
}

// readSmall reads the start of a file with three system calls, where
// os.ReadFile makes about ten.
func readSmall(file string, buf []byte) ([]byte, error) {
	fd, err := open(file)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return reread(fd, buf)
}

func open(file string) (int, error) {
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open %s: %w", file, err)
	}
	return fd, nil
}

func reread(fd int, buf []byte) ([]byte, error) {
	n, err := unix.Pread(fd, buf, 0)
	if err != nil {
		return nil, fmt.Errorf("read from /proc: %w", err)
	}
	return buf[:n], nil
}

// decimal reads the digits at the start of text.
func decimal(text []byte) uint64 {
	var n uint64
	for _, c := range text {
		if c < '0' || c > '9' {
			break
		}
		n = n*10 + uint64(c-'0')
	}
	return n
}

// ShedCode takes this program's code out of its resident memory, which a
// scheduler charges to the job. What is run again comes back from the page
// cache; most, having only started up the server's packages, never is.
func ShedCode() {
	program, _ := os.Executable() // then no mapping has its name
	self, _ := procfs.Self()      // then it has no mappings
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Pathname == program && m.Perms.Execute && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED) // it is only advice
		}
	}
}

// SharesPIDs reports whether a process has this one's namespace of pids, as far as can be seen.
func SharesPIDs(pid int) bool {
	own, _ := os.Readlink("/proc/self/ns/pid")
	other, err := os.Readlink(path(pid, "ns/pid"))
	return err != nil || own == other
}
