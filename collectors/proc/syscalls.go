package proc

import (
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
	name string
	on   operand
}

// blockingSyscalls are those that a rank is likely to be found waiting in,
// under the names that a programmer calls them by.
var blockingSyscalls = map[int]syscallInfo{
	unix.SYS_READ:            {"read", onDescriptor},
	unix.SYS_READV:           {"read", onDescriptor},
	unix.SYS_PREAD64:         {"read", onDescriptor},
	unix.SYS_PREADV:          {"read", onDescriptor},
	unix.SYS_WRITE:           {"write", onDescriptor},
	unix.SYS_WRITEV:          {"write", onDescriptor},
	unix.SYS_PWRITE64:        {"write", onDescriptor},
	unix.SYS_PWRITEV:         {"write", onDescriptor},
	unix.SYS_CLOSE:           {"close", onDescriptor},
	unix.SYS_FSYNC:           {"fsync", onDescriptor},
	unix.SYS_FDATASYNC:       {"fsync", onDescriptor},
	unix.SYS_FLOCK:           {"flock", onDescriptor},
	unix.SYS_FCNTL:           {"fcntl", onDescriptor},
	unix.SYS_IOCTL:           {"ioctl", onDescriptor},
	unix.SYS_FSTAT:           {"stat", onDescriptor},
	unix.SYS_FTRUNCATE:       {"ftruncate", onDescriptor},
	unix.SYS_FALLOCATE:       {"fallocate", onDescriptor},
	unix.SYS_GETDENTS64:      {"readdir", onDescriptor},
	unix.SYS_ACCEPT:          {"accept", onDescriptor},
	unix.SYS_ACCEPT4:         {"accept", onDescriptor},
	unix.SYS_CONNECT:         {"connect", onDescriptor},
	unix.SYS_RECVFROM:        {"recv", onDescriptor},
	unix.SYS_RECVMSG:         {"recv", onDescriptor},
	unix.SYS_SENDTO:          {"send", onDescriptor},
	unix.SYS_SENDMSG:         {"send", onDescriptor},
	unix.SYS_OPENAT:          {"open", onPathAt},
	unix.SYS_OPENAT2:         {"open", onPathAt},
	unix.SYS_NEWFSTATAT:      {"stat", onPathAt},
	unix.SYS_STATX:           {"stat", onPathAt},
	unix.SYS_FACCESSAT:       {"access", onPathAt},
	unix.SYS_MKDIRAT:         {"mkdir", onPathAt},
	unix.SYS_UNLINKAT:        {"unlink", onPathAt},
	unix.SYS_RENAMEAT2:       {"rename", onPathAt},
	unix.SYS_STATFS:          {"statfs", onPath},
	unix.SYS_CHDIR:           {"chdir", onPath},
	unix.SYS_EXECVE:          {"exec", onPath},
	unix.SYS_SYNC:            {"sync", onNothing},
	unix.SYS_MSYNC:           {"msync", onNothing},
	unix.SYS_MMAP:            {"mmap", onNothing},
	unix.SYS_FUTEX:           {"futex", onNothing},
	unix.SYS_NANOSLEEP:       {"sleep", onNothing},
	unix.SYS_CLOCK_NANOSLEEP: {"sleep", onNothing},
	unix.SYS_RESTART_SYSCALL: {"sleep", onNothing}, // a timed wait that was stopped and continued
	unix.SYS_PPOLL:           {"poll", onNothing},
	unix.SYS_PSELECT6:        {"select", onNothing},
	unix.SYS_EPOLL_PWAIT:     {"epoll_wait", onNothing},
	unix.SYS_WAIT4:           {"wait", onNothing},
	unix.SYS_WAITID:          {"wait", onNothing},
	unix.SYS_RT_SIGSUSPEND:   {"sigsuspend", onNothing},
	unix.SYS_RT_SIGTIMEDWAIT: {"sigwait", onNothing},
	unix.SYS_SEMOP:           {"semop", onNothing},
	unix.SYS_SEMTIMEDOP:      {"semop", onNothing},
	unix.SYS_MSGRCV:          {"msgrcv", onNothing},
	unix.SYS_IO_GETEVENTS:    {"io_getevents", onNothing},
	unix.SYS_IO_URING_ENTER:  {"io_uring_enter", onNothing},
}

func syscallNumbered(number int) syscallInfo {
	if call, ok := blockingSyscalls[number]; ok {
		return call
	}
	if call, ok := olderSyscalls[number]; ok {
		return call
	}
	return syscallInfo{name: "system call " + strconv.Itoa(number)}
}
