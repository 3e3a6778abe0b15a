package diagnose

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

// A diagnosis takes time and memory for every rank that a launch says it has. So one is made
// only if at most mostUnreported have not reported, and unreportedForEach more for each that has.
const (
	mostUnreported    = 10_000
	unreportedForEach = 100
)

// TooFew is a launch of which too few ranks have reported to judge it.
type TooFew struct{ Reported int }

// Reported counts the ranks in its frames.
func (l Launch) Reported() (count int) {
	for i := range l.Nodes {
		count += len(l.Nodes[i].Frame.Ranks)
	}
	return count
}

// Sparse reports whether too few ranks have reported to judge it while it runs.
func (l Launch) Sparse() bool {
	reported := l.Reported()
	return l.rankCount()-reported > mostUnreported+unreportedForEach*reported
}

// diagnoseSparse gives the states of the ranks that have reported, and claims nothing.
func diagnoseSparse(launch Launch, now time.Time, limits Limits) *Diagnosis {
	s := &snapshot{Launch: launch, Limits: limits, now: now, sampled: now, numbers: []int32{}}
	for i := range launch.Nodes {
		for j := range launch.Nodes[i].Frame.Ranks {
			s.numbers = append(s.numbers, launch.Nodes[i].Frame.Ranks[j].Rank)
		}
	}
	slices.Sort(s.numbers)
	s.numbers = slices.Compact(s.numbers)
	s.ranks = make([]rank, len(s.numbers))
	for i := range launch.Nodes {
		s.addNode(&launch.Nodes[i])
	}
	s.findRanges()

	d := unknown(TooFew{len(s.numbers)})
	if len(s.numbers) == 0 {
		d.Evidence = NoRanks{}
	}
	d.snapshot, d.Kind, d.Source, d.Runtime = s, api.NoTrouble, s.source(), launch.runtime()
	d.States, d.Waiting = make([]api.RankState, launch.rankCount()), map[string]rankset.Set{}
	states := make([]api.RankState, len(s.ranks))
	for i, number := range s.numbers {
		states[i] = s.stateOf(&s.ranks[i])
		d.States[number] = states[i]
	}
	unreported := rankset.Range(0, int32(len(d.States))-1).Minus(rankset.Of(s.numbers...))
	d.Groups = []api.Group{{State: api.Missing, Ranks: unreported}}
	for _, g := range s.groups(states, rankset.Set{}) {
		places := g.Ranks
		g.Ranks = rankset.Set{}
		for place := range places.All() {
			g.Ranks.Add(s.numbers[place])
		}
		d.Groups = append(d.Groups, g)
	}
	return d
}

// find returns a rank by its number, or nil if the snapshot has no place for it.
func (s *snapshot) find(number int32) *rank {
	place, found := int(number), number >= 0 && int(number) < len(s.ranks)
	if s.numbers != nil {
		place, found = slices.BinarySearch(s.numbers, number)
	}
	if !found {
		return nil
	}
	return &s.ranks[place]
}
