package diagnose

import (
	"iter"
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
)

// run is some neighbouring ranks of one node that wait alike: their activity,
// operations and standing are the same. Most of a hung launch lies in long runs,
// and a pass that asks no more than that need read only the first rank of each.
type run struct {
	*rank
	first, last int32
}

func (r run) size() int { return int(r.last-r.first) + 1 }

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

func (s *scene) findRuns() {
	var next *rank
	for i := len(s.ranks) - 1; i >= 0; i-- {
		r := &s.ranks[i]
		r.runEnd = int32(i)
		if next != nil && r.waits && !r.sideBusy && r.activity == next.activity && r.awaits == next.awaits && r.standing == next.standing {
			r.runEnd = next.runEnd
		}
		next = r
	}
}

// runs yields all ranks, in rising order.
func (s *scene) runs() iter.Seq[run] { return s.runsAmong(rankset.Range(0, int32(len(s.ranks))-1)) }

func (s *scene) runsAmong(ranks rankset.Set) iter.Seq[run] {
	return func(yield func(run) bool) {
		for first, end := range ranks.Ranges() {
			for first <= end {
				r := &s.ranks[first]
				last := min(r.runEnd, end)
				if !yield(run{r, first, last}) {
					return
				}
				first = last + 1
			}
		}
	}
}

// where returns the ranks that pass a test, which must be the same for all of a run.
func (s *scene) where(test func(*rank) bool) rankset.Set {
	var set rankset.Set
	for r := range s.runs() {
		if test(r.rank) {
			set.AddRange(r.first, r.last)
		}
	}
	return set
}

func fill[T any](byRank []T, r run, value T) {
	for i := r.first; i <= r.last; i++ {
		byRank[i] = value
	}
}
