package views

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/jobs"
)

// The thresholds of a server that is told none.
const (
	DefaultStallAfter = 30 * time.Second
	DefaultHungAfter  = 10 * time.Minute
	DefaultBusyAfter  = 10 * time.Minute
)

// mostBusyWidening is how many times BusyAfter a job can learn to wait.
const mostBusyWidening = 12

// Thresholds say when a job that sets none of its own counts as stalled and as hung.
type Thresholds struct {
	StallAfter time.Duration `yaml:"stall_after"`
	HungAfter  time.Duration `yaml:"hung_after"`
	BusyAfter  time.Duration `yaml:"busy_after"`
	// ByPartition replaces those that its first matching entry sets.
	ByPartition []PartitionThresholds `yaml:"thresholds"`
}

// PartitionThresholds are those of some partitions.
type PartitionThresholds struct {
	Partitions []string      `yaml:"partitions"`
	Clusters   []string      `yaml:"clusters"` // empty for all
	StallAfter time.Duration `yaml:"stall_after"`
	HungAfter  time.Duration `yaml:"hung_after"`
	BusyAfter  time.Duration `yaml:"busy_after"`
}

// Validate refuses thresholds that heartbeats a second apart cannot serve.
func (t Thresholds) Validate() error {
	for name, value := range map[string]time.Duration{"stall_after": t.StallAfter, "hung_after": t.HungAfter, "busy_after": t.BusyAfter} {
		if value != 0 && value < time.Second {
			return errors.New(name + " must be at least 1s")
		}
	}
	return nil
}

// Validate also refuses an entry that is for nothing.
func (p PartitionThresholds) Validate() error {
	if len(p.Partitions) == 0 {
		return errors.New("say which partitions it is for, as in `partitions: [gpu]`")
	}
	return Thresholds{StallAfter: p.StallAfter, HungAfter: p.HungAfter, BusyAfter: p.BusyAfter}.Validate()
}

// Limits returns a launch's limits. A job that has got over a long wait, in this run or
// an earlier one, may wait 1.5 times as long as that.
func (t Thresholds) Limits(l jobs.Launch) (limits diagnose.Limits) {
	var p PartitionThresholds
	if i := slices.IndexFunc(t.ByPartition, func(p PartitionThresholds) bool {
		return slices.Contains(p.Partitions, l.Partition) && (len(p.Clusters) == 0 || slices.Contains(p.Clusters, l.Cluster))
	}); i >= 0 {
		p = t.ByPartition[i]
	}
	stall := cmp.Or(l.StallAfter, p.StallAfter, t.StallAfter, DefaultStallAfter)
	busy := cmp.Or(l.BusyAfter, p.BusyAfter, t.BusyAfter, DefaultBusyAfter)
	limits.HungAfter = cmp.Or(l.HungAfter, p.HungAfter, t.HungAfter, DefaultHungAfter)
	limits.StallAfter = max(stall, min(max(l.Recovered.Blocked, l.Earlier.Blocked)*3/2, limits.HungAfter))
	limits.BusyAfter = max(busy, min(max(l.Recovered.Busy, l.Earlier.Busy)*3/2, mostBusyWidening*busy))
	own := &limits.Own
	own.StallAfter, own.HungAfter, own.BusyAfter, own.Steps = l.StallAfter != 0, l.HungAfter != 0, l.BusyAfter != 0, l.CountsSteps
	return limits
}
