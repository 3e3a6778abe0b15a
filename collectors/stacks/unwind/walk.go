// Package unwind finds the frames of a thread from its registers and its stack,
// by the .eh_frame tables that even stripped libraries carry. It reads only the
// entries that a stack passes through, and distrusts all of them: damage gives
// a partial stack.
package unwind

import (
	"encoding/binary"
	"io"
	"runtime"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rankwatch/rankwatch/collectors/symbols"
)

const (
	// maxDepth bounds a walk, however deep the recursion.
	maxDepth = 4096
	// maxTables bounds the modules remembered.
	maxTables = 512
)

// Arch says what a processor's registers mean, by their DWARF numbers.
type Arch struct {
	SP, FP int
	// Link is the register that a call leaves its return address in, or -1.
	Link int
	// AddressMask removes the signature from a return address.
	AddressMask uint64
	// Preserved are the registers that a call leaves as they were.
	Preserved []int
}

// AMD64 is x86-64.
func AMD64() Arch {
	return Arch{SP: 7, FP: 6, Link: -1, AddressMask: 1<<64 - 1, Preserved: []int{3, 6, 12, 13, 14, 15}}
}

// ARM64 is 64-bit Arm.
func ARM64() Arch {
	return Arch{SP: 31, FP: 29, Link: 30, AddressMask: 1<<48 - 1, Preserved: []int{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29}}
}

// Host is the processor that this program runs on.
func Host() Arch {
	if runtime.GOARCH == "arm64" {
		return ARM64()
	}
	return AMD64()
}

const registerCount = 32

// Registers are a thread's integer registers, of which some may be unknown.
type Registers struct {
	PC     uint64
	values [registerCount]uint64
	known  uint32
}

// Set gives a register its value.
func (r *Registers) Set(number int, value uint64) {
	r.values[number] = value
	r.known |= 1 << number
}

// Get returns a register's value, if it is known.
func (r *Registers) Get(number int) (uint64, bool) {
	if number < 0 || number >= registerCount {
		return 0, false
	}
	return r.values[number], r.known&(1<<number) != 0
}

// Frame is one function on a stack.
type Frame struct {
	Module *symbols.Module // nil if no code is mapped there
	// Address, in Module, is of the instruction in progress: for a caller, the
	// byte before the return address. Start is that of its function, or 0.
	Address, Start uint64
	// Signal is set for the kernel's trampoline, which a handler returns to.
	Signal bool
	// Registers are those of the function, as far as they can be recovered.
	Registers Registers
}

// Code finds the module at an address, as symbols.Process does.
type Code interface {
	Find(address uint64) (module *symbols.Module, bias uint64)
}

// Unwinder walks stacks, and remembers the rules that it has worked out. Several
// goroutines may use it at once.
type Unwinder struct {
	arch   Arch
	tables *lru.Cache[*symbols.Module, *table]
}

// New returns an unwinder for a processor.
func New(arch Arch) *Unwinder {
	tables, _ := lru.New[*symbols.Module, *table](maxTables) // fails only for a size below 1
	return &Unwinder{arch, tables}
}

// Walk lists a thread's frames, innermost first, and reports whether it reached
// the outermost.
func (u *Unwinder) Walk(code Code, memory io.ReaderAt, registers Registers) (frames []Frame, whole bool) {
	return u.walk(code, memory, registers, true)
}

// walk starts at an instruction to run if interrupted is set, and otherwise at an
// address to return to.
func (u *Unwinder) walk(code Code, memory io.ReaderAt, registers Registers, interrupted bool) (frames []Frame, whole bool) {
	for range maxDepth {
		frame, rules := u.locate(code, registers, interrupted)
		if frame.Module == nil && !interrupted {
			return frames, false
		}
		frames = append(frames, frame)
		if rules != nil && rules.outermost() {
			return frames, true
		}
		caller, ok := u.step(rules, &frame, memory)
		if _, known := registers.Get(u.arch.FP); !ok && !known && rules != nil {
			caller, ok = u.findCaller(code, memory, rules, &frame)
		}
		if !ok || !u.advances(&frame, &caller) {
			return frames, false
		}
		if caller.PC == 0 {
			return frames, rules != nil
		}
		registers, interrupted = caller, frame.Signal
	}
	return frames, false
}

