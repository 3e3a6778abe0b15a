package vitals

import (
	"slices"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// family is what the processes below a rank are doing.
type family struct {
	runs, timed bool
	sleeps      uint64
	// last is one that runs, or else the one furthest down.
	last *wire.Relative
}

// mayAwaitChild is true too where the kernel withholds the call.
func mayAwaitChild(blocked proc.Blocked) bool {
	return blocked.Target == "pipe" || slices.Contains([]string{"", "wait", "sigsuspend", "poll", "select", "epoll_wait"}, blocked.Syscall)
}

func familyOf(members []int) (f family) {
	for _, member := range members {
		relative, timed, alive := Relative(wire.Child, member)
		if !alive {
			continue
		}
		if !f.runs {
			f.last = &relative
		}
		f.runs, f.timed = f.runs || relative.State == wire.ProcRunning, f.timed || timed
		f.sleeps += uint64(member) + proc.ReadStatus(member, member).Sleeps
	}
	return f
}

// Relative describes a process, and says whether it sleeps for a set time.
func Relative(relation wire.Relation, pid int) (relative wire.Relative, timed, alive bool) {
	stat, err := proc.ReadStat(pid)
	if err != nil || stat.State.Gone() {
		return relative, false, false
	}
	var blocked proc.Blocked
	if stat.State != wire.ProcInKernel { // where reading its memory could block
		blocked = proc.ReadBlocked(pid, pid, stat.State)
	}
	return wire.Relative{
		Relation: relation, Name: stat.Name, PID: int32(pid), State: stat.State, Syscall: blocked.Syscall, Target: blocked.Target,
	}, blocked.Timed, true
}
