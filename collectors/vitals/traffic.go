package vitals

import "github.com/rankwatch/rankwatch/collectors/proc"

const (
	// A loop that opens /proc each time is caught with it open only now and then.
	waryLooks = 60
	maxOpened = 4096
	// bulkBytes a call are more than a part of /proc holds.
	bulkBytes = 16 << 10
)

// traffic sorts the bytes that a process moves into output, files and the rest.
// The kernel counts them all together, an MPI's sockets and pipes included.
type traffic struct {
	output int64 // Hints.Output at the last sample
	// unclaimed is what was written and has not turned up as output. It is
	// negative if more turned up, as it does in the middle of a large write.
	unclaimed int64
	files     proc.Files
	looked    bool
	opened    map[string]bool // the files that it has been seen to have open
	// wary counts down the looks since it had something endless open.
	wary int
}

// sort reports whether the process printed, and whether it read or wrote a file.
// It calls look, which is costly, only when the counts leave that open.
func (t *traffic) sort(used usage, hints Hints, look func() proc.Files) (printed, filed bool) {
	output := hints.Output - t.output
	t.output = hints.Output
	printed = output > 0
	written := t.settle(used.written, output)
	other := written + used.read
	if hints.Advancing {
		return printed, used.storage > 0
	}
	if other == 0 && (hints.Captured || used.written == 0) {
		// A mapped file needs no calls. Output into a file counts as storage too.
		return printed, used.storage > 0 && used.written == 0
	}

	files := look()
	moved := t.looked && files.Position != t.files.Position
	redirected := files.Redirected != t.files.Redirected
	unseen := t.isUnseenWork(files, written, used) && hints.OutsideMPI
	t.files, t.looked = files, true
	switch {
	case redirected:
		return true, moved
	case !hints.Captured:
		// Writes that went to no file are the only trace that output leaves.
		filed = moved || used.storage > 0 && other > 0
		return printed || used.written > 0 && !filed, filed
	default:
		return printed, moved || used.storage > 0 || unseen
	}
}

// isUnseenWork guesses whether bytes that moved no position, and reached no disk, were
// a file's: one that is in the cache and opened each time, or is read by offset.
func (t *traffic) isUnseenWork(files proc.Files, written int64, used usage) bool {
	if t.wary = max(t.wary-1, 0); files.Endless {
		t.wary = waryLooks
	}
	if t.opened == nil || len(t.opened) > maxOpened {
		t.opened = map[string]bool{}
	}
	known := len(t.opened)
	for _, name := range files.Names {
		t.opened[name] = true
	}
	inBulk := len(files.Names) > 0 && used.read > bulkBytes*used.reads
	return t.looked && len(t.opened) > known || t.wary == 0 && (written > 0 || inBulk)
}

// settle returns the bytes written that were not output. While a rank prints,
// some are always on their way to the forwarder, so a surplus counts only once
// it has lasted for two samples.
func (t *traffic) settle(written, output int64) int64 {
	before := t.unclaimed
	t.unclaimed += written - output
	settled := max(min(before, t.unclaimed), 0)
	t.unclaimed -= settled
	if output == 0 && before < 0 {
		t.unclaimed = max(t.unclaimed, 0)
	}
	return settled
}