// locate finds the function that registers are in, and its rules if it has any.
func (u *Unwinder) locate(code Code, registers Registers, interrupted bool) (Frame, *row) {
	address := registers.PC
	if !interrupted {
		address-- // a call that never returns may be the last thing in its function
	}
	module, bias := code.Find(address)
	frame := Frame{Module: module, Address: address - bias, Registers: registers}
	if module == nil {
		return frame, nil
	}
	if u.arch.Link >= 0 && isSigreturn(module, registers.PC-bias) {
		frame.Signal = true
		return frame, sigreturnRules()
	}
	rules := u.table(module).rowAt(frame.Address)
	if rules != nil {
		frame.Start, frame.Signal = rules.start, rules.signal
	}
	return frame, rules
}

func (u *Unwinder) table(module *symbols.Module) *table {
	t, known := u.tables.Get(module)
	if !known {
		t = newTable(module)
		u.tables.Add(module, t)
	}
	return t
}

// step works out the caller's registers.
func (u *Unwinder) step(rules *row, frame *Frame, memory io.ReaderAt) (Registers, bool) {
	if rules == nil {
		rules = u.framePointerRules()
	}
	m := machine{registers: &frame.Registers, memory: memory}
	cfa, ok := m.frameAddress(rules.cfa)
	if !ok {
		return Registers{}, false
	}
	caller := frame.Registers
	caller.Set(u.arch.SP, cfa)
	for number, rule := range rules.registers {
		if rule.kind == unchanged {
			continue
		}
		caller.known &^= 1 << number
		if value, ok := m.restore(rule, cfa); ok {
			caller.Set(number, value)
		}
	}
	caller.PC, ok = caller.Get(rules.returnRegister)
	if rules.pc.kind != unchanged {
		caller.PC, ok = m.restore(rules.pc, cfa)
	}
	caller.PC &= u.arch.AddressMask
	return caller, ok
}

// advances guards against loops: a stack only grows down, though a signal's
// handler may have run on another one.
func (u *Unwinder) advances(frame *Frame, caller *Registers) bool {
	before, _ := frame.Registers.Get(u.arch.SP)
	after, _ := caller.Get(u.arch.SP)
	return frame.Signal || after > before || after == before && caller.PC != frame.Registers.PC
}

// framePointerRules are the guess for code with no table, such as a JIT's.
func (u *Unwinder) framePointerRules() *row {
	rules := &row{cfa: rule{kind: registerPlus, register: u.arch.FP, offset: 16}, pc: rule{kind: savedAt, offset: -8}}
	rules.registers[u.arch.FP] = rule{kind: savedAt, offset: -16}
	return rules
}

// isSigreturn recognises Arm's signal trampoline, for which Linux has no table.
func isSigreturn(module *symbols.Module, address uint64) bool {
	const movSigreturnThenSVC = 0xd4000001_d2801168
	var code [8]byte
	_, err := module.ReadAt(code[:], int64(address))
	return err == nil && binary.LittleEndian.Uint64(code[:]) == movSigreturnThenSVC
}

// sigreturnRules read x0 to x30, sp and pc from Arm's struct rt_sigframe.
func sigreturnRules() *row {
	const first = 128 + 176 + 8 // siginfo, ucontext up to its mcontext, fault_address
	rules := &row{cfa: rule{kind: registerPlus, register: ARM64().SP}, pc: rule{kind: savedAt, offset: first + 8*registerCount}}
	for number := range rules.registers {
		rules.registers[number] = rule{kind: savedAt, offset: first + 8*int64(number)}
	}
	return rules
}
