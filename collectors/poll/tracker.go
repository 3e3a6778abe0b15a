package poll

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxUnsent bounds the ends kept while the server is away. Beyond it the oldest
// go, and the server ends those jobs, with no final state, for their absence.
const maxUnsent = 50_000

// attempt names a job as far as one listing can.
type attempt struct {
	id, user string
	number   int
}

func attemptOf(job wire.Record) attempt { return attempt{job.SchedulerID, job.User, job.Attempt} }

// tracker turns listings into what the server needs: every live job each time,
// and each end once.
type tracker struct {
	last   map[attempt]wire.Record
	unsent []wire.Record
}

// observe returns the records to send. Ends come first, so that a run has made
// way by the time that the next with its id is stored.
func (t *tracker) observe(listed, finished []wire.Record, now time.Time) []wire.Record {
	t.unsent = append(t.unsent, finished...)
	current := make(map[attempt]wire.Record, len(listed))
	var live []wire.Record
	for _, job := range listed {
		before := t.last[attemptOf(job)]
		current[attemptOf(job)] = job
		if !job.State.Over() {
			live = append(live, job)
		} else if job.State != before.State || !job.StartedAt.Equal(before.StartedAt) {
			t.unsent = append(t.unsent, job)
		}
	}
	for key, before := range t.last {
		job, stillListed := current[key]
		waitsAgain := job.State == wire.Pending && before.State != wire.Pending && !job.InError
		if !before.State.Over() && (!stillListed || waitsAgain) {
			before.State, before.EndedAt = wire.Ended, slices.MaxFunc([]time.Time{now, before.StartedAt}, time.Time.Compare)
			t.unsent = append(t.unsent, before)
		}
	}
	t.last = current
	t.unsent = t.unsent[max(0, len(t.unsent)-maxUnsent):]
	return slices.Concat(t.unsent, live)
}

// delivered says that the server has all that observe returned.
func (t *tracker) delivered() { t.unsent = nil }

// latest returns the last listing's record of a job.
func (t *tracker) latest(id string) (wire.Record, bool) {
	for key, job := range t.last {
		if key.id == id {
			return job, true
		}
	}
	return wire.Record{}, false
}

// sendAgain puts a record before the next listing's.
func (t *tracker) sendAgain(job wire.Record) { t.unsent = append(t.unsent, job) }
