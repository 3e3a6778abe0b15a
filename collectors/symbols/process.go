package symbols

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Process is the code that one process had mapped when it was looked at. It is
// for one goroutine.
type Process struct {
	table *Table
	pid   int
	code  []mapping // the executable mappings, in rising order
}

type mapping struct {
	start, end uint64
	offset     uint64 // in the file
	head       uint64 // where the file's first byte is mapped
	file       fileID

	module *Module // nil until asked for
	bias   uint64
}

const deletedMark = " (deleted)"

func (m *mapping) deleted() bool { return strings.HasSuffix(m.file.path, deletedMark) }
func (m *mapping) path() string  { return strings.TrimSuffix(m.file.path, deletedMark) }

// Process reads which code a process has mapped. Like all reading of another
// process's memory, it can block while that process is stuck in the kernel.
func (t *Table) Process(pid int) (*Process, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, fmt.Errorf("read the mappings of process %d: %w", pid, err)
	}
	return &Process{table: t, pid: pid, code: parseMaps(text)}, nil
}

// Remembered is a process that has gone, by the executable lines of its mappings.
func (t *Table) Remembered(maps []byte) *Process { return &Process{table: t, code: parseMaps(maps)} }

func parseMaps(text []byte) []mapping {
	var code []mapping
	var head []byte // the addresses of the latest mapping of a file's start
	for line := range bytes.Lines(text) {
		addresses, rest, _ := bytes.Cut(line, []byte(" "))
		if bytes.HasPrefix(rest[min(5, len(rest)):], []byte("00000000 ")) && !bytes.Contains(rest, []byte(" 00:00 0 \n")) {
			head = addresses
		}
		if len(rest) < 3 || rest[2] != 'x' {
			continue
		}
		fields := strings.SplitN(string(rest), " ", 5) // rights, offset, device, inode, path
		if len(fields) < 5 {
			continue
		}
		var m mapping
		m.start, m.end = parseRange(addresses)
		m.head, _ = parseRange(head)
		m.offset, _ = strconv.ParseUint(fields[1], 16, 64)
		m.file = fileID{device: fields[2], path: strings.TrimSpace(fields[4])}
		m.file.inode, _ = strconv.ParseUint(fields[3], 10, 64)
		code = append(code, m)
	}
	return code
}

func parseRange(text []byte) (start, end uint64) {
	from, to, _ := strings.Cut(string(text), "-")
	start, _ = strconv.ParseUint(from, 16, 64)
	end, _ = strconv.ParseUint(to, 16, 64)
	return start, end
}

// Find returns the module that holds an address of the process, and what to
// subtract from such an address to get the module's own. The module is nil if
// no code is mapped there.
func (p *Process) Find(address uint64) (module *Module, bias uint64) {
	i := sort.Search(len(p.code), func(i int) bool { return p.code[i].end > address })
	if i == len(p.code) || address < p.code[i].start {
		return nil, 0
	}
	m := &p.code[i]
	if m.module == nil {
		m.module = p.table.module(p, m)
		m.bias = m.start - m.module.addressOfCode(m.offset)
	}
	return m.module, m.bias
}

// Variable returns the address of a global variable in the first module whose
// path is accepted and which defines it.
func (p *Process) Variable(name string, accept func(path string) bool) (uint64, bool) {
	for i := range p.code {
		if !accept(p.code[i].path()) {
			continue
		}
		module, bias := p.Find(p.code[i].start)
		if module == nil {
			continue
		}
		if address := module.variable(name); address != 0 {
			return address + bias, true
		}
	}
	return 0, false
}

// MemoryOnly returns the process without its modules, to be kept for ReadAt.
func (p *Process) MemoryOnly() *Process { return &Process{table: p.table, pid: p.pid} }

// ReadAt reads the process's memory without stopping it.
func (p *Process) ReadAt(into []byte, address int64) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	local := []unix.Iovec{{Base: &into[0]}}
	local[0].SetLen(len(into))
	n, err := unix.ProcessVMReadv(p.pid, local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	if err != nil {
		return 0, fmt.Errorf("read the memory of process %d: %w", p.pid, err)
	}
	if n < len(into) {
		return n, io.ErrUnexpectedEOF
	}
	return n, nil
}

// moduleInMemory reads a module that has no file: the kernel's vDSO, which is
// mapped whole, or a deleted library, whose unwind tables are still mapped.
func (p *Process) moduleInMemory(m *mapping) *Module {
	if m.file.path == "" {
		return NewModule("[anonymous]", bytes.NewReader(nil))
	}
	if m.file.path == "[vdso]" {
		return NewModule(m.file.path, io.NewSectionReader(p, int64(m.start), int64(m.end-m.start)))
	}
	return loadedModule(m.path(), p, m.head)
}

// IsProgram reports whether a path is that of the process's first mapping of
// code, which is its program.
func (p *Process) IsProgram(path string) bool { return len(p.code) > 0 && p.code[0].path() == path }
