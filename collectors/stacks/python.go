package stacks

import (
	"errors"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/python"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// addPython merges a process's Python frames into its threads, and returns a note if it has
// some that cannot be read. A thread that has only those is added.
func addPython(threads []Thread, process *symbols.Process, pid int) (merged []Thread, note string) {
	interpreter, err := python.Find(process, pid)
	if unknown, ok := errors.AsType[*python.UnknownError](err); ok {
		return threads, unknown.Error()
	}
	if err != nil {
		return threads, ""
	}
	found, _ := interpreter.Threads() // the native frames stand
	for _, one := range found {
		i := slices.IndexFunc(threads, func(t Thread) bool { return t.TID == one.TID })
		if i < 0 && one.TID == pid && len(one.Frames) > 0 {
			i, threads = 0, slices.Insert(threads, 0, Thread{TID: pid, State: wire.ProcRunning})
		}
		if i >= 0 && len(one.Frames) > 0 {
			t := &threads[i]
			t.Frames, t.Python, t.GIL, t.Whole = merge(t.Frames, one.Frames), one.Frames, one.HoldsGIL, true
		}
	}
	return threads, ""
}

// merge puts each run of Python frames in the place of the native frame that evaluates it, and
// leaves the interpreter's other frames out. If the two do not pair up, as when the thread has run
// on between the readings, it keeps only the native frames below all Python.
func merge(native []wire.StackFrame, stack python.Stack) (merged []wire.StackFrame) {
	evaluates := func(f wire.StackFrame) bool { return strings.HasPrefix(f.Function, "_PyEval_EvalFrameDefault") }
	unpaired := 0
	for _, f := range native {
		if evaluates(f) {
			unpaired++
		}
	}
	for _, f := range stack {
		if f.Entry {
			unpaired--
		}
	}
	takeRun := func(all bool) {
		for done := false; len(stack) > 0 && !done; stack = stack[1:] {
			merged = append(merged, wire.StackFrame{Site: stack[0].Site, Language: wire.Python})
			done = stack[0].Entry && !all
		}
	}
	for _, f := range native {
		switch own := python.IsModule(f.Module); {
		case own && (unpaired != 0 || evaluates(f)):
			takeRun(unpaired != 0)
		case !own && (len(stack) > 0 || unpaired == 0 && !symbols.IsCLibrary(f.Module)):
			merged = append(merged, f)
		}
	}
	takeRun(true)
	return merged
}
