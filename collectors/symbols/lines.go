package symbols

import (
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// maxUnpacked bounds what compressed debug sections may take in memory. A module
// with more gets names but no lines.
const maxUnpacked = 64 << 20

// lineTable finds source lines. It shows debug/dwarf one compilation unit at a
// time, from a mapping of the file, so that only the pages of that unit are read.
type lineTable struct {
	indexed bool
	units   []unitRange

	sections map[string][]byte // nil while not loaded
	mappings [][]byte
}

// unitRange says which bytes of .debug_info describe a range of addresses.
type unitRange struct {
	low, high  uint64
	start, end int
}

func (t *lineTable) find(address uint64, module *image) (file string, line int32) {
	// A file that is cut short under its mapping faults, and debug/dwarf can panic.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()

	if !t.indexed {
		t.indexed = true
		t.load(module)
		t.index()
	}
	for _, unit := range t.units {
		if unit.low <= address && address < unit.high {
			t.load(module)
			return t.lineIn(unit, address)
		}
	}
	return "", 0
}

func (t *lineTable) load(module *image) {
	if t.sections != nil || module.section(".debug_info") == nil {
		return
	}
	t.sections = map[string][]byte{}
	budget := uint64(maxUnpacked)
	for _, name := range []string{"info", "abbrev", "line", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists"} {
		s := module.section(".debug_" + name)
		if s == nil || s.Size == 0 {
			continue
		}
		file, onDisk := module.ReaderAt.(*os.File)
		if onDisk && s.Flags&elf.SHF_COMPRESSED == 0 {
			t.sections[name] = t.mapSection(file, s)
		} else if s.Size <= budget {
			budget -= s.Size
			t.sections[name] = t.unpackSection(s)
		}
	}
}

func (t *lineTable) mapSection(file *os.File, s *elf.Section) []byte {
	skip := s.Offset % uint64(os.Getpagesize())
	data, err := unix.Mmap(int(file.Fd()), int64(s.Offset-skip), int(skip+s.Size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil
	}
	t.mappings = append(t.mappings, data)
	return data[skip:]
}

// unpackSection keeps the section off the heap, so that unload frees it at once.
func (t *lineTable) unpackSection(s *elf.Section) []byte {
	data, err := unix.Mmap(-1, 0, int(s.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)
	if err != nil {
		return nil
	}
	t.mappings = append(t.mappings, data)
	n, _ := io.ReadFull(s.Open(), data)
	return data[:n]
}

func (t *lineTable) unload() {
	for _, data := range t.mappings {
		_ = unix.Munmap(data)
	}
	t.sections, t.mappings = nil, nil
}

// index notes the addresses of every compilation unit.
func (t *lineTable) index() {
	info := t.sections["info"]
	for start, count := 0, 1; start+4 <= len(info); count++ {
		end := start + 4 + int(binary.LittleEndian.Uint32(info[start:]))
		if end > len(info) || end == start+4 { // also 64-bit DWARF, which is not read
			return
		}
		if data, root, err := t.openUnit(start, end); err == nil {
			ranges, _ := data.Ranges(root)
			for _, r := range ranges {
				if r[0] != 0 { // code that the linker dropped
					t.units = append(t.units, unitRange{r[0], r[1], start, end})
				}
			}
		}
		if count%16 == 0 { // pages that were passed over must not add up
			for _, data := range t.mappings {
				_ = unix.Madvise(data, unix.MADV_DONTNEED)
			}
		}
		start = end
	}
}

func (t *lineTable) openUnit(start, end int) (*dwarf.Data, *dwarf.Entry, error) {
	s := t.sections
	data, err := dwarf.New(s["abbrev"], nil, nil, s["info"][start:end], s["line"], nil, s["ranges"], s["str"])
	if err != nil {
		return nil, nil, err
	}
	for _, name := range []string{"line_str", "str_offsets", "addr", "rnglists"} {
		if err := data.AddSection(".debug_"+name, s[name]); err != nil {
			return nil, nil, err
		}
	}
	root, err := data.Reader().Next()
	if err == nil && root == nil {
		err = errors.New("empty compilation unit")
	}
	return data, root, err
}

// lineIn reads the whole line program: LineReader.SeekPC assumes that its
// sequences are in order, and with several text sections they are not.
func (t *lineTable) lineIn(unit unitRange, address uint64) (string, int32) {
	data, root, err := t.openUnit(unit.start, unit.end)
	if err != nil {
		return "", 0
	}
	reader, err := data.LineReader(root)
	if err != nil || reader == nil {
		return "", 0
	}
	row, next := dwarf.LineEntry{EndSequence: true}, dwarf.LineEntry{}
	for ; reader.Next(&next) == nil; row = next {
		if !row.EndSequence && row.Address <= address && address < next.Address && row.File != nil {
			return strings.ToValidUTF8(filepath.Base(row.File.Name), "?"), int32(row.Line)
		}
	}
	return "", 0
}
