package stacks

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/calls"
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

// Call returns the call that a thread is in and the place that made it. The
// call is empty outside MPI and torch.distributed.
func (t *Thread) Call() (call string, site wire.Site) {
	for i, frame := range t.Frames {
		if frame.Call == "" {
			continue
		}
		if i+1 < len(t.Frames) && !symbols.IsBinding(t.Frames[i+1].Module) {
			site = t.Frames[i+1].Site
		}
		if own := t.Python.Site(); own.Line > 0 && (site.Line == 0 || calls.Named(frame.Call).Runtime == calls.Torch) {
			site = own
		}
		return frame.Call, site
	}
	return "", site
}
