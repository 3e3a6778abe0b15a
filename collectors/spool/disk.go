package spool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	fileSuffix = ".batch"
	blockBytes = 4096
)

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

// private reports whether the folder is this user's alone. It is usually in
// /tmp, where anyone could have made it.
func private(dir string) bool {
	var stat unix.Stat_t
	return unix.Lstat(dir, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR &&
		int(stat.Uid) == os.Geteuid() && stat.Mode&0o077 == 0
}

func blocks(size int) int { return (size + blockBytes - 1) / blockBytes * blockBytes }

func (s *Spool) recover() {
	if !private(s.config.Dir) {
		return
	}
	entries, _ := os.ReadDir(s.config.Dir) // in order of name, which is that of age
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), fileSuffix) {
			s.parcels = append(s.parcels, &parcel{path: filepath.Join(s.config.Dir, entry.Name()), size: int(info.Size())})
			s.disk += blocks(int(info.Size()))
		}
	}
}

// spillUntil moves waiting batches to disk until ctx ends.
func (s *Spool) spillUntil(ctx context.Context) {
	ticker := time.NewTicker(s.config.SpillAfter / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.spill(s.config.SpillAfter)
		case <-ctx.Done():
			return
		}
	}
}

// Save moves all that waits in memory to disk, as far as it fits, for the next collector.
func (s *Spool) Save() { s.spill(0) }

func (s *Spool) spill(age time.Duration) {
	s.files.Lock()
	defer s.files.Unlock()
	for !s.detached && s.config.Dir != "" {
		p, encoded := s.nextToSpill(age)
		if p == nil {
			return
		}
		path, err := s.write(encoded)
		if err != nil {
			return // a full disk may have room next time
		}
		s.mu.Lock()
		waiting := slices.Contains(s.parcels, p)
		if waiting {
			s.memory, s.disk = s.memory-p.size, s.disk+blocks(p.size)
			p.encoded, p.path = nil, path
			p.markSafe()
		}
		s.mu.Unlock()
		if !waiting {
			_ = os.Remove(path) // at worst it is sent twice
		}
	}
}

// nextToSpill returns the oldest parcel in memory, if it is due and fits.
func (s *Spool) nextToSpill(age time.Duration) (*parcel, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.parcels, func(p *parcel) bool { return p.path == "" })
	if i < 0 {
		return nil, nil
	}
	p := s.parcels[i]
	due := time.Since(p.made) >= age || s.memory > s.config.MemoryBytes/2
	if !due || s.disk+blocks(p.size+1) > s.config.DiskBytes {
		return nil, nil
	}
	s.seal(p)
	return p, p.encoded
}

// write makes a file appear whole or not at all.
func (s *Spool) write(encoded []byte) (string, error) {
	if err := os.Mkdir(s.config.Dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if !private(s.config.Dir) {
		return "", fmt.Errorf("%s is not this user's alone", s.config.Dir)
	}
	partial := filepath.Join(s.config.Dir, "partial")
	if err := os.WriteFile(partial, encoded, 0o600); err != nil {
		return "", errors.Join(err, os.Remove(partial))
	}
	path := filepath.Join(s.config.Dir, fmt.Sprintf("%020d%s", Now(), fileSuffix))
	return path, os.Rename(partial, path)
}

// Detach brings what is on disk back into memory and removes the folder, so
// that nothing is left behind whenever this process ends. Delivery goes on.
func (s *Spool) Detach() {
	s.files.Lock()
	defer s.files.Unlock()
	s.detached = true
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.parcels {
		if p.path != "" {
			p.encoded, _ = os.ReadFile(p.path) // if lost, it is discarded in its turn
			s.memory, s.disk = s.memory+p.size, s.disk-blocks(p.size)
			p.path = ""
		}
	}
	Remove(s.config.Dir)
}

// Remove deletes a spool's folder, if there is one and it is this user's.
func Remove(dir string) {
	if private(dir) {
		_ = os.RemoveAll(dir) // nobody is left to tell
	}
}
