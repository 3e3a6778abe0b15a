package diagnose

import (
	"iter"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// rankRange is some neighbouring ranks of one node that wait alike: their activity,
// operations and status are the same. Most of a hung launch lies in long ranges,
// and a pass that asks no more than that need read only the first rank of each.
type rankRange struct {
	*rank
	first, last int32
}

func (r rankRange) size() int { return int(r.last-r.first) + 1 }

// shareWith lets equal activities and operations be told by their addresses.
func (r *rank) shareWith(other *rank) {
	if other == nil || *r.activity != *other.activity {
		return
	}
	r.activity = other.activity
	if slices.Equal(r.ops(), other.ops()) {
		r.awaits = other.awaits
	}
}

func (s *snapshot) findRanges() {
	var next *rank
	for i := len(s.ranks) - 1; i >= 0; i-- {
		r := &s.ranks[i]
		r.rangeEnd = int32(i)
		if next != nil && r.waits && !r.sideBusy && !r.died && r.activity == next.activity && r.awaits == next.awaits && r.status == next.status {
			r.rangeEnd = next.rangeEnd
		}
		next = r
	}
}

// ranges yields all ranks, in rising order.
func (s *snapshot) ranges() iter.Seq[rankRange] {
	return s.rangesAmong(rankset.Range(0, int32(len(s.ranks))-1))
}

func (s *snapshot) rangesAmong(ranks rankset.Set) iter.Seq[rankRange] {
	return func(yield func(rankRange) bool) {
		for first, end := range ranks.Ranges() {
			for first <= end {
				r := &s.ranks[first]
				last := min(r.rangeEnd, end)
				if !yield(rankRange{r, first, last}) {
					return
				}
				first = last + 1
			}
		}
	}
}

// where returns the ranks that pass a test, which must be the same for all of a range.
func (s *snapshot) where(test func(*rank) bool) rankset.Set {
	var set rankset.Set
	for r := range s.ranges() {
		if test(r.rank) {
			set.AddRange(r.first, r.last)
		}
	}
	return set
}

func fill[T any](byRank []T, r rankRange, value T) {
	for i := r.first; i <= r.last; i++ {
		byRank[i] = value
	}
}

// shortestQuiet is how long all of the ranks that we see have been quiet.
func (s *snapshot) shortestQuiet(ranks rankset.Set, atMost time.Duration) time.Duration {
	for i := range ranks.All() {
		switch r := &s.ranks[i]; {
		case r.freshness == lost:
			atMost = min(atMost, max(s.now.Sub(r.node.SampledAt), s.StallAfter))
		case r.visible:
			atMost = min(atMost, r.quiet)
		}
	}
	return atMost
}

func (s *snapshot) longestStill(ranks rankset.Set) (longest time.Duration) {
	for r := range s.rangesAmong(ranks) {
		longest = max(longest, r.still)
	}
	return longest
}

func (s *snapshot) shortestStill(ranks rankset.Set) time.Duration {
	shortest := s.ranks[ranks.First()].still
	for r := range s.rangesAmong(ranks) {
		shortest = min(shortest, r.still)
	}
	return shortest
}

func sameCall(a, b *wire.Activity) bool {
	return a.Call == b.Call && (!ordered(a) || a.Comm == b.Comm && a.Position == b.Position)
}

// sameLine reports whether two calls are the same, and made at one place.
func sameLine(a, b *wire.Activity) bool { return a == b || sameCall(a, b) && a.Site == b.Site }

// alike returns the most ranks of a set that are in one call, as far as a vote finds them.
func (s *snapshot) alike(ranks rankset.Set) rankset.Set { return s.mostAlike(ranks, sameCall) }

func (s *snapshot) mostAlike(ranks rankset.Set, same func(a, b *wire.Activity) bool) rankset.Set {
	var leader *wire.Activity
	lead := 0
	for r := range s.rangesAmong(ranks) {
		if lead > 0 && same(r.activity, leader) {
			lead += r.size()
		} else if lead -= r.size(); lead < 0 {
			leader, lead = r.activity, -lead
		}
	}
	var alike rankset.Set
	for r := range s.rangesAmong(ranks) {
		if same(r.activity, leader) {
			alike.AddRange(r.first, r.last)
		}
	}
	return alike
}
