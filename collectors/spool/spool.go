// Package spool holds what a collector has gathered until the server has it.
//
// Batches wait in order: in memory at first, and on disk if they wait for long,
// where the next collector finds them if this one is killed. Both are bounded.
// A full spool loses nothing that it holds. It asks for no more output, which
// leaves that to the ranks' rings, and of new frames it keeps only the latest.
package spool

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// A parcel takes no more once it holds this much.
const (
	parcelBytes  = 1 << 20
	parcelFrames = 128
)

// Config says whose batches a spool holds, where, and how many.
type Config struct {
	Node        string
	Incarnation uint64
	// Dir begins the name of a folder that is made when it is needed. If empty, all stays in memory.
	Dir         string
	MemoryBytes int
	DiskBytes   int
	// SpillAfter is how long a batch waits in memory before it goes to disk.
	SpillAfter time.Duration
}

// Spool is a queue of batches. It is safe for concurrent use.
type Spool struct {
	config Config
	added  chan struct{}

	// files is held while the folder is written to, which mu never is: a slow
	// disk must not hold sampling up.
	files    sync.Mutex
	folders  []*os.File
	detached bool

	mu           sync.Mutex
	parcels      []*parcel
	memory, disk int
	newest       map[string]wire.Frame // by launch, until it is sent ahead or delivered
	status       Status
}

// parcel is one batch. It is open, then encoded, then perhaps in a file.
type parcel struct {
	batch   *wire.Batch
	encoded []byte
	path    string
	size    int
	made    time.Time
	onSafe  []func()
}

// Status is how delivery is going.
type Status struct {
	Waiting int  // batches not yet delivered
	Full    bool // add no output for now
	Reached bool // the server has answered at some time
	Failing bool // the last attempt failed
	// Discarded counts batches that could never be delivered.
	Discarded int
	// Interval is the server's latest wish; see wire.Ack.
	Interval time.Duration
	Notices  []wire.Notice // of its latest answer
}

// Now reads the collector's clock. It counts from the node's boot, so a batch
// that an earlier collector left is dated rightly.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every Linux has this clock
	return time.Duration(now.Nano())
}

// Open returns a spool that starts with what an earlier one left on disk.
func Open(config Config) *Spool {
	s := &Spool{config: config, added: make(chan struct{}, 1), newest: map[string]wire.Frame{}}
	s.recover()
	return s
}

// Status says how delivery is going.
func (s *Spool) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Waiting, status.Full = len(s.parcels), s.full()
	return status
}

func (s *Spool) full() bool { return s.memory >= s.config.MemoryBytes }

// Add queues the rosters, frames and output of part. Unless it is nil, onSafe is
// called, on another goroutine, once they would outlive this process.
func (s *Spool) Add(part wire.Batch, onSafe func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.openParcel()
	if s.full() {
		p.batch.Frames = slices.DeleteFunc(p.batch.Frames, func(old wire.Frame) bool {
			return slices.ContainsFunc(part.Frames, func(f wire.Frame) bool { return f.Launch == old.Launch })
		})
	}
	p.batch.Rosters = slices.DeleteFunc(p.batch.Rosters, func(old wire.Roster) bool {
		return slices.ContainsFunc(part.Rosters, func(r wire.Roster) bool { return r.Launch == old.Launch })
	})
	p.batch.Rosters = append(p.batch.Rosters, part.Rosters...)
	p.batch.Frames = append(p.batch.Frames, part.Frames...)
	p.batch.Output = append(p.batch.Output, part.Output...)
	for _, frame := range part.Frames {
		s.newest[frame.Launch] = frame
	}
	for _, chunk := range part.Output {
		const overhead = 80 // of a Chunk, so that tiny ones fill a parcel too
		p.size += len(chunk.Data) + overhead
		s.memory += len(chunk.Data) + overhead
	}
	if onSafe != nil {
		p.onSafe = append(p.onSafe, onSafe)
	}
	select {
	case s.added <- struct{}{}:
	default:
	}
}

func (s *Spool) openParcel() *parcel {
	if len(s.parcels) > 0 {
		last := s.parcels[len(s.parcels)-1]
		if last.batch != nil && last.size < parcelBytes && len(last.batch.Frames) < parcelFrames {
			return last
		}
		s.seal(last)
	}
	p := &parcel{batch: &wire.Batch{Node: s.config.Node, Incarnation: s.config.Incarnation}, made: time.Now()}
	s.parcels = append(s.parcels, p)
	return p
}

// seal encodes an open parcel. One that cannot be encoded is left with no bytes,
// and is discarded in its turn.
func (s *Spool) seal(p *parcel) {
	if p.batch == nil {
		return
	}
	encoded, err := wire.EncodeBatch(p.batch)
	if errors.Is(err, wire.ErrTooLarge) {
		dropDetail(p.batch.Frames)
		encoded, _ = wire.EncodeBatch(p.batch)
	}
	s.memory += len(encoded) - p.size
	p.batch, p.encoded, p.size = nil, encoded, len(encoded)
}

func dropDetail(frames []wire.Frame) {
	for _, frame := range frames {
		for i := range frame.Ranks {
			frame.Ranks[i].Detail = nil
		}
	}
}

func (p *parcel) markSafe() {
	for _, onSafe := range p.onSafe {
		onSafe()
	}
	p.onSafe = nil
}
