package stacks

import (
	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
)

// canRestart says that readRegisters mends a call that the stop broke off.
const canRestart = true

// readRegisters reads a stopped thread's registers. If our stop, and no signal,
// made a system call fail with EINTR, it has the kernel run that call again.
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

func isEpollWait(call int) bool { return call == unix.SYS_EPOLL_WAIT }
