package judge

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/server/views"
)

// How long a change must last before it is believed. A proof is believed at once.
const (
	raiseAfter = 900 * time.Millisecond
	// clearAfter outlasts the moment in which a launcher lets stopped ranks run
	// before it kills them.
	clearAfter = 3 * time.Second
	// Each revision of an incident doubles the time that the next must last, up to this.
	longestRevision = time.Minute
	// dyingFor is how long after a rank's death a launch is taken to be being killed.
	dyingFor = 45 * time.Second
)

const (
	// refreshAfter is how old the durations in a stored verdict may get.
	refreshAfter   = 10 * time.Second
	thumbnailCells = 256
)

// How an incident is resolved.
const (
	recovered = "recovered"
	endedHeld = "ended"
)

// tracker follows one launch, and turns its diagnoses into updates.
type tracker struct {
	turn
	published   api.Verdict
	publishedAt time.Time
	thumbnail   []byte
	incident    *incident // the open one
	// armed is set while the incident's hung_at lets a policy act.
	armed bool

	// differsSince is since when diagnoses have disagreed with what is published,
	// and okSince since when they have all been ok.
	differsSince, okSince time.Time
	// It has been observed with no long gap from watchedSince to seenAt.
	watchedSince, seenAt time.Time
	dyingSince           time.Time
	summary              summary
	marks                map[mark]string // that hold
	reached              *api.Progress
	limits               diagnose.Limits
	waits                jobs.Waits // that are going on, with no incident
}

// incident is what a tracker knows of the open incident.
type incident struct {
	verdict   api.Verdict
	judgedAt  time.Time
	revisions int

	differences   []stacktree.Difference
	differencesAt time.Time
}

// update is what must be written for one launch.
type update struct {
	launchID, jobID int64
	// Its Verdict is nil if the launch's stays as it is.
	jobs.Judgement
	// changed is set if its health, kind or culprits are new.
	changed bool
	// evidence is set if the verdict opens or updates the incident.
	evidence bool
	// disarm stops a policy from acting on the incident.
	disarm bool
	event  events.Type
	// crashed is set for the last verdict of a launch that crashed.
	crashed bool
	// resolution, if not empty, closes the incident.
	resolution string
	// lastHeld is the evidence that an incident which ends with its launch keeps.
	lastHeld *incident
	// recovered is a hold-up that the job has just got over by itself.
	recovered jobs.Waits
	marks     map[mark]string
}

func (t *tracker) observe(launch diagnose.Launch, now time.Time, limits diagnose.Limits) views.View {
	if now.Sub(t.seenAt) >= overdueAfter {
		t.watchedSince = now
	}
	t.limits, t.seenAt = limits, now
	v, states := explain.Verdict(launch, now, limits)
	if t.resumes(v) {
		launch = views.Resumed(launch, now)
		v, states = explain.Verdict(launch, now, limits)
	}
	return views.View{Launch: launch, Verdict: v, States: states, At: now}
}

func (t *tracker) resumes(v api.Verdict) bool { return t.published.Paused && !v.Paused }

// decide returns what to write about what was observed, or nil.
func (t *tracker) decide(s jobs.Launch, seen views.View) *update {
	ended := t.endedWaits(s, seen.Verdict)
	seen.Verdict = t.summary.observe(s, seen)
	u := t.decideVerdict(s, seen)
	over := u != nil && u.State != jobs.Live
	if over {
		seen.Verdict = *u.Verdict
	}
	if marks := t.newMarks(s, seen.Launch, seen.Verdict, over); ended != (jobs.Waits{}) || len(marks) > 0 {
		u = cmp.Or(u, &update{launchID: s.ID, jobID: s.JobID})
		u.recovered, u.marks = cmp.Or(ended, u.recovered), marks
	}
	return u
}

