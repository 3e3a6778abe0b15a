package diagnose

import (
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// Launch is the latest that is known of one MPI_COMM_WORLD.
type Launch struct {
	ID        int64
	Size      int // ranks expected; 0 if not known
	StartedAt time.Time
	Suspended bool
	// HeardSince is when silence began to mean something: the latest of our own
	// start, the end of an outage or backlog of ours, and the job's resumption.
	// No wait is counted as longer than the time since ResumedAt.
	HeardSince time.Time
	ResumedAt  time.Time
	Nodes      []Node
	// FirstNodePause is for how long a first node whose ranks are all stopped is
	// taken for a suspended job. Grid Engine suspends no other node.
	FirstNodePause time.Duration
	// Differences are what stacks have shown, if any were taken.
	Differences []stacktree.Difference
	// Others are the job's other live launches. They matter only if NeedsOthers.
	Others []Launch
	// Scheduled is set if a scheduler will say how its job ends.
	Scheduled bool
	// KillsSteps is set if its scheduler can kill it, with no warning, in a job that goes on.
	KillsSteps bool
	// End is nil unless the launch is over, whatever its frames say.
	End *End
}

// End is how a launch's job stood when the launch was over.
type End struct {
	Presumed bool // from silence alone
	State    wire.JobState
	Reason   wire.EndReason
	// Unjudged is set if nobody was judging the launch when it was last heard.
	Unjudged bool
	// Reached is its last known step, which a collector that came after the step does not know.
	Reached *api.Progress
}

// interrupted reports whether the job was ended from outside. The end may be nil.
func (e *End) interrupted() bool {
	return e != nil && (e.State == wire.Cancelled || e.Reason != "" && e.Reason != wire.MemoryLimit)
}

// Node is one node's part of a launch.
type Node struct {
	Name     string
	Source   wire.Source
	Note     string
	Library  string
	Settings map[string]string
	Machine  wire.Machine
	// SampledAt is when Frame was taken, on the server's clock.
	SampledAt time.Time
	Frame     wire.Frame
}

// Limits are the thresholds for one job.
type Limits struct {
	StallAfter time.Duration
	HungAfter  time.Duration
	BusyAfter  time.Duration
	// Own says which the job has set itself, and whether it has given a pattern for its steps.
	Own struct{ StallAfter, HungAfter, BusyAfter, Steps bool }
}
