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
	mutex       sync.RWMutex
	page, large []byte // nil if not mapped
}

// mapTables maps what the file is long enough for. The rest is read.
func mapTables(file *os.File) storage {
	info, err := file.Stat()
	part := func(offset, size int64) (mapped []byte) {
		if err == nil && info.Size() >= offset+size {
			mapped, _ = unix.Mmap(int(file.Fd()), offset, int(size), unix.PROT_READ, unix.MAP_SHARED)
		}
		return mapped
	}
	return &mappedFile{File: file, page: part(0, layout.TextOffset), large: part(layout.LargeOffset, layout.LargeSize)}
}

func (f *mappedFile) ReadAt(buffer []byte, offset int64) (n int, err error) {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	part, within := f.page, offset
	if offset >= layout.LargeOffset {
		part, within = f.large, offset-layout.LargeOffset
	}
	if within+int64(len(buffer)) > int64(len(part)) {
		return f.File.ReadAt(buffer, offset)
	}
	// Reading a file that has been cut short since is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = ErrCorrupt
		}
	}()
	return copy(buffer, part[within:]), nil
}

func (f *mappedFile) Close() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	_, _ = unix.Munmap(f.page), unix.Munmap(f.large) // they fail only if nothing is mapped
	f.page, f.large = nil, nil
	return f.File.Close()
}
