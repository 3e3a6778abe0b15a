package views

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// pollerLag is how long a poller may take to report a suspension.
const pollerLag = 20 * time.Second

// Input is what a diagnosis of a launch starts from.
func Input(l jobs.Launch, nodes []diagnose.Node, heardSince time.Time) diagnose.Launch {
	launch := diagnose.Launch{
		Size: l.Size, StartedAt: l.StartedAt, Suspended: l.JobState == wire.Suspended, HeardSince: heardSince, Nodes: nodes,
	}
	if l.ResumedAt != nil {
		launch = Resumed(launch, *l.ResumedAt)
	}
	if all.Info(l.Scheduler).SuspendsFirstNodeOnly {
		launch.FirstNodePause = math.MaxInt64
		if l.Confirmed {
			launch.FirstNodePause = pollerLag
		}
	}
	return launch
}

// BeatInterval is the shortest time between the heartbeats of a launch's nodes.
func BeatInterval(launch diagnose.Launch) (shortest time.Duration) {
	for i := range launch.Nodes {
		if interval := launch.Nodes[i].Frame.Interval; i == 0 || interval < shortest {
			shortest = interval
		}
	}
	return shortest
}

// Resumed returns a launch whose waits and silences count from a time.
func Resumed(launch diagnose.Launch, at time.Time) diagnose.Launch {
	launch.ResumedAt = at
	if at.After(launch.HeardSince) {
		launch.HeardSince = at
	}
	return launch
}

// WantsStacks reports whether counters cannot tell which rank is the odd one.
func WantsStacks(v api.Verdict) bool {
	return v.Kind == api.StuckInCollective || v.Kind == api.StuckInInit || v.Kind == api.StuckInFinalize
}

// Differences returns what stacks have shown about a launch's open incident.
func (src *Source) Differences(ctx context.Context, launchID int64) []stacktree.Difference {
	differences, err := stacks.Differences(ctx, src.db, launchID)
	if err != nil {
		src.log.Warn("cannot consult a launch's stacks", "launch", launchID, "error", err)
	}
	return differences
}

// Limits returns a launch's limits. A job that has got over a long wait may wait half
// as long again, though never longer than HungAfter.
func (t Thresholds) Limits(l jobs.Launch) diagnose.Limits {
	stall, hung := cmp.Or(l.StallAfter, t.StallAfter, defaultStallAfter), cmp.Or(l.HungAfter, t.HungAfter, defaultHungAfter)
	return diagnose.Limits{StallAfter: max(stall, min(l.RecoveredWait*3/2, hung)), HungAfter: hung}
}
