package python

import (
	"errors"
	"runtime"
	"slices"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	maxDepth = 4096
	attempts = 4
	// The first owner of a frame that stands for a call from C, and runs no Python.
	ownedByC = 3
)

var errUnreadable = errors.New("the interpreter's memory cannot be read")

// Thread is a thread that has run Python.
type Thread struct {
	TID      int
	HoldsGIL bool
	Frames   Stack
}

// Frame is one call of a Python function.
type Frame struct {
	wire.Site
	// Entry is set if it was called from C, so that it has a native frame of its own.
	Entry bool
}

// Threads returns none before the interpreter has started, and after it has finished.
func (i *Interpreter) Threads() ([]Thread, error) {
	head := i.read(i.runtime+i.at.mainInterpreter, 8)
	tids, err := proc.TIDs(i.pid)
	if head == nil || err != nil {
		return nil, errUnreadable
	}
	interpreter, at := head.word(0), &i.at
	if interpreter == 0 {
		return nil, nil
	}
	var threads []Thread
	holder, address := i.gilHolder(interpreter), i.word(interpreter+at.threads)
	for range wire.MaxStackThreads {
		state := i.read(address, max(at.pthread, at.tid, at.frame)+8)
		if state.word(at.interpreter) != interpreter {
			break
		}
		if tid := i.tidOf(state, tids); tid != 0 {
			threads = append(threads, Thread{tid, address == holder, i.stack(address)})
		}
		address = state.word(at.next)
	}
	return threads, nil
}

func (i *Interpreter) gilHolder(interpreter uint64) uint64 {
	base := interpreter
	if i.at.minor < 12 {
		base = i.runtime
	} else if i.at.minor == 12 {
		base = i.word(interpreter + i.at.gil)
	}
	if int32(i.word(base+i.at.gilLocked)) != 1 {
		return 0
	}
	return i.word(base + i.at.gilHolder)
}

// tidOf asks glibc's record of the thread where Python has no id, or one from before a fork.
func (i *Interpreter) tidOf(state record, tids []int) int {
	if tid := int(state.word(i.at.tid)); i.at.tid != 0 && slices.Contains(tids, tid) {
		return tid
	}
	inPthread := uint64(0x2d0)
	if runtime.GOARCH == "arm64" {
		inPthread = 0xd0
	}
	if tid := int(int32(i.word(state.word(i.at.pthread) + inPthread))); slices.Contains(tids, tid) {
		return tid
	}
	return 0
}

// rawFrame is a frame as it is in memory.
type rawFrame struct {
	address, code, instruction uint64
	entry                      bool
}

// stack reads the frames twice. Of a thread that runs, it keeps the outer ones that were the same.
func (i *Interpreter) stack(state uint64) Stack {
	for range attempts {
		first, whole := i.chain(state)
		second, still := i.chain(state)
		shared := 0
		for whole && still && shared < min(len(first), len(second)) {
			a, b := first[len(first)-1-shared], second[len(second)-1-shared]
			if a.address != b.address || a.code != b.code {
				break
			}
			if shared++; a != b {
				break
			}
		}
		if stack, ok := i.name(second[len(second)-shared:]); ok && whole && still {
			return stack
		}
	}
	return nil
}

// chain reports whether it has reached the outermost frame.
func (i *Interpreter) chain(state uint64) (frames []rawFrame, whole bool) {
	at := &i.at
	address := i.word(state + at.frame)
	if at.minor == 11 || at.minor == 12 {
		address = i.word(address + at.inCFrame)
	}
	for depth := 0; address != 0; depth++ {
		raw := i.read(address, max(at.instruction, at.owner, at.previous, at.code)+8)
		if raw == nil || depth == maxDepth {
			return nil, false
		}
		const tagBits = 3
		frame := rawFrame{address: address, code: raw.word(at.code) &^ tagBits, instruction: raw.word(at.instruction)}
		switch {
		case at.minor <= 10:
			frame.instruction, frame.entry = uint64(max(raw.int(at.instruction), 0)), true
		case at.minor == 11:
			frame.entry = raw.byte(at.isEntry) != 0
		}
		if at.minor < 12 || raw.byte(at.owner) < ownedByC {
			frames = append(frames, frame)
		} else if len(frames) > 0 {
			frames[len(frames)-1].entry = true
		}
		address = raw.word(at.previous)
	}
	return frames, true
}

func (i *Interpreter) name(frames []rawFrame) (stack Stack, ok bool) {
	for _, frame := range frames {
		c := i.codeAt(frame.code)
		if c == nil {
			return nil, false
		}
		// The interpreter puts a frame of its own between a class's caller and its __init__.
		if c.file == "__init__" {
			continue
		}
		offset := frame.instruction
		if i.at.minor == 10 {
			offset *= 2
		} else if first := frame.code + i.at.instructions; i.at.minor > 10 {
			offset = max(offset, first) - first
		}
		line, found := lineAt(i.at.minor, c.lines, c.firstLine, offset)
		if !found {
			return nil, false
		}
		stack = append(stack, Frame{wire.Site{Function: c.name, File: c.file, Line: line}, frame.entry})
	}
	return stack, true
}
