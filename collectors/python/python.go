// Package python reads CPython's stacks from outside its process, without stopping it.
//
// Nothing that is read is trusted: the interpreter runs on meanwhile. An interpreter
// whose layout is not known is refused, so that no line is ever a guess.
package python

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/rankwatch/rankwatch/collectors/symbols"
)

// ErrNotPython says that a process has no interpreter.
var ErrNotPython = errors.New("the process runs no Python")

// UnknownError says that an interpreter cannot be read. Its text is a note for the user.
type UnknownError struct{ Name string }

func (e *UnknownError) Error() string {
	return fmt.Sprintf("%s is not an interpreter that rankwatch can read, so there are no Python lines. It reads the usual builds of CPython 3.%d to 3.%d.",
		e.Name, oldest, newest)
}

// Interpreter is one process's. It is for one goroutine at a time.
type Interpreter struct {
	memory            io.ReaderAt
	pid               int
	at                layout
	runtime, codeType uint64
	codes             map[codeKey]*code
}

var (
	moduleName = regexp.MustCompile(`^(?:lib)?python(?:[23](?:\.(\d+))?)?[a-z]*(?:\.so[.0-9]*)?$`)
	otherName  = regexp.MustCompile(`^(?:lib)?pypy`)
)

// IsModule reports whether a file is the interpreter's own program or library.
func IsModule(path string) bool { return moduleName.MatchString(filepath.Base(path)) }

// Find returns a process's interpreter, or ErrNotPython, or an UnknownError.
func Find(process *symbols.Process, pid int) (*Interpreter, error) {
	var name string
	i := &Interpreter{memory: process.MemoryOnly(), pid: pid, codes: map[codeKey]*code{}}
	i.runtime, _ = process.Variable("_PyRuntime", func(path string) bool {
		if IsModule(path) || otherName.MatchString(filepath.Base(path)) {
			name = filepath.Base(path)
		}
		return IsModule(path)
	})
	if name == "" {
		return nil, ErrNotPython
	}
	if i.codeType, _ = process.Variable("PyCode_Type", IsModule); i.runtime == 0 || i.codeType == 0 {
		return nil, &UnknownError{name}
	}
	head := make([]byte, debugOffsetsSize)
	if _, err := i.memory.ReadAt(head, int64(i.runtime)); err != nil {
		return nil, err
	}
	minor, final := i.version(process, name)
	var known bool
	if i.at, known = layoutOf(minor, head); !known || !final {
		return nil, &UnknownError{name}
	}
	return i, nil
}

// version has only the file's name to go by before 3.11.
func (i *Interpreter) version(process *symbols.Process, name string) (minor int, final bool) {
	address, found := process.Variable("Py_Version", IsModule)
	if !found {
		minor, _ = strconv.Atoi(moduleName.FindStringSubmatch(name)[1])
		return minor, minor <= 10
	}
	const finalLevel = 0xf
	version := i.word(address)
	return int(version >> 16 & 0xff), version>>24 == 3 && version>>4&0xf == finalLevel
}

// record is a copy of a struct. It is nil if that could not be read, and then has zeros.
type record []byte

func (i *Interpreter) read(address, size uint64) record {
	if address == 0 {
		return nil
	}
	data := make(record, size)
	if _, err := i.memory.ReadAt(data, int64(address)); err != nil {
		return nil
	}
	return data
}

func (i *Interpreter) word(address uint64) uint64 { return i.read(address, 8).word(0) }

func (r record) word(offset uint64) uint64 {
	if offset+8 > uint64(len(r)) {
		return 0
	}
	return binary.LittleEndian.Uint64(r[offset:])
}

func (r record) int(offset uint64) int32 { return int32(r.word(offset)) }

func (r record) byte(offset uint64) byte { return byte(r.word(offset)) }