func (t *tracker) decideVerdict(s jobs.Launch, seen views.View) *update {
	launch, v, states, now := seen.Launch, seen.Verdict, seen.States, seen.At
	u := &update{launchID: s.ID, jobID: s.JobID, Judgement: jobs.Judgement{At: now, JudgedAt: now, Resumed: t.resumes(v)}}
	t.reached = cmp.Or(v.Progress, t.reached)

	if u.State = t.endOf(s, seen); u.State != jobs.Live {
		t.close(u, s, seen)
		return u
	}
	switch {
	case v.Health != api.OK || t.incident == nil:
	case v.Settling:
		v.Health, v.Summary = api.Unknown, "The job was held up, and has not been watched again for long enough to tell whether it still is."
	case t.incident.unheard(states):
		v.Health, v.Summary = api.Unknown, "The job was held up. Some of its ranks are not heard, and none that was held up is seen to move."
	}
	if !t.hasLasted(v, launch, now) && !u.Resumed {
		if u.disarm = t.armed && v.Health != api.Hung; u.disarm {
			t.armed = false
			return u
		}
		return nil
	}
	u.Thumbnail = diagnose.Thumbnail(v.Groups, v.Culprits, thumbnailCells)
	if !u.Resumed && !t.worthWriting(v, u.Thumbnail, now) && !t.progressIsStale(v.Progress, now.Sub(s.StartedAt), now) {
		if v.Health.Alarming() && t.incident != nil {
			// This is the evidence to keep, should the job be killed before the next write.
			t.incident.verdict, t.incident.judgedAt = views.WithLastOutput(v, t.incident.verdict), now
		}
		return nil
	}
	t.publish(u, v)
	t.updateIncident(u, v)
	return u
}

// unheard reports whether the incident only seems over because ranks are not heard.
func (i *incident) unheard(states []api.RankState) bool {
	if !slices.Contains(states, api.Lost) {
		return false
	}
	for rank, was := range views.StatesOf(i.verdict, len(states)) {
		held := was == api.Stuck || was == api.Waiting || was == api.Silent || was == api.Stopped
		if held && (states[rank] == api.Running || states[rank] == api.Exited) {
			return false
		}
	}
	return true
}

func (t *tracker) hasLasted(v api.Verdict, launch diagnose.Launch, now time.Time) bool {
	differsFor := lasted(&t.differsSince, !views.SameAlert(v, t.published) || v.Health.Alarming() && t.incident == nil, now)
	okFor := lasted(&t.okSince, v.Health == api.OK, now)
	if t.incident == nil {
		return v.Proved || !v.Health.Alarming() || differsFor >= raiseAfter
	}
	// A job that is being killed must keep the evidence of why it was.
	dying := t.dying(launch)
	if dyingTime := lasted(&t.dyingSince, dying, now); dying && dyingTime < dyingFor {
		return false
	}
	switch was := t.incident.verdict; {
	case v.Health == api.OK:
		return okFor >= clearAfter
	case v.Health == api.Crashed:
		return false // close decides between the two
	case v.Health == api.Unknown, views.SameAlert(v, was), v.Proved && !was.Proved:
		return true
	case v.Health == api.Hung && was.Health == api.Stalled:
		return differsFor >= raiseAfter
	}
	return differsFor >= min(raiseAfter<<min(t.incident.revisions, 10), longestRevision)
}

// dying reports whether ranks have died that were alive when the launch was last held up.
func (t *tracker) dying(launch diagnose.Launch) bool {
	known := 0
	if t.incident != nil {
		known = inState(t.incident.verdict, api.Failed, api.Exited, api.Ended)
	}
	return casualties(launch) > known
}

// mayHaveRecovered reports whether nothing speaks against a held launch having finished unheard.
func (t *tracker) mayHaveRecovered(launch diagnose.Launch) bool {
	return t.incident != nil && !t.incident.verdict.Proved && t.incident.verdict.Kind != api.StuckInLauncher && casualties(launch) == 0
}

