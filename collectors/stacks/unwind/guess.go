package unwind

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
)

// searchBytes is how far past a function's fixed frame its frame pointer is looked for.
const searchBytes = 256 << 10

// findCaller is step for a function that keeps its frame by the frame pointer,
// which /proc does not tell of a sleeping thread. It points at a return address,
// so the stack is searched for one. The stack also holds those of calls that have
// long returned, and a doubtful answer is not given.
func (u *Unwinder) findCaller(code Code, memory io.ReaderAt, rules *row, frame *Frame) (Registers, bool) {
	sp, _ := frame.Registers.Get(u.arch.SP)
	start := sp + u.fixedFrame(frame)
	words := make([]byte, searchBytes)
	size, _ := memory.ReadAt(words, int64(start)) // short at the stack's end
	var likeliest *Registers
	doubted := false
	for at := 0; at+16 <= size; at += 8 {
		call := u.callBefore(code, binary.LittleEndian.Uint64(words[at+8:])&u.arch.AddressMask, frame)
		if call == noCall {
			continue
		}
		guess := *frame
		guess.Registers.Set(u.arch.FP, start+uint64(at))
		caller, ok := u.step(rules, &guess, memory)
		if !ok || !u.advances(&guess, &caller) {
			continue
		}
		outer, whole := u.walk(code, memory, caller, false)
		again := slices.ContainsFunc(outer, func(f Frame) bool { return f.Module == frame.Module && f.Start == frame.Start })
		switch {
		case call == toIt && (whole || at == 0), whole && at == 0 && !again:
			return caller, true
		case !whole || again || doubted || likeliest != nil:
		case call == toUnknown:
			likeliest = &caller
		default:
			doubted = true // it may have jumped here, and any further address would skip it
		}
	}
	if likeliest == nil {
		return Registers{}, false
	}
	return *likeliest, true
}

// fixedFrame reads from an x86-64 function's first instructions how far its frame
// pointer is above its stack pointer, at least.
func (u *Unwinder) fixedFrame(frame *Frame) (size uint64) {
	text := make([]byte, 48)
	_, _ = frame.Module.ReadAt(text, int64(frame.Start)) // zeros match no instruction
	_, rest, found := bytes.Cut(text, []byte("\x48\x89\xe5"))
	for found && u.arch.Link < 0 && len(rest) >= 7 {
		switch {
		case rest[0]&0xf8 == 0x50: // push
			size, rest = size+8, rest[1:]
		case rest[0] == 0x41 && rest[1]&0xf8 == 0x50:
			size, rest = size+8, rest[2:]
		case bytes.HasPrefix(rest, []byte("\x48\x83\xec")): // sub from rsp
			return size + uint64(rest[3]&0x7f)
		case bytes.HasPrefix(rest, []byte("\x48\x81\xec")):
			return size + uint64(binary.LittleEndian.Uint32(rest[3:]))
		default:
			return size
		}
	}
	return size
}

// callee is where the instruction before an address leads.
type callee uint8

const (
	noCall callee = iota
	toIt          // the function whose caller is sought
	toOther
	toUnknown // through a pointer or the PLT, or by the kernel as a signal's handler
)

func (u *Unwinder) callBefore(code Code, address uint64, sought *Frame) callee {
	module, bias := code.Find(address - 1)
	var text [8]byte
	if module == nil {
		return noCall
	}
	if _, err := module.ReadAt(text[:], int64(address-bias)-int64(len(text))); err != nil {
		return noCall
	}
	offset, direct, indirect := u.decodeCall(text)
	target := address - bias + uint64(offset)
	if direct && module == sought.Module && target == sought.Start {
		return toIt
	}
	if direct && module.Site(target).Function != "" {
		if rules := u.table(module).rowAt(target); rules != nil && rules.start == target {
			return toOther
		}
	}
	if direct || indirect {
		return toUnknown
	}
	if frame, _ := u.locate(code, Registers{PC: address}, false); frame.Signal {
		return toUnknown
	}
	return noCall
}

// decodeCall reads the call that some code ends with. The offset counts from its end.
func (u *Unwinder) decodeCall(text [8]byte) (offset int64, direct, indirect bool) {
	last := binary.LittleEndian.Uint32(text[4:])
	if u.arch.Link >= 0 {
		const branchWithLink, branchToRegister = 0b100101, 0xd63f0000
		return int64(int32(last<<6)>>4) - 4, last>>26 == branchWithLink, last&0xfefff000 == branchToRegister
	}
	for _, length := range []int{2, 3, 4, 6, 7} {
		indirect = indirect || text[8-length] == 0xff && text[9-length]>>3&7 == 2
	}
	return int64(int32(last)), text[3] == 0xe8, indirect
}
