package proc

import "golang.org/x/sys/unix"

// olderSyscalls are those that newer architectures do without.
var olderSyscalls = []syscallInfo{
	{"open", onPath, []int{unix.SYS_OPEN, unix.SYS_CREAT}},
	{"stat", onPath, []int{unix.SYS_STAT, unix.SYS_LSTAT}},
	{"access", onPath, []int{unix.SYS_ACCESS}},
	{"mkdir", onPath, []int{unix.SYS_MKDIR}},
	{"unlink", onPath, []int{unix.SYS_UNLINK}},
	{"rename", onPath, []int{unix.SYS_RENAME}},
	{"poll", onNothing, []int{unix.SYS_POLL}},
	{"select", onNothing, []int{unix.SYS_SELECT}},
	{"epoll_wait", onNothing, []int{unix.SYS_EPOLL_WAIT}},
	{"pause", onNothing, []int{unix.SYS_PAUSE}},
}
