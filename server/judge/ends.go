package judge

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/explain"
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
	// afterDeath takes its place once a rank has died. It is also how long a scheduler has to
	// show that what looks like a crash was the end of the job.
	afterDeath = 12 * time.Second
	// finalStateWithin is how long a scheduler may take to say how a job ended.
	finalStateWithin = 30 * time.Second
)

func gone(s api.RankState) bool { return s == api.Exited || s == api.Failed || s == api.Ended }

// replaced reports whether the job has started another launch on one of this
// one's nodes since it fell silent. The silence is then not the network's.
func replaced(s jobs.Launch, launch diagnose.Launch) bool {
	return s.NextLaunchAt != nil && s.NextLaunchAt.After(views.LastHeard(launch))
}

// isOver reports whether a node has no more to say. A scheduler may kill its collector as
// soon as the launcher has ended.
func (t *tracker) isOver(node *diagnose.Node, launch diagnose.Launch, now time.Time) bool {
	if node.Launcher() == nil {
		return node.Frame.Final
	}
	return t.incident == nil && min(now.Sub(node.SampledAt), now.Sub(launch.HeardSince)) >= launcherWithin+2*node.Frame.Interval
}

func (t *tracker) endOf(s jobs.Launch, seen views.View) jobs.LaunchState {
	launch, now := seen.Launch, seen.At
	final := len(launch.Nodes) > 0 && !slices.ContainsFunc(launch.Nodes, func(n diagnose.Node) bool { return !t.isOver(&n, launch, now) })
	allGone := final && len(seen.States) > 0 && !slices.ContainsFunc(seen.Verdict.Groups, func(g api.Group) bool { return !gone(g.State) })
	// Whether it crashed, or how it ended, may depend on the scheduler's word.
	undecided := t.incident == nil && (!allGone || seen.Verdict.Health == api.Unknown)
	switch {
	case allGone && !undecided:
		return jobs.Ended
	case s.JobEndedAt != nil:
		return t.endWithJob(s, launch, undecided, now.Sub(*s.JobEndedAt), s.PollerBehind(now))
	}
	patience := max(silentFor, 10*views.BeatInterval(launch))
	quiet := min(now.Sub(views.LastHeard(launch)), now.Sub(launch.HeardSince)) - s.PollerBehind(now)
	switch {
	case launch.Suspended:
		return jobs.Live
	case allGone && quiet >= afterDeath:
		return jobs.Ended
	case allGone, t.incident == nil && seen.Verdict.Dying:
		patience = max(afterDeath, 5*views.BeatInterval(launch))
	case final:
		patience = lateRanksWithin
	case quiet < patience, t.dying(launch), replaced(s, launch):
	case s.Scheduled:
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
func (t *tracker) endWithJob(s jobs.Launch, launch diagnose.Launch, undecided bool, over, pollerBehind time.Duration) jobs.LaunchState {
	switch {
	case over < lastFramesWithin:
		return jobs.Live
	case s.JobState != wire.Ended:
		return jobs.Ended
	case s.Scheduled && over-pollerBehind < finalStateWithin && (undecided || t.mayHaveRecovered(launch)):
		return jobs.Live
	}
	return jobs.PresumedEnded // a job that was only missing from a listing can come back
}

// close gives a launch its last verdict. One that was held up to the end keeps the
// verdict that says why, unless its job is known to have gone on.
func (t *tracker) close(u *update, s jobs.Launch, seen views.View) {
	launch := seen.Launch
	launch.End = &diagnose.End{Presumed: u.State == jobs.PresumedEnded, State: s.JobState, Reason: s.EndReason, Reached: t.reached}
	launch.End.Unjudged = t.watchedSince.Sub(launch.StartedAt) >= overdueAfter && views.LastHeard(launch).Sub(t.watchedSince) < 2*raiseAfter
	v, _ := explain.Verdict(launch, seen.At, t.limits)
	if t.incident != nil {
		u.event, u.resolution, u.recovered = events.IncidentResolved, recovered, t.incident.naturalWait()
		allHeardOf := !slices.ContainsFunc(seen.States, func(s api.RankState) bool { return !gone(s) && s != api.Missing })
		if !allHeardOf || casualties(launch) > 0 || t.incident.verdict.Kind == api.StuckInLauncher {
			u.resolution, u.lastHeld, u.recovered = endedHeld, t.incident, jobs.Waits{}
		}
	}
	switch {
	case u.lastHeld == nil || t.incident.ledTo(v):
	case t.mayHaveRecovered(launch) && (s.JobState == wire.Completed || replaced(s, launch)):
		v = api.Verdict{
			Health: api.Unknown, Kind: api.NoTrouble, Waiting: map[string]rankset.Set{}, Source: v.Source, Groups: v.Groups, Findings: v.Findings,
			Progress: v.Progress, Summary: "The launch is over. It was held up when last heard, and its job went on; how it ended was not seen.",
		}
	default:
		v, u.JudgedAt = t.incident.verdict, t.incident.judgedAt
	}
	u.Thumbnail, u.crashed = diagnose.Thumbnail(v.Groups, v.Culprits, thumbnailCells), v.Health == api.Crashed
	t.publish(u, v.WithEfficiency(t.summary.meter.Sum(true)))
	t.incident = nil
}

// ledTo reports whether a rank that was awaited went on to crash, which says more than the wait.
// A rank that is killed, or gives up on a hang, says less.
func (i *incident) ledTo(v api.Verdict) bool {
	return v.Health == api.Crashed && !i.verdict.Proved && !v.Culprits.Intersect(i.verdict.Culprits).Empty() &&
		v.Crash.Signal != "SIGKILL" && v.Crash.Signal != "SIGTERM" && v.Crash.Cause != api.ByUnknown && !v.Crash.InLastCall
}
