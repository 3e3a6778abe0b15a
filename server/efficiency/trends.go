package efficiency

import (
	"fmt"
	"math"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	stepPoints, memoryPoints = 64, 32
	firstGap                 = 1.5 // seconds between points

	// A slowdown leaves at most mostKept of the rate, and is leastScore standard errors from none.
	mostKept, leastScore = 0.8, 4
	leastStretch         = 5 // points on each side of it

	// Memory must have grown for so many seconds: with steps, which show that start-up is over, and without.
	leastGrowthInSteps, leastGrowth = 15, 120
	// A forecast reaches so many times as far as that: to a known end, and with none.
	farthestToEnd, farthest = 500, 20
	leastFit                = 0.9
)

// point is a value at an age in seconds.
type point struct{ age, value float64 }

// series keeps a bounded number of points, spread over a launch's life.
type series struct {
	points []point
	gap    float64
}

func (s *series) add(p point, most int) {
	if len(s.points) > 0 && p.age-s.points[len(s.points)-1].age < max(s.gap, firstGap) {
		return
	}
	if s.points = append(s.points, p); len(s.points) > most {
		for i := 0; 2*i < len(s.points); i++ {
			s.points[i] = s.points[2*i]
		}
		s.points, s.gap = s.points[:most/2+1], (p.age-s.points[0].age)/float64(most/2)
	}
}

// slope is by how much the value rose a second between two points, or 0 if there are none.
func (s *series) slope(from, to int) float64 {
	if to <= from {
		return 0
	}
	return (s.points[to].value - s.points[from].value) / (s.points[to].age - s.points[from].age)
}

func (m *Meter) noteStep(c wire.Counter, age float64) {
	if math.Abs(c.Value()) > math.MaxInt64 { // no rate could be told
		return
	}
	if n := len(m.steps.points); api.UnitOf(c) != m.stepUnit || n > 0 && c.Value() < m.steps.points[n-1].value {
		m.steps, m.stepUnit = series{}, api.UnitOf(c)
	}
	if n := len(m.steps.points); n == 0 || c.Value() > m.steps.points[n-1].value {
		m.steps.add(point{age, c.Value()}, stepPoints)
	}
}

// slowdown splits the steps where they are furthest ahead of an even pace. Simulated time is
// left out, as its steps change in length.
func (m *Meter) slowdown() []api.Finding {
	s, last := &m.steps, len(m.steps.points)-1
	if last < 2*leastStretch || m.stepUnit == "time" {
		return nil
	}
	split, even := leastStretch, s.slope(0, last)
	ahead := func(i int) float64 { return s.points[i].value - even*s.points[i].age }
	rates := make([]float64, last)
	for i := range rates {
		if rates[i] = s.slope(i, i+1); i > split && i <= last-leastStretch && ahead(i) > ahead(split) {
			split = i
		}
	}
	before, after := s.slope(0, split), s.slope(split, last)
	if usual := median(rates[:split]); after > mostKept*before || median(rates[last-leastStretch:]) > mostKept*usual ||
		rankScore(rates[:split], rates[split:]) < leastScore {
		return nil
	}
	slow, all := s.points[last].age-s.points[split].age, s.points[last].age-s.points[0].age
	f := api.Finding{Kind: api.Slowdown, Share: (1 - after/before) * slow / all}
	f.Text = fmt.Sprintf("The step rate has dropped from %s to %s, at about %s. That has cost %s of the time so far.",
		api.Rate(before), api.Rate(after), &api.Progress{Unit: m.stepUnit, Step: s.points[split].value}, api.Percent(f.Share))
	f.Advice = "Look at what the program changes at that step, and compare where its time goes before and after."
	return []api.Finding{f}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// rankScore is Mann and Whitney's: by how many standard errors the first values are the larger.
func rankScore(first, second []float64) float64 {
	wins := 0.0
	for _, a := range first {
		for _, b := range second {
			wins += float64(bit(a > b)-bit(a < b)) / 2
		}
	}
	n, m := float64(len(first)), float64(len(second))
	return wins / math.Sqrt(n*m*(n+m+1)/12)
}

// growth is in MiB a second over the second half of the launch. It is 0 unless that was steady, and goes on.
func (n *node) growth() (rate, seconds float64) {
	s, last := &n.memory, len(n.memory.points)-1
	first := last / 2
	if last-first < 6 {
		return 0, 0
	}
	var x, y, xx, xy, yy, count float64
	for _, p := range s.points[first:] {
		x, y, xx, xy, yy, count = x+p.age, y+p.value, xx+p.age*p.age, xy+p.age*p.value, yy+p.value*p.value, count+1
	}
	xx, xy, yy = xx-x*x/count, xy-x*y/count, yy-y*y/count
	if rate = xy / xx; rate <= 0 || xy*xy < leastFit*xx*yy || s.slope(last-(last-first)/3, last) < rate/2 {
		return 0, 0
	}
	return rate, s.points[last].age - s.points[first].age
}

// memoryGrowth finds the node that is to run out first, if that is before the launch ends.
func (m *Meter) memoryGrowth() (findings []api.Finding) {
	end, ending, least := m.job.EndsAt, "before the job's time limit", float64(leastGrowth)
	if p := m.progress; p != nil {
		if least = leastGrowthInSteps; p.ExpectedEnd != nil && (end.IsZero() || p.ExpectedEnd.Before(end)) {
			end, ending = *p.ExpectedEnd, "before its steps are done"
		}
	}
	soonest := math.Inf(1)
	for _, n := range m.nodes {
		rate, seconds := n.growth()
		if rate == 0 || seconds < least || n.machine.MemoryMiB <= 0 {
			continue
		}
		now := n.memory.points[len(n.memory.points)-1]
		left, reach := max(float64(n.machine.MemoryMiB)-now.value, 0)/rate, farthest*seconds
		f := api.Finding{Kind: api.MemoryGrowth, Nodes: []string{n.name}}
		if !end.IsZero() {
			reach, f.Share = min(farthestToEnd*seconds, m.age(end)-now.age), 1-(now.age+left)/m.age(end)
			f.Text = ", " + ending
		}
		if left >= min(reach, soonest) {
			continue
		}
		limit := map[bool]string{true: "its limit of ", false: "the node's "}[n.machine.Limited] + units.Mebibytes(uint32(n.machine.MemoryMiB))
		f.Text = fmt.Sprintf("The ranks on %s hold %s, and that grows by %s a minute. At this rate it reaches %s in about %s%s.",
			n.name, units.Mebibytes(uint32(now.value)), size(60*rate), limit, units.Span(units.Seconds(left)), f.Text)
		f.Advice = "Save a checkpoint before then. Look for a leak, or ask for more memory."
		soonest, findings = left, []api.Finding{f}
	}
	return findings
}
