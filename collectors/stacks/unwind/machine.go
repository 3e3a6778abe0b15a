package unwind

import (
	"encoding/binary"
	"io"
)

// machine applies rules to one frame's registers and the thread's memory.
type machine struct {
	registers *Registers
	memory    io.ReaderAt
	stack     []uint64 // of an expression
	failed    bool
	word      [8]byte
}

func (m *machine) frameAddress(r rule) (uint64, bool) {
	if r.kind == valueOf {
		return m.evaluate(r.expression)
	}
	base, known := m.registers.Get(r.register)
	return base + uint64(r.offset), known && r.kind == registerPlus
}

func (m *machine) restore(r rule, cfa uint64) (uint64, bool) {
	switch r.kind {
	case savedAt:
		return m.load(cfa + uint64(r.offset))
	case framePlus:
		return cfa + uint64(r.offset), true
	case registerPlus:
		return m.registers.Get(r.register)
	case valueOf:
		return m.evaluate(r.expression, cfa)
	case savedAtValue:
		if address, ok := m.evaluate(r.expression, cfa); ok {
			return m.load(address)
		}
	}
	return 0, false
}

func (m *machine) load(address uint64) (uint64, bool) {
	_, err := m.memory.ReadAt(m.word[:], int64(address))
	return binary.LittleEndian.Uint64(m.word[:]), err == nil
}

// The operations of an expression, DW_OP_*, that compilers and linkers put in
// unwind tables: for PLT entries, signal frames and realigned stacks. None
// jumps, so an expression always ends.
const (
	opDeref        = 0x06
	opConst1u      = 0x08
	opConst8s      = 0x0f
	opConstU       = 0x10
	opConstS       = 0x11
	opDup          = 0x12
	opDrop         = 0x13
	opAnd          = 0x1a
	opMinus        = 0x1c
	opMul          = 0x1e
	opOr           = 0x21
	opPlus         = 0x22
	opPlusConst    = 0x23
	opShiftLeft    = 0x24
	opShiftRight   = 0x25
	opAtLeast      = 0x2a
	opLiteral0     = 0x30
	opBaseRegister = 0x70
	// Arm's PC has no DWARF number. x86-64's has this one, which only PLT entries read.
	pcRegister = 16
)

func (m *machine) evaluate(expression string, initial ...uint64) (uint64, bool) {
	m.stack, m.failed = append(m.stack[:0], initial...), false
	c := cursor{data: []byte(expression)}
	for c.more() && !m.failed {
		m.operate(c.byte(), &c)
	}
	result := m.pop()
	return result, !m.failed && !c.failed
}

func (m *machine) operate(op byte, c *cursor) {
	switch {
	case op >= opLiteral0 && op < opLiteral0+32:
		m.push(uint64(op-opLiteral0), true)
	case op == opBaseRegister+pcRegister:
		m.push(m.registers.PC+uint64(c.sleb()), true)
	case op >= opBaseRegister && op < opBaseRegister+registerCount:
		base, known := m.registers.Get(int(op - opBaseRegister))
		m.push(base+uint64(c.sleb()), known)
	case op >= opConst1u && op <= opConst8s:
		m.push(constant(op-opConst1u, c), true)
	case op == opConstU:
		m.push(c.uleb(), true)
	case op == opConstS:
		m.push(uint64(c.sleb()), true)
	case op == opPlusConst:
		m.push(m.pop()+c.uleb(), true)
	case op == opDeref:
		m.push(m.load(m.pop()))
	case op == opDup:
		top := m.pop()
		m.stack = append(m.stack, top, top)
	case op == opDrop:
		m.pop()
	default:
		right := m.pop()
		m.push(combine(op, m.pop(), right))
	}
}

// constant reads the operand of const1u, const1s, const2u and so on, by their order.
func constant(order byte, c *cursor) uint64 {
	size := uint64(1) << (order / 2)
	if order%2 == 1 {
		return uint64(c.signed(size))
	}
	return c.unsigned(size)
}

func combine(op byte, left, right uint64) (uint64, bool) {
	switch op {
	case opAnd:
		return left & right, true
	case opOr:
		return left | right, true
	case opPlus:
		return left + right, true
	case opMinus:
		return left - right, true
	case opMul:
		return left * right, true
	case opShiftLeft:
		return left << right, true
	case opShiftRight:
		return left >> right, true
	case opAtLeast:
		if int64(left) >= int64(right) {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

func (m *machine) push(value uint64, ok bool) {
	m.stack, m.failed = append(m.stack, value), m.failed || !ok
}

func (m *machine) pop() uint64 {
	last := len(m.stack) - 1
	if last < 0 {
		m.failed = true
		return 0
	}
	top := m.stack[last]
	m.stack = m.stack[:last]
	return top
}
