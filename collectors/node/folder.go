package node

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/probe"
)

const (
	// The folder's time stamp is coarse, so it is read again relistAfter a change,
	// and then every listEvery, although it seems not to have changed.
	relistAfter = time.Second
	listEvery   = 10 * time.Second
	// abandonedAfter is when another job's folder may be taken to be left over.
	abandonedAfter = time.Minute
)

// page is a page that this collector, and so no other, reports on.
type page struct {
	*probe.Page
	owned *os.File // holds the lock that says so
}

func ownPage(path string) (*page, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	p := &page{owned: file}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		p.Page, err = probe.Open(path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return p, nil
}

func (p *page) close() {
	_ = errors.Join(p.Close(), p.owned.Close()) // a file in memory has nothing to flush
}

type folder struct {
	dir  string
	lock *probe.FolderLock
	// earlier are locks with no name, which forwarders go on watching.
	earlier []*probe.FolderLock
	// hidden says that the folder has been removed. If it comes back, for a new
	// launch, it is another collector's.
	hidden bool

	known    map[string]bool // the pages that have been taken up
	pending  bool            // there is one that cannot be yet
	modified time.Time
	due      time.Duration
}

func (f *folder) inUse() bool {
	entries, _ := os.ReadDir(f.dir) // it may not be there yet
	return len(entries) > 0
}

func (f *folder) fresh(now time.Duration, quick bool) []*page {
	stat, err := os.Stat(f.dir)
	if err != nil {
		f.pending = false
		return nil
	}
	if !quick && !f.pending && now < f.due && stat.ModTime().Equal(f.modified) {
		return nil
	}
	if f.due = now + listEvery; quick || !stat.ModTime().Equal(f.modified) {
		f.due = now + relistAfter
	}
	f.modified, f.pending = stat.ModTime(), false
	var pages []*page
	for _, path := range probe.List(f.dir) {
		if f.known[path] {
			continue
		}
		switch page, err := ownPage(path); {
		case err == nil:
			pages = append(pages, page)
		case errors.Is(err, probe.ErrNotReady):
			f.pending = true
		default:
			f.unlink(path)
		}
	}
	return pages
}

func (f *folder) unlink(path string) {
	delete(f.known, path)
	if filepath.Dir(path) == f.dir {
		_ = os.Remove(path) // it may have no name any more
	}
}

// hide removes the folder, while the collector goes on through descriptors that
// are open. The kernel then frees everything however the job is killed.
func (f *folder) hide() {
	for path := range f.known {
		f.unlink(path)
	}
	// The lock stays held, which tells the ranks' forwarders that all is well.
	f.lock.Unlink()
	if f.hidden = os.Remove(f.dir) == nil; !f.hidden {
		f.relock()
	}
}

// leave gives the folder up. It reports false if a rank came at the last moment,
// and this collector must go on.
func (f *folder) leave() bool {
	if !f.hidden {
		f.hide()
	}
	if f.hidden || len(probe.List(f.dir)) > 0 {
		return f.hidden
	}
	f.lock.Release() // the folder holds something that is not ours
	return true
}

// relock takes the folder again, unless another collector has.
func (f *folder) relock() {
	lock, err := probe.Lock(f.dir)
	if f.hidden = err != nil; !f.hidden {
		f.lock, f.earlier = lock, append(f.earlier, f.lock)
	}
}

// userPrefix is how the names of all this user's folders begin, or "" for a
// folder that is named otherwise.
func userPrefix(dir string) string {
	name := filepath.Base(dir)
	if !strings.HasPrefix(name, "rankwatch-") {
		return ""
	}
	return name[:strings.LastIndexByte(name, '-')+1]
}

// sweep removes the folders that this user's other jobs left on the node, if
// they were killed in their first moments.
func sweep(own string) {
	prefix := userPrefix(own)
	entries, _ := os.ReadDir(filepath.Dir(own))
	for _, entry := range entries {
		dir := filepath.Join(filepath.Dir(own), entry.Name())
		if prefix == "" || !strings.HasPrefix(entry.Name(), prefix) || dir == own {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < abandonedAfter {
			continue
		}
		paths := probe.List(dir)
		if live, _ := CountPages(dir); live > 0 {
			continue
		}
		if lock, err := probe.Lock(dir); err == nil {
			for _, path := range paths {
				_ = os.Remove(path) // the next sweep tries again
			}
			lock.Release()
		}
	}
}

// CountPages counts the pages in a folder whose processes live on, and the rest.
func CountPages(dir string) (live, finished int) {
	paths := probe.List(dir)
	for _, path := range paths {
		page, err := probe.Open(path)
		if errors.Is(err, probe.ErrNotReady) || err == nil && !page.Finished() {
			live++
		}
		if err == nil {
			_ = page.Close() // nothing was written
		}
	}
	return live, len(paths) - live
}
