package stacks

import (
	"errors"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
)

// stopTimeout is how long a thread gets to stop. One that needs longer is in
// the kernel, or is not being given a processor.
const stopTimeout = 500 * time.Millisecond

var errWillNotStop = errors.New("the thread did not stop")

// pause stops one thread, calls look with its registers, and lets it go. It
// returns how long the thread was held.
//
// PTRACE_SEIZE and PTRACE_INTERRUPT send no signal, so whenever the tracer ends,
// even by SIGKILL, the kernel puts the thread back as it was: running, or
// stopped if it was stopped. The tracer is a thread of its own that ends with
// this call, which is the only way to let go of a tracee that never stopped.
func pause(tid int, look func(unwind.Registers)) (held time.Duration, err error) {
	onDisposableThread(func() { held, err = trace(tid, look) })
	return held, err
}

func onDisposableThread(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never undone, so that the thread ends with the goroutine
		if unix.Gettid() != unix.Getpid() {
			work()
			return
		}
		// Go never ends the main thread. While it is held here, another is chosen.
		defer runtime.UnlockOSThread()
		onDisposableThread(work)
	}()
	<-done
}

func trace(tid int, look func(unwind.Registers)) (time.Duration, error) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0) // only shortens the naps in awaitStop
	if err := ptrace(unix.PTRACE_SEIZE, tid, 0, 0); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := ptrace(unix.PTRACE_INTERRUPT, tid, 0, 0); err != nil {
		return 0, err
	}
	signal, running, err := awaitStop(tid, start)
	if err != nil {
		return 0, err
	}
	registers, err := readRegisters(tid, signal == 0)
	if err == nil {
		look(registers)
	}
	// The thread is free from here, though the call may first give it our processor.
	held := time.Since(running)
	return held, errors.Join(err, ptrace(unix.PTRACE_DETACH, tid, 0, uintptr(signal)))
}

// childInfo is the siginfo_t that waitid fills.
type childInfo struct {
	signo, errno, code, _ int32
	pid, uid, status      int32
	_                     [100]byte
}

// awaitStop returns the signal that the thread was about to take, if that is
// what stopped it, and the last time at which it had not yet stopped.
//
// WNOWAIT leaves that signal with the kernel. A plain wait would take it out, and
// it would be lost if we were killed before handing it back.
func awaitStop(tid int, start time.Time) (signal int32, running time.Time, err error) {
	const trapped = 4 // CLD_TRAPPED
	running = start
	for {
		var info childInfo
		asked := time.Now()
		const options = unix.WSTOPPED | unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL
		if err := unix.Waitid(unix.P_PID, tid, (*unix.Siginfo)(unsafe.Pointer(&info)), options, nil); err != nil {
			return 0, running, unix.ESRCH
		}
		switch {
		case info.pid != 0 && info.code == trapped && info.status>>8 == unix.PTRACE_EVENT_STOP:
			return 0, running, nil
		case info.pid != 0 && info.code == trapped:
			return info.status, running, nil
		case info.pid != 0:
			return 0, running, unix.ESRCH
		case asked.Sub(start) > stopTimeout:
			return 0, running, errWillNotStop
		}
		running = asked
		// Go's timers are too coarse for a stop that takes microseconds.
		nap := unix.NsecToTimespec(int64(min(10*time.Microsecond+asked.Sub(start)/8, 200*time.Microsecond)))
		_ = unix.Nanosleep(&nap, nil)
	}
}

func ptrace(request, tid int, address, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
