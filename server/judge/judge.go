// Package judge writes verdicts and incidents. Every second it diagnoses the launches
// of the jobs that this server holds a lease on, and stores what has changed.
//
// A tracker (tracker.go) decides, and is pure; write.go writes. All that a tracker
// remembers and Postgres does not is how long a change has lasted and the
// counts behind a summary, so any server can take over from any other.
package judge

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/views"
)

const (
	// A round that takes little is repeated between heartbeats, for prompt verdicts.
	quickRound  = 20 * time.Millisecond
	quickPeriod = 500 * time.Millisecond
	period      = time.Second
	// After a round that takes long, a launch rests for half its beat interval.
	busyRound   = 250 * time.Millisecond
	longestRest = 8 * time.Second
	// roundTimeout keeps a database that does not answer from ending all judging.
	roundTimeout = 30 * time.Second
)

// Judge judges launches.
type Judge struct {
	db    *pgxpool.Pool
	log   *slog.Logger
	views *views.Source

	judgedAllAt atomic.Pointer[time.Time]

	// The rest belongs to Run.
	budget    time.Duration // of each user in a round
	behind    bool          // the last round put launches off
	id        string
	trackers  map[int64]*tracker // by launch
	leasedAt  time.Time
	renewedAt time.Time
	busyAt    time.Time
	sweptAt   time.Time
}

// New returns a judge that does nothing until Run.
func New(db *pgxpool.Pool, source *views.Source, log *slog.Logger) *Judge {
	j := &Judge{db: db, log: log, views: source, budget: userBudget, id: rand.Text(), trackers: map[int64]*tracker{}}
	j.noteLag()
	return j
}

// Run judges until ctx ends.
func (j *Judge) Run(ctx context.Context) error {
	defer j.releaseLeases(ctx)
	loop.Run(ctx, j.log, "judge jobs", nil, func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		err := j.round(ctx)
		j.views.Sweep()
		took, wait := time.Since(start), period
		if took >= busyRound {
			j.busyAt = time.Now()
		}
		if j.behind {
			wait = 0
		} else if took < quickRound && len(j.trackers) > 0 {
			wait = quickPeriod
		}
		return max(wait-took, took/4), err
	})
	return nil
}

func (j *Judge) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	if err := j.keepLeases(ctx); err != nil {
		return err
	}
	launches, err := j.leasedLaunches(ctx)
	if err != nil {
		return err
	}
	live := make(map[int64]bool, len(launches))
	for _, s := range launches {
		live[s.ID] = true
	}
	maps.DeleteFunc(j.trackers, func(id int64, _ *tracker) bool { return !live[id] })
	if err := j.loadTrackers(ctx, launches); err != nil {
		return err
	}

	var errs []error
	q := j.newQueue(slices.Clone(launches))
	for batch := q.next(j.ranksOf); len(batch) > 0; batch = q.next(j.ranksOf) {
		errs = append(errs, j.judgeApart(ctx, q, batch), j.renew(ctx))
	}
	j.behind = len(q.putOff) > 0
	j.noteLag()
	return errors.Join(append(errs, j.disownOverdue(ctx, launches), j.sweep(ctx))...)
}

// judgeApart judges launches together, and halves the batch on an error so that
// one launch with bad data cannot keep the others from being judged.
func (j *Judge) judgeApart(ctx context.Context, q *queue, launches []jobs.Launch) error {
	err := j.judgeTogether(ctx, q, launches)
	if err == nil || len(launches) == 1 || j.db.Ping(ctx) != nil {
		return err
	}
	if err := j.loadTrackers(ctx, launches); err != nil {
		return err
	}
	half := len(launches) / 2
	return errors.Join(j.judgeApart(ctx, q, launches[:half]), j.judgeApart(ctx, q, launches[half:]))
}

func (j *Judge) judgeTogether(ctx context.Context, q *queue, launches []jobs.Launch) error {
	ids := make([]int64, len(launches))
	for i, s := range launches {
		ids[i] = s.ID
	}
	// The clock is read first: a slow read must not make frames look old.
	now, heardSince, err := frames.Clock(ctx, j.db)
	if err != nil {
		return err
	}
	var updates []*update
	var began time.Time
	large := map[int64]views.View{}
	err = frames.EachLatest(ctx, j.db, ids, func(i int) bool {
		t := j.trackers[ids[i]]
		if began = time.Now(); t == nil || !q.admits(launches[i]) {
			return false
		}
		t.triedAt = began
		return true
	}, func(i int, nodes []diagnose.Node) {
		s, t := launches[i], j.trackers[ids[i]]
		launch := views.Input(s, nodes, heardSince)
		launch.Differences = j.differences(ctx, s.ID, t.incident, now)
		j.views.AddOthers(ctx, &launch, s.JobID)
		view := t.observe(launch, now, j.views.Limits(s))
		if t.reported = launch.Reported(); t.reported >= views.LargeLaunch {
			large[s.ID] = view.Detached()
		}
		if u := t.decide(s, view); u != nil {
			j.addLastOutput(ctx, u)
			j.addMemory(ctx, u, s.StartedAt)
			updates = append(updates, u)
		}
		t.judgedAt, t.restsUntil = began, time.Now().Add(min(views.BeatInterval(launch)/2, longestRest))
		q.spent[s.Owner] += time.Since(began)
	})
	// What was decided before a failure is written all the same, as the trackers count on it.
	if err := errors.Join(err, j.writeAll(ctx, updates)); err != nil {
		return err
	}
	for launchID, view := range large {
		j.views.Offer(launchID, view)
	}
	return nil
}

// disownOverdue takes back the health of launches that have long gone unjudged.
func (j *Judge) disownOverdue(ctx context.Context, launches []jobs.Launch) error {
	launches = slices.DeleteFunc(launches, func(s jobs.Launch) bool {
		t := j.trackers[s.ID]
		return t == nil || time.Since(t.judgedAt) < overdueAfter || t.published.Health != api.OK
	})
	if len(launches) == 0 {
		return nil
	}
	now, _, err := frames.Clock(ctx, j.db)
	if err != nil {
		return err
	}
	updates := make([]*update, len(launches))
	for i, s := range launches {
		updates[i] = j.trackers[s.ID].disown(s, now)
	}
	return j.writeAll(ctx, updates)
}
