package symbols

import (
	"fmt"
	"maps"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// maxSites bounds the answers kept, over all ranks. A full cache is emptied.
	maxSites = 16384
	// patience is how long Lookup waits for a new answer.
	patience = 100 * time.Millisecond
)

// Sites names call sites for a sampling loop, which must never wait for a file
// system or for a rank that is stuck in the kernel.
type Sites struct {
	table *Table

	mu    sync.Mutex
	known map[place]wire.Site
	busy  map[int]bool // processes with a lookup under way
	// slowUntil is set when a lookup outlasts its patience, so that a node full
	// of ranks does not wait once for each.
	slowUntil time.Time
}

type place struct {
	pid     int
	address uint64
}

// NewSites returns an empty cache that reads modules through table.
func NewSites(table *Table) *Sites {
	return &Sites{table: table, known: map[place]wire.Site{}, busy: map[int]bool{}}
}

// Lookup names the call that returns to an address in a process. If that takes
// long it returns the zero Site, and a later call has the answer.
func (s *Sites) Lookup(pid int, returnAddress uint64) wire.Site {
	at := place{pid, returnAddress}
	s.mu.Lock()
	site, known := s.known[at]
	start := !known && returnAddress != 0 && !s.busy[pid]
	if start {
		s.busy[pid] = true
	}
	slow := time.Now().Before(s.slowUntil)
	s.mu.Unlock()
	if !start {
		return site
	}

	answer := make(chan wire.Site, 1)
	go func() { answer <- s.resolve(at) }()
	if slow {
		return site
	}
	select {
	case site = <-answer:
	case <-time.After(patience):
		s.mu.Lock()
		s.slowUntil = time.Now().Add(5 * patience)
		s.mu.Unlock()
	}
	return site
}

func (s *Sites) resolve(at place) wire.Site {
	var site wire.Site
	if process, err := s.table.Process(at.pid); err == nil {
		site = process.CallSite(at.address)
	}
	s.table.Trim()

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.known) >= maxSites {
		clear(s.known)
	}
	s.known[at] = site
	delete(s.busy, at.pid)
	return site
}

// Forget drops what is known of a process that has gone or run another program.
func (s *Sites) Forget(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.known, func(at place, _ wire.Site) bool { return at.pid == pid })
}

// CallSite names the call that returns to an address. One that mpi4py or another of Python's
// libraries makes has no name, as only the Python line says anything.
func (p *Process) CallSite(returnAddress uint64) wire.Site {
	if module, _ := p.Find(returnAddress - 1); module != nil && IsBinding(module.Path) {
		return wire.Site{}
	}
	return p.site(returnAddress-1, returnAddress)
}

// IsBinding reports whether a module makes calls on behalf of Python code.
func IsBinding(module string) bool {
	name := strings.TrimPrefix(path.Base(module), "lib")
	return backtrace.IsLibrary(module) || strings.HasPrefix(name, "MPI.") || strings.HasPrefix(name, "python3")
}

// site names code that has no symbol by the offset of the second address.
func (p *Process) site(address, shown uint64) wire.Site {
	module, bias := p.Find(address)
	if module == nil {
		return wire.Site{}
	}
	site := module.Site(address - bias)
	if site.Function == "" {
		site.Function = fmt.Sprintf("%s+%#x", module.Name(), shown-bias)
	}
	return site
}
