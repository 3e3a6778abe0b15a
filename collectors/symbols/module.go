package symbols

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxAnswers bounds each of a module's caches. A full one is emptied.
const maxAnswers = 4096

// Module is a program or a shared library. Its addresses are those in its file.
// Several goroutines may use it at once.
type Module struct {
	// Path is where the process found the file.
	Path string

	image    image
	segments []elf.ProgHeader

	mu        sync.Mutex
	debug     *image // the separate file of debug information, if there is one
	searched  bool   // for that file
	functions []function
	lines     lineTable
	sites     map[uint64]wire.Site
	variables map[string]uint64
}

// image is the bytes of an ELF file. Its elf is nil if they make no sense.
type image struct {
	io.ReaderAt
	elf *elf.File
}

func (i *image) section(name string) *elf.Section {
	if i == nil || i.elf == nil {
		return nil
	}
	if s := i.elf.Section(name); s != nil && s.Type != elf.SHT_NOBITS {
		return s
	}
	return nil
}

// NewModule reads a module from the bytes of its file.
func NewModule(path string, file io.ReaderAt) *Module {
	return &Module{Path: path, image: image{file, parseELF(file)}, segments: readSegments(file)}
}

// loadedModule reads a module from memory, where its first byte is at head.
// Sections are not loaded, so it has unwind tables but no names.
func loadedModule(path string, memory io.ReaderAt, head uint64) *Module {
	loaded := io.NewSectionReader(memory, int64(head), math.MaxInt64-int64(head))
	m := &Module{Path: path, segments: readSegments(loaded)}
	m.image.ReaderAt = loadedImage{loaded, m.segments}
	return m
}

// loadedImage reads a file by offset from where the loader put its segments.
type loadedImage struct {
	memory   io.ReaderAt
	segments []elf.ProgHeader
}

func (l loadedImage) ReadAt(into []byte, offset int64) (int, error) {
	var first uint64
	for _, s := range l.segments {
		if s.Type != elf.PT_LOAD {
			continue
		}
		if s.Off == 0 {
			first = s.Vaddr
		}
		if within := uint64(offset) - s.Off; within < s.Filesz {
			return l.memory.ReadAt(into, int64(s.Vaddr-first+within))
		}
	}
	return 0, io.EOF
}

// readSegments reads the program headers alone, which survive damage that
// makes debug/elf refuse the whole file.
func readSegments(file io.ReaderAt) []elf.ProgHeader {
	var header elf.Header64
	if binary.Read(io.NewSectionReader(file, 0, 64), binary.LittleEndian, &header) != nil {
		return nil
	}
	if string(header.Ident[:4]) != elf.ELFMAG || header.Phnum > 256 {
		return nil
	}
	raw := make([]elf.Prog64, header.Phnum)
	if binary.Read(io.NewSectionReader(file, int64(header.Phoff), 1<<16), binary.LittleEndian, raw) != nil {
		return nil
	}
	segments := make([]elf.ProgHeader, len(raw))
	for i, p := range raw {
		segments[i] = elf.ProgHeader{Type: elf.ProgType(p.Type), Flags: elf.ProgFlag(p.Flags), Off: p.Off, Vaddr: p.Vaddr, Filesz: p.Filesz}
	}
	return segments
}

// Name is the last element of Path.
func (m *Module) Name() string { return filepath.Base(m.Path) }

// addressOfCode is the address at which an executable mapping of the given
// offset starts. The kernel rounds that offset down to a page.
func (m *Module) addressOfCode(offset uint64) uint64 {
	page := uint64(os.Getpagesize())
	for _, s := range m.segments {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && offset >= s.Off&^(page-1) && offset < s.Off+s.Filesz {
			return s.Vaddr - s.Off + offset
		}
	}
	return offset
}

// ReadAt reads the module's contents by address.
func (m *Module) ReadAt(into []byte, address int64) (int, error) {
	for _, s := range m.segments {
		within := uint64(address) - s.Vaddr
		if s.Type != elf.PT_LOAD || within >= s.Filesz {
			continue
		}
		n, err := m.image.ReadAt(into[:min(uint64(len(into)), s.Filesz-within)], int64(s.Off+within))
		if err == nil && n < len(into) {
			err = io.EOF
		}
		return n, err
	}
	return 0, io.EOF
}

// UnwindTables returns the addresses of .eh_frame_hdr and .eh_frame, or 0 for
// one that cannot be found.
func (m *Module) UnwindTables() (index, frames uint64) {
	for _, s := range m.segments {
		if s.Type == elf.PT_GNU_EH_FRAME {
			index = s.Vaddr
		}
	}
	if s := m.image.section(".eh_frame"); s != nil {
		frames = s.Addr
	}
	return index, frames
}

// Site names the code at an address, as far as the module tells. For a return
// address, ask about the byte before it.
func (m *Module) Site(address uint64) wire.Site {
	m.mu.Lock()
	defer m.mu.Unlock()
	site, known := m.sites[address]
	if known {
		return site
	}
	if !m.searched {
		m.debug, m.searched = findDebugFile(m.Path, &m.image), true
	}
	site.Function = m.functionAt(address)
	// The C library's lines say nothing about a job, and are costly to unpack.
	if !IsCLibrary(m.Path) {
		site.File, site.Line = m.lines.find(address, cmp.Or(m.debug, &m.image))
	}
	if m.sites == nil || len(m.sites) >= maxAnswers {
		m.sites = map[uint64]wire.Site{}
	}
	m.sites[address] = site
	return site
}

func (m *Module) trim() {
	if m.mu.TryLock() { // a lookup that is stuck must not hold up the rest
		defer m.mu.Unlock()
		m.lines.unload()
	}
}
