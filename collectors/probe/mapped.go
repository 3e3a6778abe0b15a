package probe

import (
	"os"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
)

// mappedFile is a page's file whose tables are read with no system call. They
// are read several times a second for every rank.
type mappedFile struct {
	*os.File
	mutex  sync.RWMutex
	tables []byte // nil once closed
}

// mapTables returns the file itself if it is too short, or cannot be mapped.
func mapTables(file *os.File) storage {
	if info, err := file.Stat(); err != nil || info.Size() < layout.TextOffset {
		return file
	}
	tables, err := unix.Mmap(int(file.Fd()), 0, layout.TextOffset, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return file
	}
	return &mappedFile{File: file, tables: tables}
}

func (f *mappedFile) ReadAt(buffer []byte, offset int64) (n int, err error) {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	if offset+int64(len(buffer)) > int64(len(f.tables)) {
		return f.File.ReadAt(buffer, offset)
	}
	// Reading a file that has been cut short since is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = ErrCorrupt
		}
	}()
	return copy(buffer, f.tables[offset:]), nil
}

func (f *mappedFile) Close() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	_ = unix.Munmap(f.tables) // fails only if it is closed already
	f.tables = nil
	return f.File.Close()
}
