package proc

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// operand says which argument of a system call names what it acts on.
type operand uint8

const (
	onNothing    operand = iota
	onDescriptor         // the first
	onPath               // the first
	onPathAt             // the second
)

type syscallInfo struct {
	name    string
	on      operand
	numbers []int
}

// blockingSyscalls are those that a rank is likely to be found waiting in,
// under the names that a programmer calls them by.
var blockingSyscalls = append([]syscallInfo{
	{"read", onDescriptor, []int{unix.SYS_READ, unix.SYS_READV, unix.SYS_PREAD64, unix.SYS_PREADV}},
	{"write", onDescriptor, []int{unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_PWRITEV}},
	{"close", onDescriptor, []int{unix.SYS_CLOSE}},
	{"fsync", onDescriptor, []int{unix.SYS_FSYNC, unix.SYS_FDATASYNC}},
	{"flock", onDescriptor, []int{unix.SYS_FLOCK}},
	{"fcntl", onDescriptor, []int{unix.SYS_FCNTL}},
	{"ioctl", onDescriptor, []int{unix.SYS_IOCTL}},
	{"stat", onDescriptor, []int{unix.SYS_FSTAT}},
	{"ftruncate", onDescriptor, []int{unix.SYS_FTRUNCATE}},
	{"fallocate", onDescriptor, []int{unix.SYS_FALLOCATE}},
	{"readdir", onDescriptor, []int{unix.SYS_GETDENTS64}},
	{"accept", onDescriptor, []int{unix.SYS_ACCEPT, unix.SYS_ACCEPT4}},
	{"connect", onDescriptor, []int{unix.SYS_CONNECT}},
	{"recv", onDescriptor, []int{unix.SYS_RECVFROM, unix.SYS_RECVMSG}},
	{"send", onDescriptor, []int{unix.SYS_SENDTO, unix.SYS_SENDMSG}},
	{"open", onPathAt, []int{unix.SYS_OPENAT, unix.SYS_OPENAT2}},
	{"stat", onPathAt, []int{unix.SYS_NEWFSTATAT, unix.SYS_STATX}},
	{"access", onPathAt, []int{unix.SYS_FACCESSAT}},
	{"mkdir", onPathAt, []int{unix.SYS_MKDIRAT}},
	{"unlink", onPathAt, []int{unix.SYS_UNLINKAT}},
	{"rename", onPathAt, []int{unix.SYS_RENAMEAT2}},
	{"statfs", onPath, []int{unix.SYS_STATFS}},
	{"chdir", onPath, []int{unix.SYS_CHDIR}},
	{"exec", onPath, []int{unix.SYS_EXECVE}},
	{"sync", onNothing, []int{unix.SYS_SYNC}},
	{"msync", onNothing, []int{unix.SYS_MSYNC}},
	{"mmap", onNothing, []int{unix.SYS_MMAP}},
	{"futex", onNothing, []int{unix.SYS_FUTEX}},
	{"sleep", onNothing, []int{unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_RESTART_SYSCALL}}, // the last is a timed wait that was stopped and continued
	{"poll", onNothing, []int{unix.SYS_PPOLL}},
	{"select", onNothing, []int{unix.SYS_PSELECT6}},
	{"epoll_wait", onNothing, []int{unix.SYS_EPOLL_PWAIT}},
	{"wait", onNothing, []int{unix.SYS_WAIT4, unix.SYS_WAITID}},
	{"sigsuspend", onNothing, []int{unix.SYS_RT_SIGSUSPEND}},
	{"sigwait", onNothing, []int{unix.SYS_RT_SIGTIMEDWAIT}},
	{"semop", onNothing, []int{unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP}},
	{"msgrcv", onNothing, []int{unix.SYS_MSGRCV}},
	{"io_getevents", onNothing, []int{unix.SYS_IO_GETEVENTS}},
	{"io_uring_enter", onNothing, []int{unix.SYS_IO_URING_ENTER}},
}, olderSyscalls...)

func syscallNumbered(number int) syscallInfo {
	for _, call := range blockingSyscalls {
		if slices.Contains(call.numbers, number) {
			return call
		}
	}
	return syscallInfo{name: "system call " + strconv.Itoa(number)}
}
