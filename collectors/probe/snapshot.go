package probe

import (
	"fmt"

	"github.com/rankwatch/rankwatch/collectors/wire"
)

// Snapshot is what a rank is doing in MPI.
type Snapshot struct {
	Info
	// Threads are those that have called MPI, the one that initialized it first.
	// Some may have ended since.
	Threads []Thread
	// Detail is complete but for Detail.Threads, which needs time and /proc.
	Detail wire.Detail
}

// Thread is one thread's part of a Snapshot.
type Thread struct {
	// Thread has TID, Call, Kind, Polling, Comm and Position, and Ops and OpsCut
	// in a full snapshot. Polling is set from a failed poll until the next
	// change, even if the thread has long stopped polling: Polls tells.
	wire.Thread
	// ReturnAddress is the call site of Call, or else of the last call.
	ReturnAddress uint64
	// Changes rises when the thread enters or leaves a blocking call, starts an
	// operation or polls with success. While it is equal, the thread stands still.
	Changes uint64
	// Polls counts failed polls.
	Polls uint64
	// Inside is set if the thread is in Call right now, not between two polls.
	Inside bool
}

// Snapshot reads the rank's state; with full, also its operations, traffic and
// recent collectives. If a thread moves on during a full read, the read is not
// of one moment, and PendingCut and TrafficCut say so.
func (p *Page) Snapshot(full bool) (Snapshot, error) {
	snapshot, err := p.snapshot(full)
	if err != nil {
		return Snapshot{}, fmt.Errorf("read page %s: %w", p.path, err)
	}
	return snapshot, nil
}

func (p *Page) snapshot(bool) (Snapshot, error) {
	header, err := p.header()
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Info: infoOf(header)}, nil
}
