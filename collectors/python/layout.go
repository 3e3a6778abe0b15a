package python

import "slices"

// The minor versions of Python 3 that can be read.
const (
	oldest = 9
	newest = 14
)

// debugOffsetsSize covers the fields of _Py_DebugOffsets that are used.
const debugOffsetsSize = 1024

// layout has the offsets of fields in one version's structs, on 64-bit Linux. CPython keeps them
// through the releases of a minor version.
type layout struct {
	minor int

	mainInterpreter      uint64 // in _PyRuntime
	gilHolder, gilLocked uint64 // there too up to 3.11; then behind gil in 3.12; then in the interpreter
	gil, threads, sys    uint64 // in the interpreter

	// In a thread's state. In 3.11 and 3.12, frame leads to a _PyCFrame, which has the frame at inCFrame.
	next, interpreter, frame, pthread, tid uint64
	inCFrame                               uint64

	// In a frame. Up to 3.10 instruction is an index, and then a pointer into the code.
	previous, code, instruction, owner, isEntry uint64

	file, name, firstLine, lines, instructions uint64 // in a code object
	asciiSize, compactSize                     uint64 // of the two kinds of head of a str
}

var layouts = map[int]layout{
	9: {
		mainInterpreter: 40, gilHolder: 360, gilLocked: 368, threads: 8, sys: 872, next: 8, interpreter: 16, frame: 24, pthread: 176,
		previous: 24, code: 32, instruction: 104, file: 104, name: 112, firstLine: 40, lines: 120, asciiSize: 48, compactSize: 72,
	},
	10: {
		mainInterpreter: 40, gilHolder: 360, gilLocked: 368, threads: 8, sys: 872, next: 8, interpreter: 16, frame: 24, pthread: 176,
		previous: 24, code: 32, instruction: 96, file: 104, name: 112, firstLine: 40, lines: 120, asciiSize: 48, compactSize: 72,
	},
	11: {
		mainInterpreter: 48, gilHolder: 368, gilLocked: 376, threads: 16, sys: 904, next: 8, interpreter: 16, frame: 56, pthread: 152, tid: 160,
		inCFrame: 8, previous: 48, code: 32, instruction: 56, owner: 69, isEntry: 68,
		file: 112, name: 120, firstLine: 72, lines: 136, instructions: 184, asciiSize: 48, compactSize: 72,
	},
	12: {
		mainInterpreter: 48, gil: 384, gilHolder: 8, gilLocked: 16, threads: 72, sys: 352, next: 8, interpreter: 16, frame: 56, pthread: 136, tid: 144,
		previous: 8, code: 0, instruction: 56, owner: 70,
		file: 112, name: 120, firstLine: 68, lines: 136, instructions: 192, asciiSize: 40, compactSize: 56,
	},
	// From here on, each is the place in _Py_DebugOffsets that holds the offset.
	13: {
		mainInterpreter: 40, gilHolder: 144, gilLocked: 136, threads: 72, sys: 96, next: 168, interpreter: 176, frame: 184, pthread: 192, tid: 200,
		previous: 232, code: 240, instruction: 248, owner: 264, file: 280, name: 288, firstLine: 312, lines: 304, instructions: 344, asciiSize: 560,
	},
	14: {
		mainInterpreter: 40, gilHolder: 152, gilLocked: 144, threads: 72, sys: 104, next: 192, interpreter: 200, frame: 208, pthread: 216, tid: 224,
		previous: 256, code: 264, instruction: 272, owner: 288, file: 320, name: 328, firstLine: 352, lines: 344, instructions: 384, asciiSize: 640,
	},
}

// layoutOf takes the start of _PyRuntime. A free-threaded build has a copy of the code for
// each thread, and other heads on its objects.
func layoutOf(minor int, runtime record) (l layout, known bool) {
	const freeThreaded, largestInRecord = 16, 1024
	l, known = layouts[minor]
	if l.minor = minor; !known || minor < 13 {
		return l, known
	}
	if string(runtime[:8]) != "xdebugpy" || runtime.word(freeThreaded) != 0 {
		return l, false
	}
	inRecords := []*uint64{
		&l.next, &l.interpreter, &l.frame, &l.pthread, &l.tid, &l.previous, &l.code, &l.instruction, &l.owner,
		&l.file, &l.name, &l.firstLine, &l.lines, &l.instructions, &l.asciiSize,
	}
	for _, field := range append(inRecords, &l.mainInterpreter, &l.gilHolder, &l.gilLocked, &l.threads, &l.sys) {
		*field = runtime.word(*field)
	}
	l.mainInterpreter += 8 // it follows the newest
	l.compactSize = l.asciiSize + 16
	return l, !slices.ContainsFunc(inRecords, func(field *uint64) bool { return *field > largestInRecord })
}
