package probe

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	pageSuffix = ".page"
	lockName   = "collector.lock"
	// inheritedLock is the descriptor in which a forwarder hands on a lock file that has no name.
	inheritedLock = 3
)

// ErrLocked says that another collector serves the folder.
var ErrLocked = errors.New("another collector holds the lock")

// List returns the paths of the pages in dir. A folder that cannot be read has none.
func List(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && strings.HasSuffix(entry.Name(), pageSuffix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// FolderLock marks its process as the collector of a folder. It is a POSIX
// record lock, so that forwarders can see who holds it without taking it.
type FolderLock struct {
	file *os.File
}

// Lock takes the lock of dir, or fails at once with ErrLocked. It makes dir if
// need be, and refuses one that other users could write to.
func Lock(dir string) (*FolderLock, error) {
	if err := makePrivate(dir); err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	file, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	lock, err := take(file)
	if err == nil && unlinked(file) {
		_ = file.Close() // The last collector was just leaving.
		return Lock(dir)
	}
	return lock, err
}

// InheritLock takes the lock that a forwarder handed on, because dir had been
// removed and must not come back. It returns nil if there is no such lock.
func InheritLock(dir string) (*FolderLock, error) {
	path := filepath.Join(dir, lockName)
	if name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", inheritedLock)); name != path+" (deleted)" {
		return nil, nil
	}
	syscall.CloseOnExec(inheritedLock)
	return take(os.NewFile(inheritedLock, path))
}

// take locks byte 0, which is the collector's. Forwarders use byte 1 to pick who starts it.
func take(file *os.File) (*FolderLock, error) {
	err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK, Len: 1})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		err = ErrLocked
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", filepath.Dir(file.Name()), err)
	}
	return &FolderLock{file}, nil
}

// WatchedBy reports whether a process has the lock file open.
func (l *FolderLock) WatchedBy(pid int) bool {
	own, err := l.file.Stat()
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
	return err == nil && slices.ContainsFunc(descriptors, func(path string) bool {
		other, err := os.Stat(path)
		return err == nil && os.SameFile(own, other)
	})
}

// Unlink removes the lock file's name. The lock stays held.
func (l *FolderLock) Unlink() {
	if !unlinked(l.file) {
		_ = os.Remove(l.file.Name()) // the folder then stays, which its caller sees
	}
}

// Release gives the lock up, and removes the folder if it is empty.
func (l *FolderLock) Release() {
	// Each step may fail only because a new rank is using the folder.
	l.Unlink()
	_ = l.file.Close()
	_ = os.Remove(filepath.Dir(l.file.Name()))
}

func makePrivate(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	var stat syscall.Stat_t
	if err := syscall.Lstat(dir, &stat); err != nil {
		return err
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return errors.New("it is not a folder that only this user can write to")
	}
	return nil
}

func unlinked(file *os.File) bool {
	var stat syscall.Stat_t
	return syscall.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0
}
