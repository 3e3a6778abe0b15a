// Package retention keeps the database within stated ages and a stated size.
// Heartbeats go first, then output; a job and its incidents stay longest.
package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/loop"
)

const (
	day           = 24 * time.Hour
	sweepInterval = time.Minute
)

// Config says how long things are kept. A field that is zero has its default.
type Config struct {
	// EveryHeartbeat is how long before heartbeats are thinned.
	EveryHeartbeat time.Duration `yaml:"every_heartbeat"`
	// Heartbeats is how long thinned ones are kept.
	Heartbeats time.Duration `yaml:"heartbeats"`
	// Output counts from the end of its job.
	Output time.Duration `yaml:"output"`
	// Events is how far back the feed can replay.
	Events time.Duration `yaml:"events"`
	// Jobs counts from a job's end, and covers its verdicts and incidents.
	Jobs time.Duration `yaml:"jobs"`
	// MaxSize bounds the history of heartbeats and the output together.
	MaxSize units.Size `yaml:"max_size"`
}

func (c Config) withDefaults() Config {
	c.Jobs = cmp.Or(c.Jobs, 365*day)
	c.Heartbeats = cmp.Or(c.Heartbeats, min(max(14*day, c.EveryHeartbeat), c.Jobs))
	c.EveryHeartbeat = cmp.Or(c.EveryHeartbeat, min(6*time.Hour, c.Heartbeats))
	c.Output = cmp.Or(c.Output, min(30*day, c.Jobs))
	c.Events = cmp.Or(c.Events, 30*day)
	c.MaxSize = cmp.Or(c.MaxSize, 20*units.GB)
	return c
}

// ageInterval is how often ages are looked at. That reads a year of jobs, so it
// is done no more often than the shortest of the times calls for.
func (c Config) ageInterval() time.Duration {
	return min(c.EveryHeartbeat, c.Output, c.Events, 6*time.Hour) / 36
}

// Validate reports times that contradict each other, or a size too small to work.
func (c Config) Validate() error {
	switch c = c.withDefaults(); {
	case min(c.EveryHeartbeat, c.Heartbeats, c.Output, c.Events, c.Jobs) < time.Minute:
		return errors.New("each time of retention must be at least 1m")
	case c.EveryHeartbeat > c.Heartbeats:
		return fmt.Errorf("every_heartbeat (%s) is longer than heartbeats (%s)", c.EveryHeartbeat, c.Heartbeats)
	case max(c.Heartbeats, c.Output) > c.Jobs:
		return fmt.Errorf("heartbeats and output cannot be kept longer than their jobs (%s)", c.Jobs)
	case c.MaxSize < 10*units.MB:
		return errors.New("max_size must be at least 10MB")
	}
	return nil
}

// Keeper deletes what is too old or too much.
type Keeper struct {
	db     *pgxpool.Pool
	config Config
	log    *slog.Logger
	agedAt time.Time // of the last sweep by age that succeeded
}

// New returns a Keeper.
func New(db *pgxpool.Pool, config Config, log *slog.Logger) *Keeper {
	return &Keeper{db: db, config: config.withDefaults(), log: log}
}

// Run sweeps once a minute until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	loop.Run(ctx, k.log, "apply retention", nil, func(ctx context.Context) (time.Duration, error) { return sweepInterval, k.Sweep(ctx) })
	return nil
}

// Sweep applies the limits once, unless another server is doing so.
func (k *Keeper) Sweep(ctx context.Context) error {
	// The transaction only holds the lock. The work commits step by step beside it.
	lock, err := k.db.Begin(ctx)
	if err != nil {
		return fmt.Errorf("start a sweep: %w", err)
	}
	defer func() { _ = lock.Rollback(ctx) }()
	var ours bool
	var now time.Time
	if err := lock.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock(hashtextextended('retention', 0)), now()`).Scan(&ours, &now); err != nil {
		return fmt.Errorf("start a sweep: %w", err)
	}
	if !ours {
		return nil
	}
	stored := k.storeUsage(ctx)
	if now.Sub(k.agedAt) >= k.config.ageInterval() {
		if err = k.sweepByAge(ctx, now); err == nil {
			k.agedAt = now
		}
	}
	return errors.Join(stored, err, k.sweepBySize(ctx, now))
}

// storeUsage gives way to the limit on size, as an upgraded database may have a year of jobs to store.
func (k *Keeper) storeUsage(ctx context.Context) (err error) {
	for start, more := time.Now(), true; more && time.Since(start) < sweepInterval; {
		more, err = jobs.StoreUsage(ctx, k.db)
	}
	return err
}
