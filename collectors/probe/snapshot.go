package probe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Snapshot is what a rank is doing in MPI.
type Snapshot struct {
	Info
	// Threads are those that have called MPI, the one that initialized it first.
	// Some may have ended since.
	Threads []Thread
	// Detail is complete but for Detail.Threads, which needs time and /proc.
	Detail wire.Detail
	// Unfinished is the oldest operation that the rank has issued through PyTorch, or nil.
	Unfinished *wire.Op
}

// Thread is one thread's part of a Snapshot.
type Thread struct {
	// Thread has TID, Call, Kind, Polling, Comm and Position, and Ops and OpsCut
	// in a full snapshot. Polling is set from a failed poll until the next
	// change, even if the thread has long stopped polling: Polls tells.
	wire.Thread
	// ReturnAddress is the call site of Call, or else of the last call.
	ReturnAddress uint64
	// LastCall is the call that was made there.
	LastCall string
	// Changes rises when the thread enters or leaves a blocking call, starts an
	// operation or polls with success. While it is equal, the thread stands still.
	Changes uint64
	// Polls counts failed polls.
	Polls uint64
	// Inside is set if the thread is in Call right now, not between two polls.
	Inside bool
	// Inferred is for whoever finds that it waits, where the page does not say so.
	Inferred bool
	// OnFiles is set if Call does file I/O.
	OnFiles bool
}

// Snapshot reads the rank's state; with full, also its operations, traffic and
// recent collectives. If a thread moves on during a full read, the read is not
// of one moment, and PendingCut and TrafficCut say so.
func (p *Page) Snapshot(full bool) (Snapshot, error) {
	t := spareTables.Get().(*tables)
	defer spareTables.Put(t)
	t.name = p.NameSite
	clear(t.sites)
	still, err := p.readTables(t, full)
	if err != nil {
		return Snapshot{}, fmt.Errorf("read page %s: %w", p.path, err)
	}
	snapshot := Snapshot{Info: infoOf(&t.header), Detail: t.detail(full)}
	for slot := range t.threads {
		snapshot.Threads = append(snapshot.Threads, t.thread(&t.threads[slot], full))
	}
	if snapshot.Torch.Joined {
		snapshot.Unfinished = t.oldestWork(func(*layout.Request) bool { return true })
	}
	if full && !still {
		snapshot.Detail.PendingCut, snapshot.Detail.TrafficCut = true, true
	}
	snapshot.Detail.MultiThreaded = othersMayCall(&t.header, snapshot, full)
	return snapshot, nil
}

// tables is a copy of the parts of a page that are in use.
type tables struct {
	header         header
	threads, after []layout.Thread
	comms          []layout.Comm
	requests       []layout.Request
	failures       []uint32
	traffic        []layout.Traffic
	tags           []layout.Tags
	marks          []layout.Marks // empty, like posts, if the page has none
	posts          []uint64

	name  func(uint64) wire.Site
	sites map[uint64]wire.Site // what name has said
}

// spareTables saves a collector most of its garbage.
var spareTables = sync.Pool{New: func() any { return &tables{sites: map[uint64]wire.Site{}} }}

// readTables reads the threads before and after all else. If none has changed,
// the copy is of one moment.
func (p *Page) readTables(t *tables, full bool) (still bool, err error) {
	header := &t.header
	if err := p.readHeader(header); err != nil {
		return false, err
	}
	if err := readTable(p.file, &t.threads, uintptr(layout.ThreadsOffset), header.ThreadsUsed, layout.MaxThreads); err != nil {
		return false, err
	}
	at := header.Tables()
	if !full {
		if header.Torch.Joined == 0 { // only its requests say what a thread of PyTorch's waits for
			header.RequestsUsed = 0
		}
		t.posts = t.posts[:0]
		return false, cmp.Or(readTable(p.file, &t.comms, at.Comms, header.CommsUsed, at.MaxComms),
			readTable(p.file, &t.requests, at.Requests, header.RequestsUsed, at.MaxRequests))
	}
	// A table may have grown before the threads were read.
	if err := p.readHeader(header); err != nil {
		return false, err
	}
	at = header.Tables()
	err = cmp.Or(
		readTable(p.file, &t.comms, at.Comms, header.CommsUsed, at.MaxComms),
		readTable(p.file, &t.requests, at.Requests, header.RequestsUsed, at.MaxRequests),
		readTable(p.file, &t.traffic, at.Traffic, header.TrafficUsed, at.MaxTraffic),
		readTable(p.file, &t.failures, at.Failures, header.CommsUsed, at.MaxComms),
		readTable(p.file, &t.tags, at.Tags, header.TrafficUsed, at.MaxTraffic),
		readTable(p.file, &t.marks, at.Marks, header.CommsUsed, at.MaxComms),
		readTable(p.file, &t.posts, at.Posts, header.RequestsUsed, at.MaxRequests),
		readTable(p.file, &t.after, uintptr(layout.ThreadsOffset), header.ThreadsUsed, layout.MaxThreads),
	)
	return slices.EqualFunc(t.threads, t.after, func(a, b layout.Thread) bool { return a.Changes == b.Changes }), err
}

func readTable[T any](file io.ReaderAt, records *[]T, offset uintptr, used, capacity uint32) error {
	if used > capacity {
		return ErrCorrupt
	}
	if offset == 0 {
		used = 0
	}
	*records = slices.Grow((*records)[:0], int(used))[:used]
	return read(file, int64(offset), *records)
}

// othersMayCall reports whether a thread that is not waiting could call MPI. Only
// a full snapshot looks at the process's threads to rule that out. Of PyTorch's many, it counts
// those that have called before, and leaves Python's to the caller.
func othersMayCall(header *header, snapshot Snapshot, full bool) bool {
	if header.Multiple == 0 && !snapshot.Torch.Joined || snapshot.Phase != wire.Active || snapshot.State.Gone() {
		return false
	}
	if !full {
		return true
	}
	tids, err := proc.TIDs(snapshot.PID)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(tids, func(tid int) bool {
		for slot, thread := range snapshot.Threads {
			if thread.TID == int32(tid) {
				// That the first thread is outside MPI is plain to see without this flag.
				return thread.Call == "" && (slot > 0 || len(snapshot.Threads) > 1)
			}
		}
		return !snapshot.Torch.Joined && !slices.Contains(header.LibraryThreads[:], int32(tid))
	})
}
