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
	reads         int64 // calls
}

func usageOf(s proc.Sample) usage {
	return usage{s.CPU + s.ChildrenCPU, int64(s.IO.Read), int64(s.IO.Written), int64(s.IO.Storage), int64(s.IO.Reads)}
}

func (u usage) plus(v usage) usage {
	return usage{u.cpu + v.cpu, u.read + v.read, u.written + v.written, u.storage + v.storage, u.reads + v.reads}
}

// minus stops at zero, as the kernel may begin to withhold a count.
func (u usage) minus(v usage) usage {
	return usage{max(u.cpu-v.cpu, 0), max(u.read-v.read, 0), max(u.written-v.written, 0), max(u.storage-v.storage, 0), max(u.reads-v.reads, 0)}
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
