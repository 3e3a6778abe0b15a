package views

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// pollerLag is how long a brisk poller may take to report a suspension.
const pollerLag = 20 * time.Second

// Input is what a diagnosis of a launch starts from.
func Input(l jobs.Launch, nodes []diagnose.Node, heardSince time.Time) diagnose.Launch {
	launch := diagnose.Launch{
		ID: l.ID, Size: l.Size, StartedAt: l.StartedAt, Suspended: l.JobState == wire.Suspended, HeardSince: heardSince, Nodes: nodes,
		Scheduled: l.Scheduled, KillsSteps: all.Info(l.Scheduler).KillsSteps,
	}
	if l.ResumedAt != nil {
		launch = Resumed(launch, *l.ResumedAt)
	}
	if all.Info(l.Scheduler).SuspendsFirstNodeOnly {
		launch.FirstNodePause = math.MaxInt64
		if l.Scheduled {
			launch.FirstNodePause = pollerLag + l.PollerBehind(LastHeard(launch))
		}
	}
	return launch
}

// LastHeard is when any of a launch's nodes was last sampled, or else its start.
func LastHeard(launch diagnose.Launch) time.Time {
	last := launch.StartedAt
	for i := range launch.Nodes {
		if at := launch.Nodes[i].SampledAt; at.After(last) {
			last = at
		}
	}
	return last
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

// mostOthers bounds the launches that are read for one that spawns.
const mostOthers = 64

// AddOthers gives a launch the job's other live ones, if its waits may lead there. Without
// them it is judged alone.
func (src *Source) AddOthers(ctx context.Context, launch *diagnose.Launch, jobID int64) {
	if !launch.NeedsOthers() {
		return
	}
	var ids []int64
	others, err := postgres.Collect(ctx, src.db, "list a job's other launches", func(row pgx.CollectableRow) (other diagnose.Launch, err error) {
		err = row.Scan(&other.ID, &other.Size, &other.StartedAt)
		ids = append(ids, other.ID)
		return other, err
	}, `SELECT id, size, started_at FROM launches WHERE job_id = $1 AND id <> $2 AND ended_at IS NULL ORDER BY id LIMIT $3`, jobID, launch.ID, mostOthers)
	var nodes map[int64][]diagnose.Node
	if err == nil {
		nodes, err = frames.Latest(ctx, src.db, ids...)
	}
	if err != nil {
		src.log.Warn("cannot follow a launch's waits across a spawn", "launch", launch.ID, "error", err)
		return
	}
	for i := range others {
		others[i].Nodes = nodes[others[i].ID]
	}
	launch.Others = others
}
