// Package symbols turns addresses in another process into functions, files and
// lines. It keeps answers and not symbol tables, so its memory follows the
// number of places asked about and not the size of the program. Ranks that run
// the same files share those answers.
//
// Every file is distrusted: a damaged or deleted one gives fewer names.
package symbols

import (
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// maxModules bounds the files that a Table keeps open. When it is reached the
// table starts afresh.
const maxModules = 256

// Table holds the modules seen on this node. The zero value is ready for use,
// by several goroutines at once.
type Table struct {
	mu      sync.Mutex
	modules map[fileID]*Module
}

// fileID tells a file from the one that replaced it under the same name.
type fileID struct {
	device string
	inode  uint64
	path   string
}

// Trim lets go of the debug information that lookups loaded, and keeps their answers.
func (t *Table) Trim() {
	t.mu.Lock()
	modules := slices.Collect(maps.Values(t.modules))
	t.mu.Unlock()
	for _, m := range modules {
		m.trim()
	}
}

// module returns the module behind a mapping. One that has no file is read from
// the process's memory, and so belongs to that process alone.
func (t *Table) module(p *Process, m *mapping) *Module {
	t.mu.Lock()
	module := t.modules[m.file]
	t.mu.Unlock()
	if module != nil {
		return module
	}

	// Opening can block on a file system, so it happens outside the lock.
	file := openMapped(p.pid, m)
	if file == nil {
		return p.moduleInMemory(m)
	}
	module = NewModule(m.path(), file)

	t.mu.Lock()
	defer t.mu.Unlock()
	if other := t.modules[m.file]; other != nil {
		_ = file.Close()
		return other
	}
	if t.modules == nil || len(t.modules) >= maxModules {
		t.modules = map[fileID]*Module{} // the files close once nobody uses them
	}
	t.modules[m.file] = module
	return module
}

// openMapped opens the very file that a process has mapped, or returns nil.
func openMapped(pid int, m *mapping) *os.File {
	if !strings.HasPrefix(m.file.path, "/") {
		return nil
	}
	if pid == 0 {
		return openSame(m)
	}
	if !m.deleted() {
		// Through its root, since the process may be in a container.
		if file := openRegular(fmt.Sprintf("/proc/%d/root%s", pid, m.file.path)); file != nil {
			return file
		}
	}
	exe := fmt.Sprintf("/proc/%d/exe", pid)
	if target, _ := os.Readlink(exe); target == m.file.path {
		return openRegular(exe)
	}
	return openRegular(fmt.Sprintf("/proc/%d/map_files/%x-%x", pid, m.start, m.end))
}

// openSame is for a process that has gone. Its path may name another file here, or by now.
func openSame(m *mapping) *os.File {
	var info syscall.Stat_t
	if syscall.Stat(m.path(), &info) != nil || info.Ino != m.file.inode {
		return nil
	}
	return openRegular(m.path())
}

// openRegular opens nothing but a regular file: a device or a pipe could block or act.
func openRegular(path string) *os.File {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, _ := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // then it is nil
	return file
}

// parseELF returns nil for anything but a 64-bit little-endian ELF file.
func parseELF(r io.ReaderAt) (file *elf.File) {
	defer func() {
		if recover() != nil { // debug/elf is not hardened
			file = nil
		}
	}()
	file, err := elf.NewFile(r)
	if err != nil || file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB {
		return nil
	}
	return file
}
