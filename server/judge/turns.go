package judge

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/server/jobs"
)

const (
	// userBudget is how much of a round one user's launches may take. The one that goes
	// over it is finished, and the rest come first in the next round.
	userBudget = 250 * time.Millisecond
	// ranksAtOnce bounds the ranks of one query, unless one launch has more.
	ranksAtOnce = 20_000
	// overdueAfter is how long a launch can go unjudged before its health is unknown.
	overdueAfter = 20 * time.Second
)

// turn is a launch's place in the queue. Its times are on this server's clock.
type turn struct {
	// judgedAt is at first when the launch was taken on. triedAt counts failures too.
	judgedAt, triedAt time.Time
	restsUntil        time.Time
	reported          int // ranks, the last time
}

// queue is the launches of one round, and what each user has had of it.
type queue struct {
	waiting, putOff []jobs.Launch
	budget          time.Duration
	spent           map[string]time.Duration
}

// newQueue has the launches that are due, the one that has waited longest first.
func (j *Judge) newQueue(launches []jobs.Launch) *queue {
	now, busy := time.Now(), time.Since(j.busyAt) < 2*longestRest
	launches = slices.DeleteFunc(launches, func(s jobs.Launch) bool {
		// Collectors that have been slowed down have nothing new to say each second.
		t := j.trackers[s.ID]
		return t == nil || busy && now.Before(t.restsUntil)
	})
	slices.SortStableFunc(launches, func(a, b jobs.Launch) int { return j.trackers[a.ID].triedAt.Compare(j.trackers[b.ID].triedAt) })
	return &queue{waiting: launches, budget: j.budget, spent: map[string]time.Duration{}}
}

// admits reports whether a launch's user has time left, and else puts it off.
func (q *queue) admits(s jobs.Launch) bool {
	if q.spent[s.Owner] >= q.budget {
		q.putOff = append(q.putOff, s)
		return false
	}
	return true
}

// next takes the launches to read together, given how many ranks each is likely to have.
func (q *queue) next(ranksOf func(jobs.Launch) int) (batch []jobs.Launch) {
	for ranks := 0; len(q.waiting) > 0 && ranks < ranksAtOnce; q.waiting = q.waiting[1:] {
		if s := q.waiting[0]; q.admits(s) {
			batch, ranks = append(batch, s), ranks+ranksOf(s)
		}
	}
	return batch
}

func (j *Judge) ranksOf(s jobs.Launch) int {
	if t := j.trackers[s.ID]; t != nil && t.reported > 0 {
		return t.reported
	}
	return s.Size
}

// noteLag finds the launch that has gone unjudged for longest.
func (j *Judge) noteLag() {
	oldest := time.Now()
	for _, t := range j.trackers {
		if t.judgedAt.Before(oldest) {
			oldest = t.judgedAt
		}
	}
	j.judgedAllAt.Store(&oldest)
}

// Lag is how long ago this server had last judged all of its launches. Any goroutine may ask.
func (j *Judge) Lag() time.Duration { return time.Since(*j.judgedAllAt.Load()) }
