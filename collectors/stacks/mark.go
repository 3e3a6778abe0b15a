package stacks

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
)

// Mark tells one MPI call from the next without the probe. The callers of a call
// stand still until it returns, and a loop around it keeps its counter in one of
// their registers or frames. Each field is a checksum, or 0 if not known.
type Mark struct {
	addresses, registers, variables uint32
}

// Differs reports whether two marks are from different calls. Marks that do not
// differ prove nothing: the loop may count elsewhere, or not at all.
func (m Mark) Differs(other Mark) bool {
	differ := func(a, b uint32) bool { return a != 0 && b != 0 && a != b }
	return differ(m.addresses, other.addresses) || differ(m.registers, other.registers) || differ(m.variables, other.variables)
}

func markOf(callers []unwind.Frame, whole bool, stack *stackCopy) Mark {
	if !whole || len(callers) == 0 {
		return Mark{}
	}
	arch := unwind.Host()
	var addresses []byte
	for _, frame := range callers {
		addresses = binary.LittleEndian.AppendUint64(addresses, frame.Registers.PC)
	}
	inner, _ := callers[0].Registers.Get(arch.SP)
	outer, _ := callers[len(callers)-1].Registers.Get(arch.SP)
	// A fixed length, since how much of the stack was copied depends on where in MPI the thread was.
	variables, _ := stack.copied(inner, min(outer-inner, copiedBytes/2))
	return Mark{
		addresses: crc32.ChecksumIEEE(addresses),
		registers: crc32.ChecksumIEEE(preserved(&callers[0].Registers, arch)),
		variables: crc32.ChecksumIEEE(variables),
	}
}

// preserved returns the registers that a call keeps for its caller, or nil
// unless all are known.
func preserved(registers *unwind.Registers, arch unwind.Arch) []byte {
	var values []byte
	for _, number := range arch.Preserved {
		value, known := registers.Get(number)
		if !known {
			return nil
		}
		values = binary.LittleEndian.AppendUint64(values, value)
	}
	return values
}
