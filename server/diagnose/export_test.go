package diagnose

import "time"

// RankByRank is Diagnose with each rank in a range of its own. It counts the ranks that it took out of longer ones.
func RankByRank(launch Launch, now time.Time, limits Limits) (d *Diagnosis, separated int) {
	s := newSnapshot(launch, now, limits)
	for i := range s.ranks {
		separated += min(int(s.ranks[i].rangeEnd)-i, 1)
		s.ranks[i].rangeEnd = int32(i)
	}
	return s.diagnose(), separated
}
