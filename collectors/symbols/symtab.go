package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"iter"
	"math"
)

const (
	symbolSize    = 24
	maxNameLength = 4096
)

// function is a range of addresses that all have one name, or none.
type function struct {
	start, end uint64
	name       string
}

// symbolTable is read from the file for each new function, which takes about a
// millisecond for 100,000 symbols and leaves nothing in memory.
type symbolTable struct{ symbols, names *elf.Section }

// symbolTable returns the fullest table that the module has.
func (m *Module) symbolTable() (symbolTable, bool) {
	for _, place := range []struct {
		image *image
		name  string
	}{{&m.image, ".symtab"}, {m.debug, ".symtab"}, {&m.image, ".dynsym"}} {
		s := place.image.section(place.name)
		if s == nil || int(s.Link) >= len(place.image.elf.Sections) {
			continue
		}
		// A compressed section has no ReaderAt.
		if names := place.image.elf.Sections[s.Link]; s.ReaderAt != nil && names.ReaderAt != nil {
			return symbolTable{s, names}, true
		}
	}
	return symbolTable{}, false
}

// defined yields the symbols of one type that the module itself defines.
func (t symbolTable) defined(want elf.SymType) iter.Seq[elf.Sym64] {
	return func(yield func(elf.Sym64) bool) {
		buffer := make([]byte, 1024*symbolSize)
		for offset := int64(0); ; offset += int64(len(buffer)) {
			n, err := t.symbols.ReadAt(buffer, offset)
			for raw := buffer[:n]; len(raw) >= symbolSize; raw = raw[symbolSize:] {
				if elf.ST_TYPE(raw[4]) != want || binary.LittleEndian.Uint16(raw[6:]) == uint16(elf.SHN_UNDEF) {
					continue
				}
				symbol := elf.Sym64{
					Name:  binary.LittleEndian.Uint32(raw),
					Info:  raw[4],
					Value: binary.LittleEndian.Uint64(raw[8:]),
					Size:  binary.LittleEndian.Uint64(raw[16:]),
				}
				if !yield(symbol) {
					return
				}
			}
			if err != nil {
				return
			}
		}
	}
}

func (t symbolTable) name(symbol elf.Sym64) string {
	for size := 128; ; size = maxNameLength {
		buffer := make([]byte, size)
		n, _ := t.names.ReadAt(buffer, int64(symbol.Name))
		name, _, whole := bytes.Cut(buffer[:n], []byte{0})
		if whole || size == maxNameLength {
			name, _, _ = bytes.Cut(name, []byte("@")) // the symbol's version
			return string(name)
		}
	}
}

// around finds the function that holds an address, or else the gap between
// functions. It never takes the nearest name: in a stripped library that is wrong.
func (t symbolTable) around(address uint64) function {
	gap := function{end: math.MaxUint64}
	var found function
	for symbol := range t.defined(elf.STT_FUNC) {
		end := symbol.Value + max(symbol.Size, 1)
		switch {
		case address < symbol.Value:
			gap.end = min(gap.end, symbol.Value)
		case address >= end:
			gap.start = max(gap.start, end)
		default:
			if name := t.name(symbol); found.name == "" || plainer(name, found.name) {
				found = function{symbol.Value, end, name}
			}
		}
	}
	if found.name == "" {
		return gap
	}
	found.name = Readable(found.name)
	return found
}

func (m *Module) functionAt(address uint64) string {
	for _, f := range m.functions {
		if f.start <= address && address < f.end {
			return f.name
		}
	}
	table, ok := m.symbolTable()
	if !ok {
		return ""
	}
	if len(m.functions) >= maxAnswers {
		m.functions = nil
	}
	found := table.around(address)
	m.functions = append(m.functions, found)
	return found.name
}

// variable returns the address of a global variable, or 0.
func (m *Module) variable(name string) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	address, known := m.variables[name]
	if known {
		return address
	}
	if table, ok := m.symbolTable(); ok {
		for symbol := range table.defined(elf.STT_OBJECT) {
			if elf.ST_BIND(symbol.Info) != elf.STB_LOCAL && table.name(symbol) == name {
				address = symbol.Value
				break
			}
		}
	}
	if m.variables == nil {
		m.variables = map[string]uint64{}
	}
	m.variables[name] = address
	return address
}