// lasted keeps since when something has been so without a break, and returns for how long.
func lasted(since *time.Time, so bool, now time.Time) time.Duration {
	if !so {
		*since = time.Time{}
		return 0
	}
	if since.IsZero() {
		*since = now
	}
	return now.Sub(*since)
}

func inState(v api.Verdict, states ...api.RankState) (count int) {
	for _, g := range v.Groups {
		if slices.Contains(states, g.State) {
			count += g.Ranks.Len()
		}
	}
	return count
}

// casualties counts the ranks that have ended other than by finishing their work.
func casualties(launch diagnose.Launch) (count int) {
	for i := range launch.Nodes {
		ranks := launch.Nodes[i].Frame.Ranks
		for j := range ranks {
			r := &ranks[j]
			inMPI := r.Phase > wire.BeforeInit && r.Phase < wire.Finalized
			finished := r.State == wire.ProcExited && r.Exit == 0 || r.State == wire.ProcVanished && r.Phase == wire.Finalized
			if r.State.Gone() && (inMPI || !finished) {
				count++
			}
		}
	}
	return count
}

func (t *tracker) worthWriting(v api.Verdict, thumbnail []byte, now time.Time) bool {
	was := t.published
	sameFinding := func(a, b api.Finding) bool { return a.Kind == b.Kind && a.Ranks.Equal(b.Ranks) }
	switch {
	case !views.SameAlert(v, was) || v.Efficiency != was.Efficiency || !bytes.Equal(thumbnail, t.thumbnail) || !slices.EqualFunc(v.Findings, was.Findings, sameFinding):
		return true
	case v.Health.Alarming():
		return t.incident == nil || t.armed != (v.Health == api.Hung) || now.Sub(t.publishedAt) >= refreshAfter ||
			!maps.EqualFunc(v.Waiting, was.Waiting, rankset.Set.Equal) && now.Sub(t.publishedAt) >= raiseAfter
	}
	return v.Summary != was.Summary
}

// progressIsStale lets the stored count of a launch get older as the launch does, since lists show it for thousands.
func (t *tracker) progressIsStale(p *api.Progress, age time.Duration, now time.Time) bool {
	was := t.published.Progress
	if p == nil || was == nil {
		return p != was
	}
	return (p.Step != was.Step || p.PerSecond != was.PerSecond) && now.Sub(t.publishedAt) >= min(max(age/10, 2*time.Second), 3*refreshAfter)
}

func (t *tracker) publish(u *update, v api.Verdict) {
	u.Verdict, u.changed = &v, !views.SameAlert(v, t.published)
	t.published, t.publishedAt, t.thumbnail, t.differsSince = v, u.At, u.Thumbnail, time.Time{}
}

// disown publishes that the health is not known, and keeps the rest of the verdict.
func (t *tracker) disown(s jobs.Launch, now time.Time) *update {
	u := &update{launchID: s.ID, jobID: s.JobID, Judgement: jobs.Judgement{At: now, JudgedAt: now, Thumbnail: t.thumbnail}}
	v := t.published
	v.Health, v.Summary = api.Unknown, "The server has fallen behind, and has not judged this launch lately."
	t.publish(u, v)
	return u
}

func (t *tracker) updateIncident(u *update, v api.Verdict) {
	switch {
	case v.Health.Alarming():
		if t.incident == nil {
			t.incident, u.event = &incident{}, events.IncidentOpened
		} else if !views.SameAlert(v, t.incident.verdict) {
			t.incident.revisions++
			u.event = events.IncidentChanged
		}
		t.incident.verdict, t.incident.judgedAt, u.evidence = v, u.At, true
	case t.incident == nil:
	case v.Health == api.OK:
		u.recovered = t.incident.naturalWait()
		t.incident, u.event, u.resolution = nil, events.IncidentResolved, recovered
	default:
		u.disarm = t.armed
	}
	t.armed = v.Health == api.Hung
}
