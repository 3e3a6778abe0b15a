package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// abandonedAfter is when a folder that no collector holds is of no more use.
const abandonedAfter = 10 * time.Minute

// OnDisk returns the first of the folders that exists and is not in memory,
// where a spool would count against the job. It returns "" if there is none.
func OnDisk(folders ...string) string {
	for _, folder := range folders {
		var system unix.Statfs_t
		if unix.Statfs(folder, &system) == nil && system.Type != unix.TMPFS_MAGIC && system.Type != unix.RAMFS_MAGIC {
			return folder
		}
	}
	return ""
}

func makeFolder(prefix string) (*os.File, error) {
	dir, err := os.MkdirTemp(filepath.Dir(prefix), filepath.Base(prefix))
	if err != nil {
		return nil, err
	}
	return lock(dir)
}

// lock opens a folder as its only collector. The folder must be this user's
// alone: it is usually in /tmp, where anyone could have made it.
func lock(dir string) (*os.File, error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if unix.Fstat(int(folder.Fd()), &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o077 != 0 {
		return nil, errors.Join(fmt.Errorf("%s is not this user's alone", dir), folder.Close())
	}
	// A file system with no locks is no reason to go without a spool.
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// named lists the entries whose paths begin with prefix.
func named(prefix string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Dir(prefix)) // then there are none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(prefix)) && strings.Contains(entry.Name(), Suffix) {
			paths = append(paths, filepath.Join(filepath.Dir(prefix), entry.Name()))
		}
	}
	return paths
}

// Suffix ends a Config.Dir.
const Suffix = ".spool"

// Sweep removes the spools that begin with prefix and whose jobs are long gone.
func Sweep(prefix string) {
	for _, dir := range named(prefix) {
		if stat, err := os.Lstat(dir); err != nil || time.Since(stat.ModTime()) < abandonedAfter {
			continue
		}
		if folder, err := lock(dir); err == nil {
			remove(folder)
		}
	}
}

func remove(folder *os.File) {
	_ = errors.Join(os.RemoveAll(folder.Name()), folder.Close()) // the next sweep tries again
}
