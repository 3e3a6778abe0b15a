package stacks

import (
	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
)

// readRegisters reads a stopped thread's registers. If our stop, and no signal,
// made a system call that it had just begun fail with EINTR, it has the kernel run that call again.
func readRegisters(tid int, stoppedByUs bool) (unwind.Registers, error) {
	var r unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &r); err != nil {
		return unwind.Registers{}, err
	}
	if stoppedByUs && int64(r.Rax) == -int64(unix.EINTR) && breaksOnStop(int(r.Orig_rax)) {
		const restartUnlessHandled = 514 // ERESTARTNOHAND
		mended := r
		mended.Rax = 1<<64 - restartUnlessHandled
		if err := unix.PtraceSetRegs(tid, &mended); err != nil {
			return unwind.Registers{}, err
		}
	}
	registers := unwind.Registers{PC: r.Rip}
	for number, value := range []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15} {
		registers.Set(number, value)
	}
	return registers, nil
}

// breaksOnStop reports whether a system call can fail with EINTR when its thread
// is stopped and continued, though no handler ran: see signal(7). Reads and
// writes do so on a socket with a time limit.
func breaksOnStop(call int) bool {
	switch call {
	case unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
		unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
		unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_SENDTO, unix.SYS_SENDMSG,
		unix.SYS_EPOLL_WAIT, unix.SYS_READ, unix.SYS_READV, unix.SYS_WRITE, unix.SYS_WRITEV:
		return true
	}
	return false
}
