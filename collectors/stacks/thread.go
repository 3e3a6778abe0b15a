package stacks

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/python"
	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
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

	Python python.Stack // those of Frames that are Python's
	GIL    bool         // as in wire.ThreadStack, like Child
	Child  string
}

type threadReader struct {
	sampler *Sampler
	pid     int
	process *symbols.Process
	stack   stackCopy
	// patience is until when a thread may take to be fit for reading.
	patience time.Time
}

// read never stops a thread that is asleep: the kernel tells its stack pointer and
// its instruction. See stoppable.go for one that runs.
func (r *threadReader) read(tid int) (Thread, error) {
	var watch sinceSleep
	for {
		stat, err := proc.ReadThread(r.pid, tid)
		if err != nil {
			return Thread{}, err
		}
		thread := Thread{TID: tid, State: stat.State}
		if stat.State == wire.ProcStopped || stat.State.Gone() {
			return r.readHeld(thread)
		}
		now := readUsage(r.pid, tid, stat.UserCPU)
		stoppable := watch.stoppable(now) || r.sampler.stillStoppable(tid, now)
		nap, asleep, err := readSleep(r.pid, tid)
		switch {
		case err != nil:
			return thread, err
		case asleep && r.readAsleep(&thread, nap):
			return thread, nil
		case !asleep && stoppable:
			return r.readHeld(thread)
		case time.Now().After(r.patience):
			return thread, errInSystemCalls
		}
		time.Sleep(time.Millisecond)
	}
}

func (r *threadReader) readHeld(thread Thread) (Thread, error) {
	var registers unwind.Registers
	held, err := pause(thread.TID, func(got unwind.Registers) {
		registers = got
		r.stack.take(r.process, got)
		r.sampler.stoppable.Add(thread.TID, readSwitches(r.pid, thread.TID)) // being held counts as a sleep
	})
	if err == nil {
		thread.Held = held
		r.walk(&thread, registers)
	}
	return thread, err
}

// readAsleep reports false if the thread woke meanwhile.
func (r *threadReader) readAsleep(thread *Thread, nap sleep) bool {
	registers := unwind.Registers{PC: nap.pc}
	registers.Set(unwind.Host().SP, nap.sp)
	r.stack.take(r.process, registers)
	again, still, _ := readSleep(r.pid, thread.TID)
	if still = still && again == nap; still {
		r.walk(thread, registers)
	}
	return still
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
}

// sleep is what /proc/PID/task/TID/syscall says of a thread that is not running.
type sleep struct {
	call   int // -1 outside any
	sp, pc uint64
}

func readSleep(pid, tid int) (nap sleep, asleep bool, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", pid, tid))
	fields := strings.Fields(string(text)) // the call, its arguments, sp, pc; or "running"
	if len(fields) < 3 {
		return sleep{}, false, err
	}
	nap.call, _ = strconv.Atoi(fields[0])
	nap.sp, _ = strconv.ParseUint(fields[len(fields)-2], 0, 64)
	nap.pc, _ = strconv.ParseUint(fields[len(fields)-1], 0, 64)
	return nap, true, nil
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
