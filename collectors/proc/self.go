package proc

import (
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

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
