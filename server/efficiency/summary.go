package efficiency

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
)

const (
	// leastSampled is how long a launch must have been sampled to be summed up.
	leastSampled = 3 * time.Second
	// relearnWithin is how long what another server had found stands, while this one counts.
	relearnWithin = 5 * time.Minute
)

func rounded(share float64) float64 { return math.Round(1000*share) / 1000 }

// Sum returns the summary, which is nil at first, and the findings by cost. Over says that the launch has ended.
func (m *Meter) Sum(over bool) (*api.Efficiency, []api.Finding) {
	if m.sampled < leastSampled || m.beats == 0 {
		return m.earlier, m.earlierCosts
	}
	e := m.timeShares()
	e.Seconds, e.Heartbeats, e.Runtime = math.Round(m.sampled.Seconds()), m.beats, m.runtime.Words().Name
	e.CPU, e.StepsPerSecond = float64(m.cpu)/100/float64(m.beats), m.steps.slope(0, len(m.steps.points)-1)
	if e.StepsPerSecond > 0 {
		e.StepUnit = m.stepUnit
	}
	m.addPeak(e)

	balance, uneven := m.imbalance(over)
	findings := slices.Concat(m.causes(), m.idleCores(), uneven, m.slowdown())
	if !over {
		findings = append(findings, m.memoryGrowth()...)
	}
	e.LoadBalance = rounded(balance)
	findings = m.addEarlier(e, findings)
	for i := range findings {
		findings[i].Share = rounded(findings[i].Share)
	}
	slices.SortStableFunc(findings, func(a, b api.Finding) int { return cmp.Compare(b.Share, a.Share) })
	m.makeRoom()
	return e, findings
}

// timeShares takes the kernel's counts out of the time in which heartbeats found ranks in no call.
func (m *Meter) timeShares() *api.Efficiency {
	mean := m.meanCosts(func(*rank) bool { return true })
	share := func(beats int64) float64 { return float64(beats) / float64(m.beats) }
	e := &api.Efficiency{InCalls: share(m.inCalls)}
	left := 1 - e.InCalls
	take := func(part float64) float64 {
		part = min(max(part, 0), left)
		left -= part
		return part
	}
	e.InFiles, e.Starved = take(max(share(m.inFiles), mean.files)), take(mean.swapping)
	e.Asleep = take(share(m.asleep))
	// Waiting for a core falls alike on all the time in which a rank could run.
	e.Starved += take(left * mean.queued / max(left+e.InCalls, mean.queued, 0.01))
	e.Unseen = take(left * float64(m.unseen) / float64(max(m.beats-m.inCalls-m.inFiles-m.asleep, 1)))
	e.Useful = left
	return e
}

// addPeak picks the node that came nearest to its limit.
func (m *Meter) addPeak(e *api.Efficiency) {
	fullness := func(n *node) float64 { return float64(n.peakMiB) / float64(max(n.machine.MemoryMiB, 1)) }
	n := slices.MaxFunc(m.nodes, func(a, b *node) int { return cmp.Compare(fullness(a), fullness(b)) })
	if e.PeakMiB, e.PeakNode = n.peakMiB, n.name; n.machine.Limited {
		e.LimitMiB = uint32(max(n.machine.MemoryMiB, 0))
	}
}

// addEarlier completes a summary with what was stored before a take-over, if anything was.
func (m *Meter) addEarlier(e *api.Efficiency, findings []api.Finding) []api.Finding {
	was := cmp.Or(m.earlier, &api.Efficiency{})
	weight := was.Seconds / (was.Seconds + e.Seconds)
	for own, earlier := range map[*float64]float64{
		&e.Useful: was.Useful, &e.InCalls: was.InCalls, &e.InFiles: was.InFiles, &e.Starved: was.Starved, &e.Asleep: was.Asleep, &e.Unseen: was.Unseen, &e.CPU: was.CPU,
	} {
		*own = rounded(weight*earlier + (1-weight)**own)
	}
	for own, earlier := range map[*float64]float64{&e.LoadBalance: was.LoadBalance, &e.StepsPerSecond: was.StepsPerSecond} {
		*own = weight*cmp.Or(earlier, *own) + (1-weight)*cmp.Or(*own, earlier)
	}
	if was.PeakMiB > e.PeakMiB {
		e.PeakMiB, e.PeakNode, e.LimitMiB = was.PeakMiB, was.PeakNode, was.LimitMiB
	}
	e.Places, e.StepUnit = m.shares(was.Places, weight), cmp.Or(e.StepUnit, was.StepUnit)
	e.Seconds, e.Heartbeats = e.Seconds+was.Seconds, e.Heartbeats+was.Heartbeats
	if m.sampled >= min(relearnWithin, units.Seconds(was.Seconds)) {
		return findings
	}
	own := findings
	for _, f := range m.earlierCosts {
		if f.Kind != api.MemoryGrowth && !slices.ContainsFunc(own, func(g api.Finding) bool { return g.Kind == f.Kind }) {
			findings = append(findings, f)
		}
	}
	return findings
}
