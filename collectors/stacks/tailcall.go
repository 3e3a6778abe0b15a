package stacks

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// findTailCall is findCall for an MPI function that has jumped to another and so
// left no frame. The instruction that made the call still says what was called.
func findTailCall(process *symbols.Process, frames []unwind.Frame, named []wire.StackFrame) int {
	if runtime.GOARCH != "amd64" {
		return -1
	}
	for i := len(frames) - 2; i >= 0; i-- {
		if frames[i].Module == frames[i+1].Module || symbols.IsCLibrary(named[i].Module) {
			continue
		}
		target := importedCallee(process, frames[i+1].Registers.PC)
		module, bias := process.Find(target)
		if module == nil {
			continue
		}
		if named[i].Call = callName(wire.StackFrame{Site: module.Site(target - bias), Module: module.Name()}); named[i].Call != "" {
			return i
		}
	}
	return -1
}

// importedCallee returns the function of another module that the x86-64
// instruction before a return address calls, or 0.
func importedCallee(memory io.ReaderAt, returnAddress uint64) uint64 {
	read := func(address uint64, size int) []byte {
		data := make([]byte, size)
		_, _ = memory.ReadAt(data, int64(address)) // zeros match no instruction
		return data
	}
	relative := func(from uint64, offset []byte) uint64 {
		return from + uint64(int32(binary.LittleEndian.Uint32(offset)))
	}
	const callThroughGOT, callDirect, jumpThroughGOT = "\xff\x15", 0xe8, "\xff\x25"

	call := read(returnAddress-6, 6)
	slot := relative(returnAddress, call[2:])
	if string(call[:2]) != callThroughGOT {
		entry := read(slot, 16) // of the PLT, which may begin with endbr64 and bnd
		jump := bytes.Index(entry[:7], []byte(jumpThroughGOT))
		if call[1] != callDirect || jump < 0 {
			return 0
		}
		slot = relative(slot+uint64(jump)+6, entry[jump+2:])
	}
	return binary.LittleEndian.Uint64(read(slot, 8))
}
