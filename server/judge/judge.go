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
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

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
	// ranksAtOnce bounds how many ranks' frames are in memory, unless one launch has more.
	ranksAtOnce = 20_000
)

// Judge judges launches.
type Judge struct {
	db    *pgxpool.Pool
	log   *slog.Logger
	views *views.Source

	// The rest belongs to Run.
	id        string
	trackers  map[int64]*tracker // by launch
	leasedAt  time.Time
	renewedAt time.Time
	busyAt    time.Time
	sweptAt   time.Time
}

// New returns a judge that does nothing until Run.
func New(db *pgxpool.Pool, source *views.Source, log *slog.Logger) *Judge {
	return &Judge{db: db, log: log, views: source, id: rand.Text(), trackers: map[int64]*tracker{}}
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
		if took < quickRound && len(j.trackers) > 0 {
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

	if time.Since(j.busyAt) < 2*longestRest {
		// Collectors that have been slowed down have nothing new to say each second.
		launches = slices.DeleteFunc(launches, func(s jobs.Launch) bool {
			t := j.trackers[s.ID]
			return t != nil && time.Now().Before(t.restsUntil)
		})
	}
	var errs []error
	for len(launches) > 0 {
		n, ranks := 0, 0
		for ; n < len(launches) && ranks < ranksAtOnce; n++ {
			ranks += launches[n].Size
		}
		errs = append(errs, j.judgeApart(ctx, launches[:n]), j.renew(ctx))
		launches = launches[n:]
	}
	return errors.Join(append(errs, j.sweep(ctx))...)
}

// judgeApart judges launches together, and halves the batch on an error so that
// one launch with bad data cannot keep the others from being judged.
func (j *Judge) judgeApart(ctx context.Context, launches []jobs.Launch) error {
	err := j.judgeTogether(ctx, launches)
	if err == nil || len(launches) == 1 || j.db.Ping(ctx) != nil {
		return err
	}
	if err := j.loadTrackers(ctx, launches); err != nil {
		return err
	}
	half := len(launches) / 2
	return errors.Join(j.judgeApart(ctx, launches[:half]), j.judgeApart(ctx, launches[half:]))
}

func (j *Judge) judgeTogether(ctx context.Context, launches []jobs.Launch) error {
	ids := make([]int64, len(launches))
	for i, s := range launches {
		ids[i] = s.ID
	}
	// The clock is read first: a slow read must not make frames look old.
	now, heardSince, err := frames.Clock(ctx, j.db)
	if err != nil {
		return err
	}
	nodes, err := frames.Latest(ctx, j.db, ids...)
	if err != nil {
		return err
	}
	var updates []*update
	large := map[int64]views.View{}
	for _, s := range launches {
		t := j.trackers[s.ID]
		if t == nil {
			continue
		}
		launch := views.Input(s, nodes[s.ID], heardSince)
		t.restsUntil = time.Now().Add(min(views.BeatInterval(launch)/2, longestRest))
		launch.Differences = j.differences(ctx, s.ID, t.incident, now)
		j.views.AddOthers(ctx, &launch, s.JobID)
		view := t.observe(launch, now, j.views.Limits(s))
		if len(view.States) >= views.LargeLaunch {
			large[s.ID] = view.Detached()
		}
		if u := t.decide(s, view); u != nil {
			j.addLastOutput(ctx, u)
			j.addMemory(ctx, u, s.StartedAt)
			updates = append(updates, u)
		}
	}
	for batch := range slices.Chunk(updates, updatesAtOnce) {
		if err := j.write(ctx, batch); err != nil {
			// The trackers are now ahead of the database, and must be read again.
			for _, u := range updates {
				delete(j.trackers, u.launchID)
			}
			return err
		}
	}
	for launchID, view := range large {
		j.views.Offer(launchID, view)
	}
	return nil
}
