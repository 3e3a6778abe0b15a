package probe

import (
	"syscall"
	"time"
	"unsafe"

	"github.com/rankwatch/rankwatch/collectors/probe/internal/layout"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// LastWordsSize is how much of each stream can be read again after it is committed.
const LastWordsSize = layout.KeptOutput

const (
	// An end is put down to a signal from the launcher or the scheduler that came up to
	// graceOfEnd before it. Slurm waits for KillWait, which sites set to minutes.
	graceOfEnd = 5 * time.Minute
	// signalsSpread is how long a scheduler takes to signal all of a node's processes.
	signalsSpread = 500 * time.Millisecond
)

// Fate is how a rank has ended, or begun to, unless it finished its work.
type Fate struct {
	// At is the first sign of it, on CLOCK_MONOTONIC. It is 0 if there has been none.
	At      time.Duration
	Cause   wire.Cause
	EndedBy wire.EndedBy

	Signal       uint8 // that it is about to die of
	AbortCode    int32
	AbortAddress uint64 // that MPI_Abort would return to
	MemoryLimit  uint64
	LinksMPI     bool
	Outlived     bool // as in wire.Death

	// IsCopy says that the page is one that a forwarder made of a dead rank's, in case the
	// collector were killed. It is for another only once the page is finished.
	IsCopy bool
}

func fateOf(raw *layout.Fate, exit uint32) Fate {
	fate := Fate{IsCopy: raw.IsCopy != 0}
	if raw.Cause == 0 {
		return fate
	}
	fate.At, fate.LinksMPI, fate.Outlived = time.Duration(raw.At), raw.LinksMPI != 0, raw.Outlived != 0
	switch raw.Cause {
	case layout.CauseAbort:
		fate.Cause, fate.AbortCode, fate.AbortAddress = wire.Aborted, raw.AbortCode, raw.AbortSite
	case layout.CauseError:
		fate.Cause = wire.MPIError
	case layout.CauseSignal:
		fate.Signal = uint8(raw.AbortCode)
	case layout.CauseMemory:
		fate.Cause, fate.MemoryLimit = wire.OutOfMemory, raw.MemoryLimit
	}
	follows := func(signal uint64, early time.Duration) bool {
		since := fate.At - time.Duration(signal)
		return signal != 0 && since >= -early && since < graceOfEnd
	}
	switch {
	case follows(raw.SignalledAt, leadOnSignal(raw.Cause, exit)) || raw.Orphaned != 0:
		fate.EndedBy = wire.WithJob
	case follows(raw.DoomedAt, 0):
		fate.EndedBy = wire.ByLauncher
	}
	return fate
}

// leadOnSignal is how long before its forwarder was signalled a rank can have ended of the same
// cause. srun signals a step because a rank has died, too.
func leadOnSignal(cause, exit uint32) time.Duration {
	signal := syscall.Signal(exit ^ layout.ExitSignal)
	switch {
	case signal == syscall.SIGKILL: // a scheduler waits before it sends that
		return -signalsSpread
	case cause == layout.CauseSignal, exit&layout.ExitSignal != 0 && signal != syscall.SIGTERM && signal != syscall.SIGINT && signal != syscall.SIGHUP:
		return 0
	}
	return signalsSpread
}

// DiedAt is Fate.At alone, which is cheap to ask for often.
func (p *Page) DiedAt() time.Duration {
	var raw [1]layout.Fate
	if read(p.file, layout.FateOffset, raw[:]) != nil {
		return 0
	}
	return fateOf(&raw[0], 0).At
}

// AwaitsReport reports whether the rank has died, and its forwarder still waits for Report.
func (p *Page) AwaitsReport() bool {
	h, err := p.header()
	return err == nil && h.Fate.Reported == 0 && h.Released == 0 && (h.Fate.At != 0 || h.Exit == 0 && !alive(h.Holder)) && alive(h.Forwarder)
}

// MarkNoticed sets Info.Noticed, for the next collector.
func (p *Page) MarkNoticed() error {
	return p.write(layout.FateOffset+int64(unsafe.Offsetof(layout.Fate{}.Noticed)), 1)
}

// Report lets a rank that waits for its fate to be reported go on, and its forwarder.
func (p *Page) Report() error {
	return p.write(layout.FateOffset+int64(unsafe.Offsetof(layout.Fate{}.Reported)), 1)
}

// Code returns the executable lines of the rank's /proc/PID/maps, as they were after
// MPI_Init, or at its abort or exit. It is empty if they were not kept.
func (p *Page) Code() []byte {
	header, err := p.header()
	if err != nil {
		return nil
	}
	text := make([]byte, min(header.Fate.CodeSize, layout.MaxText))
	if read(p.file, layout.CodeOffset, text) != nil {
		return nil
	}
	return text
}
