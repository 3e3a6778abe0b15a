package judge

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/explain"
	"github.com/rankwatch/rankwatch/server/stacktree"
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

// docket is the record of one launch, which turns its diagnoses into rulings.
type docket struct {
	published   api.Verdict
	publishedAt time.Time
	thumbnail   []byte
	incident    *incident // the open one
	// armed is set while the incident's hung_at lets a policy act.
	armed bool

	// differsSince is since when diagnoses have disagreed with what is published,
	// and okSince since when they have all been ok.
	differsSince, okSince time.Time
	restsUntil            time.Time // on this server's clock
	dyingSince            time.Time
	pace                  diagnose.StragglerTracker
	pacedAt               time.Time
	straggler             *api.Finding
}

// incident is what a docket knows of the open incident.
type incident struct {
	verdict   api.Verdict
	judgedAt  time.Time
	revisions int

	differences   []stacktree.Difference
	differencesAt time.Time
}

// ruling is what must be written for one launch.
type ruling struct {
	launchID, jobID int64
	at              time.Time
	// verdict is that of the launch, as of judgedAt.
	verdict   *api.Verdict
	judgedAt  time.Time
	thumbnail []byte
	// changed is set if its health, kind or culprits are new.
	changed bool
	// evidence is set if the verdict opens or updates the incident.
	evidence bool
	// disarm stops a policy from acting on the incident.
	disarm bool
	event  events.Type
	// resolution, if not empty, closes the incident.
	resolution string
	// lastHeld is the evidence that an incident which ends with its launch keeps.
	lastHeld *incident
	// recoveredWait is a hold-up that the job has just got over by itself.
	recoveredWait time.Duration
	resumed       bool
	end           ending
}

// see diagnoses the launch.
func (d *docket) see(launch diagnose.Launch, now time.Time, limits diagnose.Limits) View {
	v, states := explain.Verdict(launch, now, limits)
	if d.resumes(v) {
		launch = resumed(launch, now)
		v, states = explain.Verdict(launch, now, limits)
	}
	return View{Launch: launch, Verdict: v, States: states, At: now}
}

func (d *docket) resumes(v api.Verdict) bool { return d.published.Paused && !v.Paused }

// consider returns what to write about what see has seen, or nil.
func (d *docket) consider(s subject, seen View) *ruling {
	launch, v, states, now := seen.Launch, seen.Verdict, seen.States, seen.At
	r := &ruling{launchID: s.launchID, jobID: s.jobID, at: now, judgedAt: now, resumed: d.resumes(v)}
	d.addStraggler(&v, launch, states)

	if r.end = d.endOf(s, launch, states, now); r.end != notEnded {
		d.close(r, s, v, launch, states)
		return r
	}
	switch {
	case v.Health != api.OK || d.incident == nil:
	case v.Settling:
		v.Health, v.Summary = api.Unknown, "The job was held up, and has not been watched again for long enough to tell whether it still is."
	case d.incident.outOfSight(states):
		v.Health, v.Summary = api.Unknown, "The job was held up. Some of its ranks are not heard, and none that was held up is seen to move."
	}
	if !d.believes(v, launch, now) && !r.resumed {
		if r.disarm = d.armed && v.Health != api.Hung; r.disarm {
			d.armed = false
			return r
		}
		return nil
	}
	r.thumbnail = diagnose.Thumbnail(states, v.Culprits, thumbnailCells)
	if !r.resumed && !d.worthWriting(v, r.thumbnail, now) {
		if v.Health.Alarming() && d.incident != nil {
			// This is the evidence to keep, should the job be killed before the next write.
			d.incident.verdict, d.incident.judgedAt = withLastOutput(v, d.incident.verdict), now
		}
		return nil
	}
	d.publish(r, v)
	d.updateIncident(r, v)
	return r
}

// outOfSight reports whether the incident only seems over because ranks are not heard.
func (i *incident) outOfSight(states []api.RankState) bool {
	if !slices.Contains(states, api.Lost) {
		return false
	}
	for rank, was := range statesOf(i.verdict, len(states)) {
		held := was == api.Stuck || was == api.Waiting || was == api.Silent || was == api.Stopped
		if held && (states[rank] == api.Running || states[rank] == api.Exited) {
			return false
		}
	}
	return true
}

func (d *docket) addStraggler(v *api.Verdict, launch diagnose.Launch, states []api.RankState) {
	// Only a new heartbeat is a new sample.
	if v.Health == api.OK && len(launch.Nodes) > 0 && launch.Nodes[0].SampledAt.After(d.pacedAt) {
		d.pacedAt, d.straggler = launch.Nodes[0].SampledAt, nil
		d.pace.Observe(launch, states)
		if s, found := d.pace.Stragglers(launch); found {
			d.straggler = new(explain.Stragglers(s))
		}
	}
	if d.straggler != nil {
		v.Findings = append(v.Findings, *d.straggler)
	}
}

// sameRuling reports whether two verdicts would be the same alert.
func sameRuling(a, b api.Verdict) bool {
	return a.Health == b.Health && a.Kind == b.Kind && a.Proved == b.Proved && a.Paused == b.Paused && a.Culprits.Equal(b.Culprits)
}

