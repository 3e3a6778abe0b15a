package stacks

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/collectors/wire"
)

// copiedBytes of a stack are copied while its thread is held. Frames beyond
// them belong to callers, which change slowly, and are read afterwards.
const copiedBytes = 64 << 10

// Thread is one thread at one moment.
type Thread struct {
	TID    int
	State  wire.ProcState
	Frames []wire.StackFrame // innermost first
	// Addresses are the program counter and each return address, as a debugger lists them.
	Addresses []uint64
	Whole     bool // the outermost frame was reached
	// Held is how long the thread was stopped for; 0 if it was read in its sleep.
	Held time.Duration
	// Mark is that of the MPI call that the thread is in.
	Mark Mark
}

// threadReader reads the threads of one process.
type threadReader struct {
	sampler *Sampler
	pid     int
	process *symbols.Process
	stack   stackCopy
}

// read prefers not to stop a thread at all. For one that is asleep the kernel
// tells the stack pointer and the instruction, which is often enough.
func (r *threadReader) read(tid int) (Thread, error) {
	stat, err := proc.ReadThread(r.pid, tid)
	if err != nil {
		return Thread{}, err
	}
	thread := Thread{TID: tid, State: stat.State}
	nap, asleep := readSleep(r.pid, tid)
	if asleep {
		r.readAsleep(&thread, nap)
		if thread.Whole || stat.State == wire.ProcInKernel || breaksOnStop(nap.call) && !canRestart {
			return thread, nil
		}
	}

	var registers unwind.Registers
	held, err := pause(tid, func(got unwind.Registers) {
		registers = got
		r.stack.take(r.process, got)
	})
	if err != nil && len(thread.Frames) > 0 {
		return thread, nil // a partial stack is better than none
	}
	if err != nil {
		return thread, err
	}
	if asleep && breaksOnStop(nap.call) {
		r.sampler.remember(tid, registers)
	}
	thread.Held = held
	r.walk(&thread, registers)
	return thread, nil
}

func (r *threadReader) readAsleep(thread *Thread, nap sleep) {
	registers := r.sampler.recall(thread.TID, nap)
	r.stack.take(r.process, registers)
	if again, still := readSleep(r.pid, thread.TID); still && again == nap {
		r.walk(thread, registers)
	}
}

func (r *threadReader) walk(thread *Thread, registers unwind.Registers) {
	frames, whole := r.sampler.unwinder.Walk(r.process, &r.stack, registers)
	thread.Frames, thread.Whole = name(frames), whole
	thread.Addresses = make([]uint64, len(frames))
	for i := range frames {
		thread.Addresses[i] = frames[i].Registers.PC
	}
	call := findCall(thread.Frames)
	if call < 0 {
		call = findTailCall(r.process, frames, thread.Frames)
	}
	if call >= 0 {
		thread.Mark = markOf(frames[call+1:], whole, &r.stack)
	}
	thread.Frames = shorten(thread.Frames)
}

// sleep is what /proc/PID/task/TID/syscall says of a thread that is not running.
type sleep struct {
	call   int // -1 outside any
	sp, pc uint64
}

func readSleep(pid, tid int) (sleep, bool) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", pid, tid))
	fields := strings.Fields(string(text)) // the call, its arguments, sp, pc; or "running"
	if len(fields) < 3 {
		return sleep{}, false
	}
	var nap sleep
	nap.call, _ = strconv.Atoi(fields[0])
	nap.sp, _ = strconv.ParseUint(fields[len(fields)-2], 0, 64)
	nap.pc, _ = strconv.ParseUint(fields[len(fields)-1], 0, 64)
	return nap, nap.pc != 0
}

// breaksOnStop reports whether a system call can fail with EINTR when its thread
// is stopped and continued, though no handler ran: see signal(7). Reads and
// writes do so on a socket with a time limit.
func breaksOnStop(call int) bool {
	switch call {
	case unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
		unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
		unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_SENDTO, unix.SYS_SENDMSG,
		unix.SYS_READ, unix.SYS_READV, unix.SYS_WRITE, unix.SYS_WRITEV:
		return true
	}
	return isEpollWait(call)
}

// stackCopy is a thread's memory: the top of its stack as it was, the rest as it is.
type stackCopy struct {
	buffer  []byte
	start   uint64
	size    int
	process io.ReaderAt
}

func (s *stackCopy) take(process io.ReaderAt, registers unwind.Registers) {
	const redZone = 128 // below the stack pointer, where a leaf function may save registers
	sp, _ := registers.Get(unwind.Host().SP)
	s.process, s.start = process, sp-redZone
	s.size, _ = process.ReadAt(s.buffer, int64(s.start)) // short at the stack's end
}

// copied returns a range of memory if all of it is in the copy.
func (s *stackCopy) copied(address, size uint64) ([]byte, bool) {
	offset := address - s.start
	if offset > uint64(s.size) || size > uint64(s.size)-offset {
		return nil, false
	}
	return s.buffer[offset : offset+size], true
}

func (s *stackCopy) ReadAt(into []byte, address int64) (int, error) {
	if data, ok := s.copied(uint64(address), uint64(len(into))); ok {
		return copy(into, data), nil
	}
	return s.process.ReadAt(into, address)
}
