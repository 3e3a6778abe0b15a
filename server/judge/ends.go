package judge

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/views"
)

const (
	// lastFramesWithin is how long a launch's last frames may trail its job's end.
	lastFramesWithin = 2 * time.Second
	// lateRanksWithin is how long a launch whose known ranks have all ended waits
	// for the others to report.
	lateRanksWithin = 10 * time.Second
	// launcherWithin is how long a node has to say that a launcher is still there, after its ranks.
	launcherWithin = 5 * time.Second
	// silentFor is how long a launch is not heard at all before it counts as killed.
	silentFor = 45 * time.Second
	// heldSilentFor takes its place while an incident is open: a network fault
	// should not announce the end of a hang.
	heldSilentFor = 15 * time.Minute
	// finalStateWithin is how long a scheduler may take to say how a job ended.
	finalStateWithin = 30 * time.Second
)

func gone(s api.RankState) bool { return s == api.Exited || s == api.Failed }

func lastHeard(launch diagnose.Launch) time.Time {
	last := launch.StartedAt
	for i := range launch.Nodes {
		if at := launch.Nodes[i].SampledAt; at.After(last) {
			last = at
		}
	}
	return last
}

// replaced reports whether the job has started another launch on one of this
// one's nodes since it fell silent. The silence is then not the network's.
func replaced(s jobs.Launch, launch diagnose.Launch) bool {
	return s.NextLaunchAt != nil && s.NextLaunchAt.After(lastHeard(launch))
}

// isOver reports whether a node has no more to say. A scheduler may kill its collector as
// soon as the launcher has ended.
func (t *tracker) isOver(node *diagnose.Node, launch diagnose.Launch, now time.Time) bool {
	if node.Launcher() == nil {
		return node.Frame.Final
	}
	return t.incident == nil && min(now.Sub(node.SampledAt), now.Sub(launch.HeardSince)) >= launcherWithin+2*node.Frame.Interval
}

func (t *tracker) endOf(s jobs.Launch, launch diagnose.Launch, states []api.RankState, now time.Time) jobs.LaunchState {
	final := len(launch.Nodes) > 0 && !slices.ContainsFunc(launch.Nodes, func(n diagnose.Node) bool { return !t.isOver(&n, launch, now) })
	switch {
	case final && len(states) > 0 && !slices.ContainsFunc(states, func(s api.RankState) bool { return !gone(s) }):
		return jobs.Ended
	case s.JobEndedAt != nil:
		return t.endWithJob(s, launch, now.Sub(*s.JobEndedAt))
	}
	patience, quiet := max(silentFor, 10*views.BeatInterval(launch)), min(now.Sub(lastHeard(launch)), now.Sub(launch.HeardSince))
	switch {
	case launch.Suspended:
		return jobs.Live
	case final:
		patience = lateRanksWithin
	case quiet < patience, t.dying(launch), replaced(s, launch):
	case s.Confirmed:
		return jobs.Live // the scheduler will say when it is over
	case t.incident != nil:
		patience = max(patience, heldSilentFor)
	}
	if quiet < patience {
		return jobs.Live
	}
	return jobs.PresumedEnded
}

// endWithJob ends a launch whose job has been over for a time.
func (t *tracker) endWithJob(s jobs.Launch, launch diagnose.Launch, over time.Duration) jobs.LaunchState {
	switch {
	case over < lastFramesWithin:
		return jobs.Live
	case s.JobState != wire.Ended:
		return jobs.Ended
	case s.Confirmed && over < finalStateWithin && t.mayHaveRecovered(launch):
		return jobs.Live
	}
	return jobs.PresumedEnded // a job that was only missing from a listing can come back
}
