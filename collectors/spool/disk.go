package spool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	fileSuffix = ".batch"
	blockBytes = 4096
)

func blocks(size int) int { return (size + blockBytes - 1) / blockBytes * blockBytes }

// recover takes over the folders of this job's earlier collectors.
func (s *Spool) recover() {
	if s.config.Dir == "" {
		return
	}
	for _, dir := range named(s.config.Dir) {
		folder, err := lock(dir)
		if err != nil {
			continue // as when another collector holds it
		}
		s.folders = append(s.folders, folder)
		entries, _ := folder.ReadDir(-1)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), fileSuffix) {
				s.parcels = append(s.parcels, &parcel{path: filepath.Join(folder.Name(), entry.Name()), size: int(info.Size())})
				s.disk += blocks(int(info.Size()))
			}
		}
	}
	// A file is named after the time at which it was written.
	slices.SortFunc(s.parcels, func(a, b *parcel) int { return strings.Compare(filepath.Base(a.path), filepath.Base(b.path)) })
}

func (s *Spool) spillUntil(ctx context.Context) {
	ticker := time.NewTicker(s.config.SpillAfter / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.spill(s.config.SpillAfter)
			s.tidy()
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
	if len(s.folders) == 0 {
		folder, err := makeFolder(s.config.Dir)
		if err != nil {
			return "", err
		}
		s.folders = append(s.folders, folder)
	}
	dir := s.folders[0].Name()
	partial := filepath.Join(dir, "partial")
	if err := os.WriteFile(partial, encoded, 0o600); err != nil {
		return "", errors.Join(err, os.Remove(partial))
	}
	path := filepath.Join(dir, fmt.Sprintf("%020d%s", Now(), fileSuffix))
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
	s.removeFolders()
}

// tidy removes the folders while they are empty, as this process may be killed at any time.
func (s *Spool) tidy() {
	s.files.Lock()
	defer s.files.Unlock()
	s.mu.Lock()
	empty := !slices.ContainsFunc(s.parcels, func(p *parcel) bool { return p.path != "" })
	s.mu.Unlock()
	if empty {
		s.removeFolders()
	}
}

func (s *Spool) removeFolders() {
	for _, folder := range s.folders {
		remove(folder)
	}
	s.folders = nil
}