// believes reports whether a diagnosis has lasted long enough to be published.
func (d *docket) believes(v api.Verdict, launch diagnose.Launch, now time.Time) bool {
	differsFor := lasted(&d.differsSince, !sameRuling(v, d.published) || v.Health.Alarming() && d.incident == nil, now)
	okFor := lasted(&d.okSince, v.Health == api.OK, now)
	if d.incident == nil {
		return v.Proved || !v.Health.Alarming() || differsFor >= raiseAfter
	}
	// A job that is being killed must keep the evidence of why it was.
	dying := d.dying(launch)
	if dyingTime := lasted(&d.dyingSince, dying, now); dying && dyingTime < dyingFor {
		return false
	}
	switch was := d.incident.verdict; {
	case v.Health == api.OK:
		return okFor >= clearAfter
	case v.Health == api.Unknown, sameRuling(v, was), v.Proved && !was.Proved:
		return true
	case v.Health == api.Hung && was.Health == api.Stalled:
		return differsFor >= raiseAfter
	}
	return differsFor >= min(raiseAfter<<min(d.incident.revisions, 10), longestRevision)
}

// dying reports whether ranks have died that were alive when the launch was last held up.
func (d *docket) dying(launch diagnose.Launch) bool {
	known := 0
	if d.incident != nil {
		known = inState(d.incident.verdict, api.Failed, api.Exited)
	}
	return casualties(launch) > known
}

// mayHaveRecovered reports whether nothing speaks against a held launch having finished unheard.
func (d *docket) mayHaveRecovered(launch diagnose.Launch) bool {
	return d.incident != nil && !d.incident.verdict.Proved && casualties(launch) == 0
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

// inState counts the ranks that a verdict shows in one of the states.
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

func (d *docket) worthWriting(v api.Verdict, thumbnail []byte, now time.Time) bool {
	was := d.published
	sameFinding := func(a, b api.Finding) bool { return a.Kind == b.Kind && a.Ranks.Equal(b.Ranks) }
	switch {
	case !sameRuling(v, was) || !bytes.Equal(thumbnail, d.thumbnail) || !slices.EqualFunc(v.Findings, was.Findings, sameFinding):
		return true
	case v.Health.Alarming():
		return d.incident == nil || d.armed != (v.Health == api.Hung) || now.Sub(d.publishedAt) >= refreshAfter ||
			!maps.EqualFunc(v.Waiting, was.Waiting, rankset.Set.Equal) && now.Sub(d.publishedAt) >= raiseAfter
	}
	return v.Summary != was.Summary || d.straggler != nil && now.Sub(d.publishedAt) >= refreshAfter
}

func (d *docket) publish(r *ruling, v api.Verdict) {
	r.verdict, r.changed = &v, !sameRuling(v, d.published)
	d.published, d.publishedAt, d.thumbnail, d.differsSince = v, r.at, r.thumbnail, time.Time{}
}

func (d *docket) updateIncident(r *ruling, v api.Verdict) {
	switch {
	case v.Health.Alarming():
		if d.incident == nil {
			d.incident, r.event = &incident{}, events.IncidentOpened
		} else if !sameRuling(v, d.incident.verdict) {
			d.incident.revisions++
			r.event = events.IncidentChanged
		}
		d.incident.verdict, d.incident.judgedAt, r.evidence = v, r.at, true
	case d.incident == nil:
	case v.Health == api.OK:
		r.recoveredWait = d.naturalWait()
		d.incident, r.event, r.resolution = nil, events.IncidentResolved, recovered
	default:
		r.disarm = d.armed
	}
	d.armed = v.Health == api.Hung
}

// naturalWait is how long the incident held the job up, or 0 if that says nothing
// about the job because a rank was stopped or out of our sight.
func (d *docket) naturalWait() time.Duration {
	was := d.incident.verdict
	if inState(was, api.Stopped, api.Lost, api.Missing) > 0 {
		return 0
	}
	return units.Seconds(was.HeldSeconds)
}

// close gives a launch its last verdict. One that was held up to the end keeps
// the verdict that says why, unless its job is known to have gone on.
func (d *docket) close(r *ruling, s subject, v api.Verdict, launch diagnose.Launch, states []api.RankState) {
	allHeardOf := !slices.ContainsFunc(states, func(s api.RankState) bool { return !gone(s) && s != api.Missing })
	over := func(health api.Health, summary string) api.Verdict {
		return api.Verdict{Health: health, Kind: api.NoTrouble, Waiting: map[string]rankset.Set{}, Source: v.Source,
			Groups: v.Groups, Findings: v.Findings, Summary: "The launch is over. " + summary}
	}
	if d.incident != nil {
		r.event, r.resolution = events.IncidentResolved, recovered
		if !allHeardOf || casualties(launch) > 0 {
			r.resolution, r.lastHeld = endedHeld, d.incident
		}
	}
	switch {
	case r.lastHeld != nil && d.mayHaveRecovered(launch) && (s.state == wire.Completed || s.replaced(launch)):
		v = over(api.Unknown, "It was held up when last heard, and its job went on; how it ended was not seen.")
	case r.lastHeld != nil:
		v, r.judgedAt = d.incident.verdict, d.incident.judgedAt
		states = statesOf(v, len(states))
	case len(launch.Nodes) > 0 && (!allHeardOf || v.Health != api.OK):
		v = over(api.OK, "Not every rank was seen to end; none was held up when last heard.")
	}
	r.thumbnail = diagnose.Thumbnail(states, v.Culprits, thumbnailCells)
	d.publish(r, v)
	d.incident = nil
}

// statesOf recovers the ranks' states from a verdict's groups.
func statesOf(v api.Verdict, size int) []api.RankState {
	states := make([]api.RankState, size)
	for _, g := range v.Groups {
		for rank := range g.Ranks.All() {
			if int(rank) < size {
				states[rank] = g.State
			}
		}
	}
	return states
}
