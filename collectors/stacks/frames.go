package stacks

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// name gives each frame its words. A function with no name is called by its
// start, so that ranks in it merge wherever in it they are.
func name(frames []unwind.Frame) []wire.StackFrame {
	named := make([]wire.StackFrame, len(frames))
	for i, frame := range frames {
		switch {
		case frame.Signal:
			named[i].Function = wire.SignalFrame
		case frame.Module == nil:
			named[i].Function = "(unknown code)"
		default:
			named[i] = wire.StackFrame{Site: frame.Module.Site(frame.Address), Module: frame.Module.Name()}
			if named[i].Function == "" {
				named[i].Function = fmt.Sprintf("%s+%#x", named[i].Module, cmp.Or(frame.Start, frame.Address))
			}
		}
	}
	return named
}

// shorten cuts the middle out of a deep recursion.
func shorten(frames []wire.StackFrame) []wire.StackFrame {
	const kept = wire.MaxStackFrames/2 - 1
	if len(frames) <= wire.MaxStackFrames {
		return frames
	}
	gap := wire.StackFrame{Site: wire.Site{Function: "(more frames)"}}
	return slices.Concat(frames[:kept], []wire.StackFrame{gap}, frames[len(frames)-kept:])
}

// findCall labels the frame by which the application entered MPI, and returns its
// index or -1. That is the outermost one: MPI's own layers call each other.
func findCall(frames []wire.StackFrame) int {
	for i := len(frames) - 1; i >= 0; i-- {
		if frames[i].Call = callName(frames[i]); frames[i].Call != "" {
			return i
		}
	}
	return -1
}

var (
	// cCall is a name that the standard reserves, so it is MPI's in any module.
	cCall = regexp.MustCompile(`^P?MPI_([A-Z][a-z0-9_]+)$`)
	// fortranCall is trusted only in MPI's own libraries: programs do name their
	// routines mpi_setup.
	fortranCall = regexp.MustCompile(`(?i)^(?:p?mpir?_(\w+?)(?:_f08(?:ts)?(?:_large)?)?|ompi_(\w+)_f)$`)
	mpiLibrary  = regexp.MustCompile(`^lib(mpi_mpifh|mpi_usempi|mpi_f|mpifort|mpichfort|fmpich|rankwatch)`)
)

// callName is the C name of the MPI call that a frame is the entry to, or "".
func callName(frame wire.StackFrame) string {
	if !strings.Contains(frame.Function, "MPI") && !strings.Contains(frame.Function, "mpi") {
		return ""
	}
	// Open MPI's MPI_Finalize jumps here, and when it is called at exit no caller names it.
	if frame.Function == "ompi_mpi_finalize" {
		return "MPI_Finalize"
	}
	if match := cCall.FindStringSubmatch(frame.Function); match != nil {
		return "MPI_" + match[1]
	}
	if match := fortranCall.FindStringSubmatch(frame.Function); match != nil && mpiLibrary.MatchString(frame.Module) {
		call := strings.ToLower(match[1] + match[2])
		return "MPI_" + strings.ToUpper(call[:1]) + call[1:]
	}
	return ""
}

// Call returns the MPI call that a thread is in and the place that made it. The
// call is empty outside MPI.
func (t *Thread) Call() (call string, site wire.Site) {
	for i, frame := range t.Frames {
		if frame.Call == "" {
			continue
		}
		if i+1 < len(t.Frames) {
			site = t.Frames[i+1].Site
		}
		return frame.Call, site
	}
	return "", site
}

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
