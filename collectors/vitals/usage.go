package vitals

import (
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
)

// usage is what a process has used, in all or between two samples.
type usage struct {
	cpu           time.Duration
	read, written int64 // with any kind of descriptor
	storage       int64
}

func usageOf(s proc.Sample) usage {
	return usage{s.CPU + s.ChildrenCPU, int64(s.IO.Read), int64(s.IO.Written), int64(s.IO.Storage)}
}

func (u usage) plus(v usage) usage {
	return usage{u.cpu + v.cpu, u.read + v.read, u.written + v.written, u.storage + v.storage}
}

// minus stops at zero, as the kernel may begin to withhold a count.
func (u usage) minus(v usage) usage {
	return usage{max(u.cpu-v.cpu, 0), max(u.read-v.read, 0), max(u.written-v.written, 0), max(u.storage-v.storage, 0)}
}

// helpers holds the usage of a process's live descendants, by pid.
type helpers map[int]usage

// look returns what the descendants have used since the last look.
func (h *helpers) look(pid int) usage {
	var used usage
	current := helpers{}
	for _, helper := range proc.Descendants(pid, maxHelpers) {
		if sample, err := proc.ReadSample(helper); err == nil {
			current[helper] = usageOf(sample)
			used = used.plus(current[helper].minus((*h)[helper]))
		}
	}
	*h = current
	return used
}

// traffic sorts the bytes that a process moves into output, files and the rest.
// The kernel counts them all together, an MPI's sockets and pipes included.
type traffic struct {
	output int64 // Hints.Output at the last sample
	// unclaimed is what was written and has not turned up as output. It is
	// negative if more turned up, as it does in the middle of a large write.
	unclaimed int64
	files     proc.Files
	looked    bool
}

// sort reports whether the process printed, and whether it read or wrote a file.
// It calls look, which is costly, only when the counts leave that open.
func (t *traffic) sort(used usage, hints Hints, look func() proc.Files) (printed, filed bool) {
	output := hints.Output - t.output
	t.output = hints.Output
	printed = output > 0
	other := t.settle(used.written, output) + used.read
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
	t.files, t.looked = files, true
	switch {
	case redirected:
		return true, moved
	case !hints.Captured:
		// Writes that went to no file are the only trace that output leaves.
		filed = moved || used.storage > 0
		return used.written > 0 && !filed, filed
	default:
		return printed, moved || used.storage > 0 || hints.OutsideMPI
	}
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
