// Package backtrace reads what a dying program printed about its own stack: Open MPI's,
// UCX's, gfortran's and the sanitizers' backtraces, and Python's tracebacks. It is pure.
package backtrace

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// linesAfter is how many lines may follow a backtrace that is still taken to be the last word.
	linesAfter = 12
	maxName    = 256
)

// Trace is the last backtrace in a text.
type Trace struct {
	Frames    []Frame // innermost first
	Exception string  // its type
	Signal    uint8
}

// Frame is one line of a backtrace, with as much as that said.
type Frame struct {
	// Address is 0 in an interpreter's frame. Returns is set if it is that after a call.
	Address uint64
	Returns bool
	Module  string
	wire.Site
}

var (
	// "[n1:77] [ 2] ./app(solve+0x85)[0x55d1]", and UCX's " 2  ./app(+0x11d7) [0x55d1]".
	glibcFrame = regexp.MustCompile(`(?:\[ ?(\d+)\]|^ ?(\d+)) +(?:(\S+?)\(([^+()]*)[^()]*\))? ?\[0x([0-9a-f]+)\]$`)
	// "#3  0x55d1 in solve", to which a sanitizer adds a file or a module.
	numberedFrame = regexp.MustCompile(`^ *#(\d+) +0x([0-9a-f]+)(?: in (.+?))?(?: (\S+?):(\d+)(?::\d+)?| +\((\S+)\+0x[0-9a-f]+\).*)?$`)
	frameSource   = regexp.MustCompile(`^\tat (.+):(\d+)$`)
	border        = regexp.MustCompile(`^==== backtrace |^={8,}$|^Backtrace for this error:$|\*\*\* (End of error message|Process received signal) \*\*\*$`)
	fortranError  = regexp.MustCompile(`^At line (\d+) of file (\S+)`)

	pythonStart     = regexp.MustCompile(`^(.*?)(?:Traceback \(most recent call last\)|(?:Current thread \S+|Stack) .*\(most recent call first\)):$`)
	pythonFrame     = regexp.MustCompile(`^  File "(.+)", line (\d+),? in (\S+)`)
	pythonException = regexp.MustCompile(`^([A-Za-z_][\w.]*)(?::|$)`)
	cppException    = regexp.MustCompile(`^terminate called after throwing an instance of '([\w:<>, *]+)'`)

	signalNumber = regexp.MustCompile(`Signal: .* \((\d+)\)$|Caught signal (\d+) `)
	signalName   = regexp.MustCompile(`^Program received signal (SIG[A-Z]+)`)
)

// Read returns the backtrace with which a text ends, or none. An interpreter's is preferred
// to that of the interpreter itself.
func Read(text string) (t Trace) {
	var native, python reader
	var exceptionAt, signalAt int
	var runtimeError wire.Site
	lines := strings.Split(strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\r\n", "\n"), "\n")
	for i, line := range lines {
		native.native(line, i+1)
		python.python(line, i+1)
		if m := cppException.FindStringSubmatch(line); m != nil {
			t.Exception, exceptionAt = m[1], i+1
		} else if m := signalNumber.FindStringSubmatch(line); m != nil {
			t.Signal, signalAt = uint8(number(m[1]+m[2])), i+1
		} else if m := signalName.FindStringSubmatch(line); m != nil {
			t.Signal, signalAt = uint8(unix.SignalNum(m[1])), i+1
		} else if m := fortranError.FindStringSubmatch(line); m != nil {
			runtimeError, exceptionAt = site("", m[2], m[1]), i+1
		}
	}
	// What is to count must lead up to the native backtrace, or to the end.
	end := len(lines)
	if native.last > 0 && end-native.last <= linesAfter {
		t.Frames, end = native.frames, native.first
	}
	counts := func(line int) bool { return line > 0 && end-line <= linesAfter }
	if !counts(signalAt) {
		t.Signal = 0
	}
	if !counts(exceptionAt) {
		t.Exception = ""
	} else if len(t.Frames) == 0 && runtimeError.File != "" {
		t.Frames = []Frame{{Site: runtimeError}}
	}
	if counts(python.last) && len(python.frames) > 0 {
		t.Frames, t.Exception = python.frames, cmp.Or(python.exception, t.Exception)
	}
	t.Exception = wire.CutText(t.Exception, maxName)
	return t
}

// IsFrame reports whether a line is part of a native backtrace, and says nothing else.
func IsFrame(line string) bool {
	line = strings.TrimRight(line, "\r")
	return glibcFrame.MatchString(line) || numberedFrame.MatchString(line) || frameSource.MatchString(line) || border.MatchString(line)
}

// reader follows one kind of backtrace through the lines, and keeps the last.
type reader struct {
	frames      []Frame
	first, last int // its lines, from 1
	exception   string

	open, outermostFirst bool
	prefix               string // of each line, such as torch's "[rank1]: "
}

func (r *reader) native(line string, at int) {
	var frame Frame
	var index, address string
	if m := glibcFrame.FindStringSubmatch(line); m != nil {
		index, address, frame = m[1]+m[2], m[5], Frame{Returns: true, Module: m[3], Site: site(m[4], "", "")}
	} else if m := numberedFrame.FindStringSubmatch(line); m != nil {
		index, address, frame = m[1], m[2], Frame{Module: m[6], Site: site(strings.TrimPrefix(m[3], "???"), m[4], m[5])}
	} else {
		if m := frameSource.FindStringSubmatch(line); m != nil && r.last == at-1 && len(r.frames) > 0 {
			last := &r.frames[len(r.frames)-1]
			last.Site, r.last = site(last.Function, m[1], m[2]), at
		}
		return
	}
	if index == "0" || r.last == 0 {
		*r = reader{first: at}
	}
	frame.Address, _ = strconv.ParseUint(address, 16, 64) // one that is too long names nothing
	r.frames, r.last = append(r.frames, frame), at
}

func (r *reader) python(line string, at int) {
	// A DataLoader raises its worker's exception again, with the original traceback in the message.
	if m := pythonStart.FindStringSubmatch(line); m != nil {
		*r = reader{open: true, prefix: strings.TrimSuffix(m[1], "Original "), outermostFirst: strings.HasSuffix(line, "last):")}
		return
	}
	line, ours := strings.CutPrefix(line, r.prefix)
	m := pythonFrame.FindStringSubmatch(line)
	switch {
	case !r.open && ours && r.prefix != "" && r.exception != "": // more of its message
		r.last = at
	case !r.open || !ours:
	case m != nil && r.outermostFirst:
		r.frames, r.last = slices.Insert(r.frames, 0, Frame{Site: site(m[3], m[1], m[2])}), at
	case m != nil:
		r.frames, r.last = append(r.frames, Frame{Site: site(m[3], m[1], m[2])}), at
	case strings.HasPrefix(line, " "): // source, or a mark under it
	default:
		r.open = false
		if m := pythonException.FindStringSubmatch(line); m != nil && r.outermostFirst {
			r.exception, r.last = m[1], at
		}
	}
}

func site(function, file, line string) wire.Site {
	return wire.Site{Function: wire.CutText(function, maxName), File: wire.CutText(file, 4*maxName), Line: number(line)}
}

func number(digits string) int32 {
	n, _ := strconv.ParseInt(digits, 10, 32) // 0 is "not known"
	return int32(n)
}
