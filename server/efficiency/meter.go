// Package efficiency sums up where a launch's time goes, and finds why it is slow. It is pure:
// a Meter is shown the launch again and again, and remembers counts.
//
// Waiting for a core, swapping and file I/O are counted by the kernel, and come whole in each
// frame (causes.go). Time in calls is known only from where heartbeats find the ranks, so a
// finding about it must be more than chance would give (imbalance.go). Memory and steps are
// followed over time (trends.go).
package efficiency

import (
	"cmp"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const (
	// longestGap between two looks still counts as time sampled.
	longestGap = 30 * time.Second
	// recentSamples is the number at which a node's recent counts are halved.
	recentSamples = 400
	// trustedAfter so many seconds, a new collector's costs replace those of the one before.
	trustedAfter = 60
)

// Job is what the launch's job has been given.
type Job struct {
	Cores  int       // 0 if not known
	EndsAt time.Time // its time limit; zero if it has none
	Alone  bool      // it has no other live launch
}

// Meter follows one launch. The zero value is ready.
type Meter struct {
	// earlier is what another server had found, before this one took the launch over.
	earlier      *api.Efficiency
	earlierCosts []api.Finding

	job                   Job
	size                  int
	runtime               calls.Runtime
	startedAt, lookedAt   time.Time
	sampled, alone, still time.Duration // the last is time suspended
	progress              *api.Progress

	nodes  []*node
	byName map[string]*node
	places places
	// Heartbeats: all, and those in a call, in a call on a file, asleep, and running unseen.
	beats, inCalls, inFiles, asleep, unseen int64
	cpu                                     int64 // percent, over all of them
	steps                                   series
	stepUnit                                string
	named                                   map[int]lateSet // by place, or by a view of all work
}

type node struct {
	name      string
	machine   wire.Machine
	sampledAt time.Time
	ranks     []rank
	// samples are those in which all its ranks could be compared.
	samples, recent uint32
	waits           [][]uint32 // by place, then as ranks
	peakMiB         uint32
	memory          series
}

type rank struct {
	number           int32
	working, inFiles uint32 // of its node's samples
	recent           uint16 // the same as working, of the recent ones
	costs            wire.Costs
}

// Resume returns a meter that goes on from a stored verdict.
func Resume(v api.Verdict) Meter { return Meter{earlier: v.Efficiency, earlierCosts: v.Costs()} }

// Observe counts the frames that are new since the last look, given the launch's verdict.
func (m *Meter) Observe(launch diagnose.Launch, v *api.Verdict, job Job, now time.Time) {
	gap := now.Sub(cmp.Or(m.lookedAt, now))
	if v.Paused {
		m.still, m.lookedAt = m.still+gap, now
		return
	}
	m.job, m.size, m.startedAt, m.progress = job, launch.Size, launch.StartedAt, v.Progress
	for i := range launch.Nodes {
		if n := m.node(launch.Nodes[i].Name); launch.Nodes[i].SampledAt.After(n.sampledAt) {
			m.take(n, &launch.Nodes[i], !v.Health.Alarming())
			m.lookedAt = now
		}
	}
	if m.lookedAt.Equal(now) && gap <= longestGap {
		if m.sampled += gap; job.Alone {
			m.alone += gap
		}
	}
}

func (m *Meter) node(name string) *node {
	if m.byName == nil {
		m.byName, m.named = map[string]*node{}, map[int]lateSet{}
	}
	if m.byName[name] == nil {
		m.byName[name] = &node{name: name}
		m.nodes = append(m.nodes, m.byName[name])
	}
	return m.byName[name]
}

// age is in seconds, and leaves out suspensions.
func (m *Meter) age(at time.Time) float64 { return (at.Sub(m.startedAt) - m.still).Seconds() }

// take counts a frame. In a launch that is held up, who waits for whom is the verdict's to say.
func (m *Meter) take(n *node, from *diagnose.Node, moving bool) {
	ranks := from.Frame.Ranks
	if len(ranks) < len(n.ranks) { // a collector that came for the dead
		return
	}
	same, alike, someWork := len(ranks) == len(n.ranks), moving, false
	for i := range ranks {
		r := &ranks[i]
		same, someWork = same && n.ranks[i].number == r.Rank, someWork || !inCall(r)
		alike = alike && !r.State.Gone() && (r.Phase == wire.Active || r.Phase == wire.Finalizing)
	}
	if !same {
		n.ranks, n.waits, n.samples, n.recent = make([]rank, len(ranks)), nil, 0, 0
	}
	n.sampledAt, n.machine = from.SampledAt, from.Machine
	for i := range ranks {
		r, own := &ranks[i], &n.ranks[i]
		if own.number = r.Rank; r.Costs.Seconds >= min(own.costs.Seconds, trustedAfter) {
			own.costs = r.Costs
		}
		if r.State.Gone() {
			continue
		}
		place := m.count(r, from)
		switch {
		case !alike:
		case place < 0:
			own.working, own.recent = own.working+1, own.recent+1
		case m.places.all[place].onFiles:
			own.inFiles++
		default:
			n.waitsAt(place)[i]++
			m.places.all[place].noteWait(someWork)
		}
	}
	if alike {
		n.countSample()
	}
	n.noteMemory(ranks, m.age(from.SampledAt))
}

// count returns the place that a rank is in, or -1 if it is in no call.
func (m *Meter) count(r *wire.Rank, from *diagnose.Node) (place int) {
	if m.beats, m.cpu = m.beats+1, m.cpu+int64(r.CPU); r.Torch {
		m.runtime = calls.Torch
	}
	if m.progress != nil && m.progress.Rank == r.Rank && r.HasStep {
		m.noteStep(r.Counter, m.age(from.SampledAt.Add(-r.SinceStep)))
	}
	switch {
	case inCall(r):
		if place = m.places.count(&r.Activity); m.places.all[place].onFiles {
			m.inFiles++
		} else {
			m.inCalls++
		}
		return place
	case r.State != wire.ProcRunning && r.CPU < 50 && r.SinceFileIO > 0:
		m.asleep++
	case r.Phase == wire.Unseen:
		m.unseen++
	}
	return -1
}

// inCall is false of a rank that works between its polls, or beside a thread that waits.
func inCall(r *wire.Rank) bool {
	if r.Call == "" || r.BetweenPolls {
		return false
	}
	for i := 0; r.Detail != nil && i < len(r.Detail.Threads); i++ {
		if t := &r.Detail.Threads[i]; t.Call == "" && t.State == wire.ProcRunning {
			return false
		}
	}
	return true
}

func (n *node) waitsAt(place int) []uint32 {
	for len(n.waits) <= place {
		n.waits = append(n.waits, nil)
	}
	if n.waits[place] == nil {
		n.waits[place] = make([]uint32, len(n.ranks))
	}
	return n.waits[place]
}

func (n *node) countSample() {
	if n.samples, n.recent = n.samples+1, n.recent+1; n.recent == recentSamples {
		n.recent /= 2
		for i := range n.ranks {
			n.ranks[i].recent /= 2
		}
	}
}

// noteMemory counts what ranks may share only once, so that the sum is never too large.
func (n *node) noteMemory(ranks []wire.Rank, age float64) {
	var own, shared uint32
	for i := range ranks {
		r := &ranks[i]
		if r.Costs.Seconds == 0 { // what it shares is not known yet
			shared = max(shared, r.RSSMiB)
			continue
		}
		part := min(r.Costs.SharedMiB, r.RSSMiB)
		own, shared = own+r.RSSMiB-part, max(shared, part)
	}
	if n.peakMiB = max(n.peakMiB, own+shared); own > 0 {
		n.memory.add(point{age, float64(own + shared)}, memoryPoints)
	}
}
