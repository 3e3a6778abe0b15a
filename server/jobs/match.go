package jobs

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// clockSlack is how far the scheduler's clock may be from the database's.
	clockSlack = 2 * time.Minute
	// StartSlack is how far two of the scheduler's own reports of one start may
	// differ; a prolog runs a little after the start that a poller reads.
	StartSlack = 30 * time.Second
	// lateHello is how long after a job's end a collector may still be starting.
	lateHello = 10 * time.Second
	// longestPause is the longest gap between two launches that is still taken
	// for one job when nothing else tells. Ids do not wrap that fast.
	longestPause = 6 * time.Hour
)

// jobRow is what matching needs to know of a row. Unknown times are zero.
type jobRow struct {
	id                      int64
	state                   wire.JobState
	started, ended, greeted time.Time
	confirmed               bool
	endCertain              bool
	explained               bool // it has a reason for its end
}

func (r jobRow) live() bool { return !r.state.Over() }

func active(state wire.JobState) bool { return state == wire.Running || state == wire.Suspended }

// holds reports whether a job known to be running at the given time is this job.
func (r jobRow) holds(running time.Time) bool {
	if r.confirmed && running.Before(r.started.Add(-clockSlack)) {
		return false
	}
	switch {
	case r.live():
		return true
	case r.endCertain:
		return running.Before(r.ended.Add(lateHello))
	default:
		return running.Before(r.ended.Add(longestPause))
	}
}

func (r jobRow) matches(record wire.Record) bool {
	switch {
	case record.StartedAt.IsZero():
		return r.matchesUndated(record)
	case r.started.IsZero(): // last seen pending, or known only by its end
		return r.holds(record.StartedAt)
	case r.confirmed && r.started.Sub(record.StartedAt).Abs() <= StartSlack:
		return true
	case r.confirmed:
		// Grid Engine gives every rerun the same attempt. If the new job's
		// collectors came first they hold this row, and it follows them.
		return r.live() && r.started.Before(record.StartedAt) && r.greeted.After(record.StartedAt)
	default:
		// A collector's start is only a moment at which the job was running.
		tooEarly := r.started.Before(record.StartedAt.Add(-clockSlack))
		tooLate := !record.EndedAt.IsZero() && r.started.After(record.EndedAt.Add(clockSlack))
		return !tooEarly && !tooLate
	}
}

// matchesUndated matches a record with no start: a pending job, or an end from
// a sender that no longer knows the start.
func (r jobRow) matchesUndated(record wire.Record) bool {
	if record.State == wire.Pending {
		return r.live()
	}
	if record.EndedAt.Before(r.started.Add(-clockSlack)) {
		return false
	}
	return r.live() || record.EndedAt.Before(r.ended.Add(longestPause))
}

// next is the job's state once the record is merged. States only go forward, so
// that records may come late; but an inferred end gives way to the scheduler.
func (r jobRow) next(record wire.Record, mayReopen bool) wire.JobState {
	switch reported := record.State; {
	case reported == wire.Pending:
		return r.state
	case r.live():
		return reported
	case reported.Over() && r.state == wire.Ended:
		return reported
	case r.state == wire.Cancelled && record.EndReason == wire.TimeLimit: // Grid Engine first lists it as deleted
		return reported
	case !reported.Over() && mayReopen:
		return reported
	default:
		return r.state
	}
}
