package unwind

// maxRemembered bounds DW_CFA_remember_state, which compilers nest once or twice.
const maxRemembered = 16

type ruleKind uint8

const (
	unchanged    ruleKind = iota
	lost                  // cannot be recovered
	savedAt               // in memory, at the frame's address plus offset
	framePlus             // the frame's address plus offset
	registerPlus          // another register plus offset
	savedAtValue          // in memory, where the expression says
	valueOf               // what the expression says
)

// rule says how to recover one of the caller's values.
type rule struct {
	kind       ruleKind
	register   int
	offset     int64
	expression string
}

// row holds the rules in force at one address.
type row struct {
	start          uint64 // of the function
	signal         bool
	cfa            rule // the frame's address: the caller's stack pointer
	registers      [registerCount]rule
	returnRegister int
	pc             rule // if set, it takes the place of returnRegister
}

func (r *row) outermost() bool { return r.registers[r.returnRegister].kind == lost }

// The call frame instructions, DW_CFA_*. The first three hold an operand in
// their low six bits.
const (
	opAdvance        = 0x40
	opOffset         = 0x80
	opRestore        = 0xc0
	opNop            = 0x00
	opSetLocation    = 0x01
	opAdvance1       = 0x02
	opAdvance2       = 0x03
	opAdvance4       = 0x04
	opOffsetExtended = 0x05
	opRestoreLong    = 0x06
	opUndefined      = 0x07
	opSameValue      = 0x08
	opRegister       = 0x09
	opRemember       = 0x0a
	opRecall         = 0x0b
	opCFA            = 0x0c
	opCFARegister    = 0x0d
	opCFAOffset      = 0x0e
	opCFAExpression  = 0x0f
	opExpression     = 0x10
	opOffsetSigned   = 0x11
	opCFASigned      = 0x12
	opCFAOffsetSign  = 0x13
	opValue          = 0x14
	opValueSigned    = 0x15
	opValueExpr      = 0x16
	opSignReturn     = 0x2d // Arm's pointer authentication; Arch.AddressMask undoes it
	opArgumentsSize  = 0x2e
)

// interpreter runs a function's call frame program up to an address.
type interpreter struct {
	*function
	location   uint64
	now        row
	initial    row
	remembered []row
}

// rowAt returns nil if the program is damaged.
func (f *function) rowAt(address uint64) *row {
	in := interpreter{function: f, location: f.start}
	in.now = row{start: f.start, signal: f.signal, returnRegister: f.returnRegister}
	for _, program := range []cursor{f.program, f.own} {
		for program.more() && in.location <= address {
			in.step(&program)
		}
		if program.failed {
			return nil
		}
		in.initial = in.now
	}
	return new(in.now)
}

func (in *interpreter) step(c *cursor) {
	op := c.byte()
	switch operand := uint64(op & 0x3f); op &^ 0x3f {
	case opAdvance:
		in.location += operand * in.codeFactor
	case opOffset:
		in.set(operand, rule{kind: savedAt, offset: int64(c.uleb()) * in.dataFactor})
	case opRestore:
		in.restore(operand)
	default:
		if !in.control(op, c) && !in.defineFrame(op, c) && !in.defineRegister(op, c) {
			c.failed = true
		}
	}
}

func (in *interpreter) control(op byte, c *cursor) bool {
	switch op {
	case opNop, opSignReturn:
	case opArgumentsSize:
		c.uleb()
	case opSetLocation:
		in.location = c.pointer(in.encoding)
	case opAdvance1, opAdvance2, opAdvance4:
		in.location += c.unsigned(1<<(op-opAdvance1)) * in.codeFactor
	case opRemember:
		in.remembered = append(in.remembered, in.now)
		return len(in.remembered) <= maxRemembered
	case opRecall:
		last := len(in.remembered) - 1
		if last < 0 {
			return false
		}
		in.now, in.remembered = in.remembered[last], in.remembered[:last]
	default:
		return false
	}
	return true
}

func (in *interpreter) defineFrame(op byte, c *cursor) bool {
	cfa := &in.now.cfa
	switch op {
	case opCFA:
		*cfa = rule{kind: registerPlus, register: int(c.uleb()), offset: int64(c.uleb())}
	case opCFASigned:
		*cfa = rule{kind: registerPlus, register: int(c.uleb()), offset: c.sleb() * in.dataFactor}
	case opCFARegister:
		cfa.kind, cfa.register = registerPlus, int(c.uleb())
	case opCFAOffset:
		cfa.offset = int64(c.uleb())
	case opCFAOffsetSign:
		cfa.offset = c.sleb() * in.dataFactor
	case opCFAExpression:
		cfa.kind, cfa.expression = valueOf, string(c.block())
	default:
		return false
	}
	return true
}

func (in *interpreter) defineRegister(op byte, c *cursor) bool {
	number := c.uleb()
	switch op {
	case opOffsetExtended:
		in.set(number, rule{kind: savedAt, offset: int64(c.uleb()) * in.dataFactor})
	case opOffsetSigned:
		in.set(number, rule{kind: savedAt, offset: c.sleb() * in.dataFactor})
	case opValue:
		in.set(number, rule{kind: framePlus, offset: int64(c.uleb()) * in.dataFactor})
	case opValueSigned:
		in.set(number, rule{kind: framePlus, offset: c.sleb() * in.dataFactor})
	case opRegister:
		in.set(number, rule{kind: registerPlus, register: int(c.uleb())})
	case opExpression:
		in.set(number, rule{kind: savedAtValue, expression: string(c.block())})
	case opValueExpr:
		in.set(number, rule{kind: valueOf, expression: string(c.block())})
	case opUndefined:
		in.set(number, rule{kind: lost})
	case opSameValue:
		in.set(number, rule{})
	case opRestoreLong:
		in.restore(number)
	default:
		return false
	}
	return true
}

// set ignores vector registers, which no frame's address depends on.
func (in *interpreter) set(number uint64, r rule) {
	if number < registerCount {
		in.now.registers[number] = r
	}
}

func (in *interpreter) restore(number uint64) {
	if number < registerCount {
		in.now.registers[number] = in.initial.registers[number]
	}
}
