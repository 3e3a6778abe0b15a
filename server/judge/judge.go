// Package judge acts on diagnoses. Every second it diagnoses the launches of the
// jobs that this server holds a lease on, and records what has changed: verdicts,
// incidents with their events, and the ends of launches and jobs.
//
// A docket (docket.go) decides, and is pure; record.go writes. All that a docket
// remembers and Postgres does not is how long a change has lasted and the
// stragglers' counts, so any server can take over from any other.
package judge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/frames"
)

// The thresholds of a server that is told none.
const (
	DefaultStallAfter = 30 * time.Second
	DefaultHungAfter  = 10 * time.Minute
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

// Config holds the thresholds for jobs that set none of their own.
type Config struct {
	StallAfter time.Duration `yaml:"stall_after"`
	HungAfter  time.Duration `yaml:"hung_after"`
}

// Validate refuses thresholds that heartbeats a second apart cannot serve.
func (c Config) Validate() error {
	if c.StallAfter != 0 && c.StallAfter < time.Second {
		return errors.New("stall_after must be at least 1s")
	}
	if c.HungAfter < 0 {
		return errors.New("hung_after must not be negative")
	}
	return nil
}

// Judge judges launches.
type Judge struct {
	db     *pgxpool.Pool
	config Config
	log    *slog.Logger
	views  *viewCache

	// The rest belongs to Run.
	id        string
	dockets   map[int64]*docket // by launch
	leasedAt  time.Time
	renewedAt time.Time
	busyAt    time.Time
	sweptAt   time.Time
}

// New returns a judge. View works at once; nothing is recorded until Run.
func New(db *pgxpool.Pool, config Config, log *slog.Logger) *Judge {
	config.StallAfter = cmp.Or(config.StallAfter, DefaultStallAfter)
	config.HungAfter = cmp.Or(config.HungAfter, DefaultHungAfter)
	return &Judge{db: db, config: config, log: log, views: newViewCache(), id: rand.Text(), dockets: map[int64]*docket{}}
}

// Run judges until ctx ends, and outlasts any outage of the database.
func (j *Judge) Run(ctx context.Context) error {
	defer j.resign(ctx)
	failing := false
	for {
		start := time.Now()
		err := j.round(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && !failing {
			j.log.Error("cannot judge jobs; trying again every second", "error", err)
		} else if err == nil && failing {
			j.log.Info("judging jobs again")
		}
		failing = err != nil
		j.views.sweep()

		took, wait := time.Since(start), period
		if took >= busyRound {
			j.busyAt = time.Now()
		}
		if took < quickRound && len(j.dockets) > 0 {
			wait = quickPeriod
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(wait-took, took/4)):
		}
	}
}

func (j *Judge) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	if err := j.keepLeases(ctx); err != nil {
		return err
	}
	subjects, err := j.leasedSubjects(ctx)
	if err != nil {
		return err
	}
	live := make(map[int64]bool, len(subjects))
	for _, s := range subjects {
		live[s.launchID] = true
	}
	maps.DeleteFunc(j.dockets, func(id int64, _ *docket) bool { return !live[id] })
	if err := j.openDockets(ctx, subjects); err != nil {
		return err
	}

	if time.Since(j.busyAt) < 2*longestRest {
		// Collectors that have been slowed down have nothing new to say each second.
		subjects = slices.DeleteFunc(subjects, func(s subject) bool {
			d := j.dockets[s.launchID]
			return d != nil && time.Now().Before(d.restsUntil)
		})
	}
	var errs []error
	for len(subjects) > 0 {
		n, ranks := 0, 0
		for ; n < len(subjects) && ranks < ranksAtOnce; n++ {
			ranks += subjects[n].size
		}
		errs = append(errs, j.judgeApart(ctx, subjects[:n]), j.renew(ctx))
		subjects = subjects[n:]
	}
	return errors.Join(append(errs, j.sweep(ctx))...)
}

// judgeApart judges launches together, and halves the batch on an error so that
// one launch with bad data cannot keep the others from being judged.
func (j *Judge) judgeApart(ctx context.Context, subjects []subject) error {
	err := j.judgeTogether(ctx, subjects)
	if err == nil || len(subjects) == 1 || j.db.Ping(ctx) != nil {
		return err
	}
	if err := j.openDockets(ctx, subjects); err != nil {
		return err
	}
	half := len(subjects) / 2
	return errors.Join(j.judgeApart(ctx, subjects[:half]), j.judgeApart(ctx, subjects[half:]))
}

func (j *Judge) judgeTogether(ctx context.Context, subjects []subject) error {
	ids := make([]int64, len(subjects))
	for i, s := range subjects {
		ids[i] = s.launchID
	}
	// The clock is read first: a slow read must not make frames look old.
	now, heardSince, err := j.clock(ctx)
	if err != nil {
		return err
	}
	nodes, err := frames.Latest(ctx, j.db, ids...)
	if err != nil {
		return err
	}
	var rulings []*ruling
	large := map[int64]View{}
	for _, s := range subjects {
		d := j.dockets[s.launchID]
		if d == nil {
			continue
		}
		launch := s.launch(nodes[s.launchID], heardSince)
		d.restsUntil = time.Now().Add(min(beatInterval(launch)/2, longestRest))
		launch.Differences = j.differences(ctx, s.launchID, d.incident, now)
		view := d.see(launch, now, s.limits(j.config))
		if len(view.States) >= ranksAtOnce {
			large[s.launchID] = view.detached()
		}
		if r := d.consider(s, view); r != nil {
			j.addLastOutput(ctx, r)
			rulings = append(rulings, r)
		}
	}
	for batch := range slices.Chunk(rulings, rulingsAtOnce) {
		if err := j.record(ctx, batch); err != nil {
			// The dockets are now ahead of the database, and must be read again.
			for _, r := range rulings {
				delete(j.dockets, r.launchID)
			}
			return err
		}
	}
	for launchID, view := range large {
		j.views.offer(launchID, view)
	}
	return nil
}
