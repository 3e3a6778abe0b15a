package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// paceMemory is the number of samples at which all counts are halved, so that
	// the finding follows the last few minutes.
	paceMemory = 400
	// leastLoss is the smallest share of time lost that is worth a finding.
	leastLoss = 0.15
	// byChance is how often a balanced job may seem to have a straggler.
	byChance = 0.005
)

// Pace finds stragglers: ranks that are found working so much more often than
// the rest that the rest must be waiting for them. The zero value is ready.
type Pace struct {
	samples int
	working []uint16 // by rank: the samples that found it outside MPI
	found   rankset.Set
}

// Observe adds one sample of a healthy launch. It passes over a sample in which
// some rank is not heard, not yet or no longer in MPI, or idle for long.
func (p *Pace) Observe(launch Launch, states []api.RankState) {
	if len(states) < 2 || slices.ContainsFunc(states, func(s api.RankState) bool { return s != api.Running }) {
		return
	}
	for i := range launch.Nodes {
		if slices.ContainsFunc(launch.Nodes[i].Frame.Ranks, func(r wire.Rank) bool { return r.Phase != wire.Active }) {
			return
		}
	}
	if len(p.working) != len(states) {
		*p = Pace{working: make([]uint16, len(states))}
	}
	for i := range launch.Nodes {
		ranks := launch.Nodes[i].Frame.Ranks
		for j := range ranks {
			if r := &ranks[j]; r.Call == "" && r.Rank >= 0 && int(r.Rank) < len(p.working) {
				p.working[r.Rank]++
			}
		}
	}
	if p.samples++; p.samples == paceMemory {
		p.samples /= 2
		for i := range p.working {
			p.working[i] /= 2
		}
	}
}

// Straggler returns the ranks that the others keep waiting for, if there are any.
func (p *Pace) Straggler(launch Launch) (api.Finding, bool) {
	if p.samples == 0 {
		return api.Finding{}, false
	}
	samples, usual := float64(p.samples), float64(p.median())
	// Hoeffding's bound, over all ranks, keeps chance from naming one.
	margin := max(leastLoss, math.Sqrt(math.Log(float64(len(p.working))/byChance)/(2*samples)))
	var late rankset.Set
	var lateWork, otherWork float64
	for rank, count := range p.working {
		excess := (float64(count) - usual) / samples
		// A rank once named stays so until it has clearly caught up.
		if excess >= margin || excess >= margin/2 && p.found.Has(int32(rank)) {
			late.Add(int32(rank))
			lateWork += float64(count)
		} else {
			otherWork += float64(count)
		}
	}
	if p.found = late; late.Empty() {
		return api.Finding{}, false
	}
	others := float64(len(p.working) - late.Len())
	f := api.Finding{Kind: api.Straggler, Ranks: late, Share: (lateWork/float64(late.Len()) - otherWork/others) / samples}
	for i := range launch.Nodes {
		if slices.ContainsFunc(launch.Nodes[i].Frame.Ranks, func(r wire.Rank) bool { return late.Has(r.Rank) }) {
			f.Nodes = append(f.Nodes, launch.Nodes[i].Name)
		}
	}
	f.Text = fmt.Sprintf("The other ranks keep waiting for %s (%s), and lose about %.0f%% of their time to %s.",
		named(late), listed(f.Nodes), 100*f.Share, pick(several(late), "them", "it"))
	return f, true
}

func (p *Pace) median() int {
	var ranksWith [paceMemory + 1]int
	for _, count := range p.working {
		ranksWith[min(count, paceMemory)]++
	}
	below := 0
	for count, ranks := range ranksWith {
		if below += ranks; 2*below >= len(p.working) {
			return count
		}
	}
	return paceMemory
}
