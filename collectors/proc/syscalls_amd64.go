package proc

import "golang.org/x/sys/unix"

// olderSyscalls are those that newer architectures do without.
var olderSyscalls = []syscallInfo{
	{"open", onPath, []int{unix.SYS_OPEN, unix.SYS_CREAT}, nil},
	{"stat", onPath, []int{unix.SYS_STAT, unix.SYS_LSTAT}, nil},
	{"access", onPath, []int{unix.SYS_ACCESS}, nil},
	{"mkdir", onPath, []int{unix.SYS_MKDIR}, nil},
	{"unlink", onPath, []int{unix.SYS_UNLINK}, nil},
	{"rename", onPath, []int{unix.SYS_RENAME}, nil},
	{"poll", onNothing, []int{unix.SYS_POLL}, millisecondsIn(2)},
	{"select", onNothing, []int{unix.SYS_SELECT}, pointerIn(4)},
	{"epoll_wait", onNothing, []int{unix.SYS_EPOLL_WAIT}, millisecondsIn(3)},
	{"pause", onNothing, []int{unix.SYS_PAUSE}, nil},
}
