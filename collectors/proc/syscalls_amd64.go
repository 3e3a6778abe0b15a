package proc

import "golang.org/x/sys/unix"

// olderSyscalls are those that newer architectures do without.
var olderSyscalls = map[int]syscallInfo{
	unix.SYS_OPEN:       {"open", onPath},
	unix.SYS_CREAT:      {"open", onPath},
	unix.SYS_STAT:       {"stat", onPath},
	unix.SYS_LSTAT:      {"stat", onPath},
	unix.SYS_ACCESS:     {"access", onPath},
	unix.SYS_MKDIR:      {"mkdir", onPath},
	unix.SYS_UNLINK:     {"unlink", onPath},
	unix.SYS_RENAME:     {"rename", onPath},
	unix.SYS_POLL:       {"poll", onNothing},
	unix.SYS_SELECT:     {"select", onNothing},
	unix.SYS_EPOLL_WAIT: {"epoll_wait", onNothing},
	unix.SYS_PAUSE:      {"pause", onNothing},
}
