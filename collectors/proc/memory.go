package proc

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Memory is what only a process's status file tells of it. Sizes are in bytes.
type Memory struct {
	// Shared is the part of what is resident that other processes may have too.
	Shared, Swapped uint64
	// Sleeps is how often its main thread has gone to sleep, as it does for each page that a disk must bring back.
	Sleeps uint64
}

// ReadMemory returns zeros for a process that has gone.
func ReadMemory(pid int) Memory {
	var buf [8192]byte
	text, _ := readSmall(path(pid, "status"), buf[:])
	size := func(name string) uint64 { return decimal(statusField(text, name)) << 10 }
	return Memory{size("RssFile") + size("RssShmem"), size("VmSwap"), sleepsIn(text)}
}

// NodeMemory is how many bytes this node has.
func NodeMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad address
	return info.Totalram * uint64(info.Unit)
}

// MemoryLimit is the least of a process's cgroup and those above it, or else NodeMemory.
func MemoryLimit(pid int) uint64 {
	groups, _ := os.ReadFile(path(pid, "cgroup")) // then it is in none
	root, file := "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
	_, group, isV1 := strings.Cut(string(groups), ":memory:")
	if !isV1 {
		root, file = "/sys/fs/cgroup", "memory.max"
		_, group, _ = strings.Cut(string(groups), "0::")
	}
	group, _, _ = strings.Cut(group, "\n")
	least := NodeMemory()
	for dir := filepath.Join(root, group); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
		var buf [32]byte
		if text, _ := readSmall(filepath.Join(dir, file), buf[:]); decimal(text) > 0 {
			least = min(least, decimal(text))
		}
	}
	return least
}
