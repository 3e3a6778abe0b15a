package diagnose

import (
	"math"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// samplesKept is the number of samples at which all counts are halved, so that
	// the finding follows the last few minutes.
	samplesKept = 400
	// leastLoss is the smallest share of time lost that is worth a finding.
	leastLoss = 0.15
	// byChance is how often a balanced job may seem to have a straggler.
	byChance = 0.005
)

// Stragglers are ranks that are found working so much more often than the rest
// that the rest must be waiting for them.
type Stragglers struct {
	Ranks rankset.Set
	Nodes []string
	Share float64 // of the others' time that is lost
}

// StragglerTracker finds them over a launch's samples. The zero value is ready.
type StragglerTracker struct {
	samples int
	working []uint16 // by rank: the samples that found it outside MPI
	found   rankset.Set
}

// Observe adds one sample of a healthy launch. It passes over a sample in which
// some rank is not heard, not yet or no longer in MPI, or idle for long.
func (t *StragglerTracker) Observe(launch Launch, states []api.RankState) {
	if len(states) < 2 || slices.ContainsFunc(states, func(s api.RankState) bool { return s != api.Running }) {
		return
	}
	for i := range launch.Nodes {
		if slices.ContainsFunc(launch.Nodes[i].Frame.Ranks, func(r wire.Rank) bool { return r.Phase != wire.Active }) {
			return
		}
	}
	if len(t.working) != len(states) {
		*t = StragglerTracker{working: make([]uint16, len(states))}
	}
	for i := range launch.Nodes {
		ranks := launch.Nodes[i].Frame.Ranks
		for j := range ranks {
			if r := &ranks[j]; r.Call == "" && r.Rank >= 0 && int(r.Rank) < len(t.working) {
				t.working[r.Rank]++
			}
		}
	}
	if t.samples++; t.samples == samplesKept {
		t.samples /= 2
		for i := range t.working {
			t.working[i] /= 2
		}
	}
}

// Stragglers returns the ranks that the others keep waiting for, if there are any.
func (t *StragglerTracker) Stragglers(launch Launch) (Stragglers, bool) {
	if t.samples == 0 {
		return Stragglers{}, false
	}
	samples, usual := float64(t.samples), float64(t.median())
	// Hoeffding's bound, over all ranks, keeps chance from naming one.
	margin := max(leastLoss, math.Sqrt(math.Log(float64(len(t.working))/byChance)/(2*samples)))
	var late rankset.Set
	var lateWork, otherWork float64
	for rank, count := range t.working {
		excess := (float64(count) - usual) / samples
		// A rank once named stays so until it has clearly caught up.
		if excess >= margin || excess >= margin/2 && t.found.Has(int32(rank)) {
			late.Add(int32(rank))
			lateWork += float64(count)
		} else {
			otherWork += float64(count)
		}
	}
	if t.found = late; late.Empty() {
		return Stragglers{}, false
	}
	others := float64(len(t.working) - late.Len())
	f := Stragglers{Ranks: late, Share: (lateWork/float64(late.Len()) - otherWork/others) / samples}
	for i := range launch.Nodes {
		if slices.ContainsFunc(launch.Nodes[i].Frame.Ranks, func(r wire.Rank) bool { return late.Has(r.Rank) }) {
			f.Nodes = append(f.Nodes, launch.Nodes[i].Name)
		}
	}
	return f, true
}

func (t *StragglerTracker) median() int {
	var ranksWith [samplesKept + 1]int
	for _, count := range t.working {
		ranksWith[min(count, samplesKept)]++
	}
	below := 0
	for count, ranks := range ranksWith {
		if below += ranks; 2*below >= len(t.working) {
			return count
		}
	}
	return samplesKept
}
