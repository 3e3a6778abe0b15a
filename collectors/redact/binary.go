package redact

import (
	"bytes"
	"unicode/utf8"
)

// binaryRuns is how many separate runs of control bytes make a line binary. Logs have a
// few: Fortran prints unset strings as NULs. Encodings other than UTF-8 have none.
const binaryRuns = 8

// Scanner finds the binary parts of one stream, which it is given in order.
type Scanner struct {
	runs int // in the line that has yet to end
}

// Binary returns the part of a piece that is not text, from the start of its first line
// with a control byte to the end of its last. It is empty if no line is binary.
func (s *Scanner) Binary(data []byte) (from, to int) {
	from, found, at := -1, false, 0
	for line := range bytes.Lines(data) {
		if s.runs += controlRuns(line); s.runs > 0 {
			if from < 0 {
				from = at
			}
			to, found = at+len(line), found || s.runs >= binaryRuns
		}
		if at += len(line); data[at-1] == '\n' {
			s.runs = 0
		}
	}
	if !found {
		return 0, 0
	}
	return from, to
}

// IsText reports whether a piece that stands alone has no binary part.
func IsText(data []byte) bool {
	_, to := new(Scanner).Binary(data)
	return to == 0
}

// StartsBinary reports whether a stream that starts so is a file, and no log. That takes
// less than a Scanner does, as a key may be only a few bytes long.
func StartsBinary(data []byte) bool {
	start := data[:min(len(data), 256)]
	odd := len(start) - len(bytes.ToValidUTF8(start, nil))
	return !IsText(start) || odd >= utf8.UTFMax && 4*odd >= len(start) && controlRuns(start) > 0
}

// HasArchive reports whether there is a header of tar's in some output. The files that
// follow one may be text.
func HasArchive(data []byte) bool {
	return bytes.Contains(data, []byte("\x00ustar\x00")) || bytes.Contains(data, []byte("\x00ustar  \x00"))
}

// controlRuns leaves out the control bytes that terminals take: BEL to SI, and ESC.
func controlRuns(line []byte) (runs int) {
	inRun := false
	for _, b := range line {
		control := b < ' ' && (b < '\a' || b > 0x0f) && b != 0x1b
		if control && !inRun {
			runs++
		}
		inRun = control
	}
	return runs
}
