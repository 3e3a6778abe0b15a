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
	onFutex
)

// timeLimit tells from a call's arguments whether it has one. It is nil for a call that cannot.
type timeLimit func(args [6]uint64) bool

func (l timeLimit) isSet(args [6]uint64) bool { return l != nil && l(args) }

func always([6]uint64) bool { return true }

func pointerIn(i int) timeLimit { return func(args [6]uint64) bool { return args[i] != 0 } }

func millisecondsIn(i int) timeLimit { return func(args [6]uint64) bool { return int32(args[i]) >= 0 } }

type syscallInfo struct {
	name    string
	on      operand
	numbers []int
	limit   timeLimit
}

// blockingSyscalls are those that a rank is likely to be found waiting in,
// under the names that a programmer calls them by.
var blockingSyscalls = append([]syscallInfo{
	{"read", onDescriptor, []int{unix.SYS_READ, unix.SYS_READV, unix.SYS_PREAD64, unix.SYS_PREADV}, nil},
	{"write", onDescriptor, []int{unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_PWRITEV}, nil},
	{"close", onDescriptor, []int{unix.SYS_CLOSE}, nil},
	{"fsync", onDescriptor, []int{unix.SYS_FSYNC, unix.SYS_FDATASYNC}, nil},
	{"flock", onDescriptor, []int{unix.SYS_FLOCK}, nil},
	{"fcntl", onDescriptor, []int{unix.SYS_FCNTL}, nil},
	{"ioctl", onDescriptor, []int{unix.SYS_IOCTL}, nil},
	{"stat", onDescriptor, []int{unix.SYS_FSTAT}, nil},
	{"ftruncate", onDescriptor, []int{unix.SYS_FTRUNCATE}, nil},
	{"fallocate", onDescriptor, []int{unix.SYS_FALLOCATE}, nil},
	{"readdir", onDescriptor, []int{unix.SYS_GETDENTS64}, nil},
	{"accept", onDescriptor, []int{unix.SYS_ACCEPT, unix.SYS_ACCEPT4}, nil},
	{"connect", onDescriptor, []int{unix.SYS_CONNECT}, nil},
	{"recv", onDescriptor, []int{unix.SYS_RECVFROM, unix.SYS_RECVMSG}, nil},
	{"send", onDescriptor, []int{unix.SYS_SENDTO, unix.SYS_SENDMSG}, nil},
	{"open", onPathAt, []int{unix.SYS_OPENAT, unix.SYS_OPENAT2}, nil},
	{"stat", onPathAt, []int{unix.SYS_NEWFSTATAT, unix.SYS_STATX}, nil},
	{"access", onPathAt, []int{unix.SYS_FACCESSAT}, nil},
	{"mkdir", onPathAt, []int{unix.SYS_MKDIRAT}, nil},
	{"unlink", onPathAt, []int{unix.SYS_UNLINKAT}, nil},
	{"rename", onPathAt, []int{unix.SYS_RENAMEAT2}, nil},
	{"statfs", onPath, []int{unix.SYS_STATFS}, nil},
	{"chdir", onPath, []int{unix.SYS_CHDIR}, nil},
	{"exec", onPath, []int{unix.SYS_EXECVE}, nil},
	{"sync", onNothing, []int{unix.SYS_SYNC}, nil},
	{"msync", onNothing, []int{unix.SYS_MSYNC}, nil},
	{"mmap", onNothing, []int{unix.SYS_MMAP}, nil},
	{"futex", onFutex, []int{unix.SYS_FUTEX}, pointerIn(3)},
	{"sleep", onNothing, []int{unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_RESTART_SYSCALL}, always}, // the last is a timed wait that was stopped and continued
	{"poll", onNothing, []int{unix.SYS_PPOLL}, pointerIn(2)},
	{"select", onNothing, []int{unix.SYS_PSELECT6}, pointerIn(4)},
	{"epoll_wait", onNothing, []int{unix.SYS_EPOLL_PWAIT}, millisecondsIn(3)},
	{"wait", onNothing, []int{unix.SYS_WAIT4, unix.SYS_WAITID}, nil},
	{"sigsuspend", onNothing, []int{unix.SYS_RT_SIGSUSPEND}, nil},
	{"sigwait", onNothing, []int{unix.SYS_RT_SIGTIMEDWAIT}, pointerIn(2)},
	{"semop", onNothing, []int{unix.SYS_SEMOP}, nil},
	{"semop", onNothing, []int{unix.SYS_SEMTIMEDOP}, pointerIn(3)},
	{"msgrcv", onNothing, []int{unix.SYS_MSGRCV}, nil},
	{"io_getevents", onNothing, []int{unix.SYS_IO_GETEVENTS}, nil},
	{"io_uring_enter", onNothing, []int{unix.SYS_IO_URING_ENTER}, nil},
}, olderSyscalls...)

func syscallNumbered(number int) syscallInfo {
	for _, call := range blockingSyscalls {
		if slices.Contains(call.numbers, number) {
			return call
		}
	}
	return syscallInfo{name: "system call " + strconv.Itoa(number)}
}
