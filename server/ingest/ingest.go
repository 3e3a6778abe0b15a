// Package ingest takes what collectors send and commits it to Postgres.
//
// A request is checked whole before any of it is stored, and answered only once
// it is committed, so a collector may always send it again. Heartbeats and
// output go through separate lanes: a flood of output delays no heartbeat.
package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/share"
)

// Config bounds what collectors may send. A field that is zero has its default.
type Config struct {
	// OutputQuota is how much of one job's output is kept.
	OutputQuota units.Size `yaml:"output_quota"`
	// OutputRate is how many bytes of one job's output are taken a second,
	// after a burst of four times as many.
	OutputRate units.Size `yaml:"output_rate"`
	// BeatInterval asks all collectors to beat no faster than this.
	BeatInterval time.Duration `yaml:"beat_interval"`
	// RequestRate is how many requests one node of one job may make a second.
	RequestRate int `yaml:"request_rate"`
}

const (
	defaultOutputQuota = 256 * units.MB
	defaultOutputRate  = 32 * units.MB
	defaultRequestRate = 200
	maxBeatInterval    = time.Minute

	// The memory that requests in progress may hold.
	bodyMemory   = 128 << 20
	outputMemory = 128 << 20
	// One user may hold this part of each.
	usersPart = 4

	trimInterval = time.Second
)

// Validate reports a setting that is out of range.
func (c Config) Validate() error {
	switch {
	case c.OutputQuota != 0 && c.OutputQuota < units.MB:
		return errors.New("output_quota must be at least 1MB")
	case c.OutputRate != 0 && c.OutputRate < 2*units.MB:
		return errors.New("output_rate must be at least 2MB")
	case c.BeatInterval < 0 || c.BeatInterval > maxBeatInterval:
		return fmt.Errorf("beat_interval must be between 0 and %s", maxBeatInterval)
	case c.RequestRate < 0:
		return errors.New("request_rate must not be negative")
	}
	return nil
}

// Ingest serves the routes that collectors report to.
type Ingest struct {
	// Notices, if it is set before Run, gives those that go with the answers to a job's batches.
	Notices func(jobID int64) []wire.Notice

	db     *pgxpool.Pool
	auth   *auth.Authenticator
	config Config
	log    *slog.Logger
	name   string // of this server's pulse

	checkers     *share.Line[wire.Checker] // one a core, which bounds the work of decoding
	bodyMemory   *share.Pool
	outputMemory *share.Pool
	hellos       *limiters[string]
	requests     *limiters[sender]
	outputRates  *limiters[int64]

	registry *registry
	frames   *lane[frames.Frame]
	output   *lane[output.Chunk]
	clock    clock
	throttle throttle
	metrics  *metrics

	complaints rate.Sometimes // keeps an outage from logging a line for every request
	failures   atomic.Int64   // since the last of them
}

// New returns an Ingest. Its routes answer once Run is running.
func New(db *pgxpool.Pool, guard *auth.Authenticator, config Config, log *slog.Logger) *Ingest {
	config.OutputQuota = cmp.Or(config.OutputQuota, defaultOutputQuota)
	config.OutputRate = cmp.Or(config.OutputRate, defaultOutputRate)
	config.RequestRate = cmp.Or(config.RequestRate, defaultRequestRate)
	in := &Ingest{
		db: db, auth: guard, config: config, log: log, name: rand.Text(),

		checkers:     share.NewLine[wire.Checker](runtime.GOMAXPROCS(0)),
		bodyMemory:   share.New(bodyMemory, bodyMemory/usersPart),
		outputMemory: share.New(outputMemory, outputMemory/usersPart),
		hellos:       newLimiters[string](helloRate, helloBurst),
		requests:     newLimiters[sender](config.RequestRate, 2*config.RequestRate),
		outputRates:  newLimiters[int64](int(config.OutputRate), 4*int(config.OutputRate)),

		complaints: rate.Sometimes{Interval: 10 * time.Second},
		registry:   newRegistry(db),
		frames:     newLane(frames.NewWriter(db).Store),
		output:     newLane(output.NewWriter(db).Append),
	}
	in.metrics = newMetrics(in.interval)
	return in
}

// Mount adds the routes.
func (in *Ingest) Mount(router chi.Router) {
	router.With(in.auth.Require(auth.OpenJob)).Post(wire.PathHello, in.answer(in.hello))
	router.With(in.auth.Require(auth.Report)).Post(wire.PathBatch, in.answer(in.batch))
	router.With(in.auth.Require(auth.Report)).Post(wire.PathEnd, in.answer(in.end))
}

// Run commits what the routes receive until ctx ends.
func (in *Ingest) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	workers.Go(func() { in.frames.run(ctx) })
	workers.Go(func() { in.output.run(ctx) })
	workers.Go(func() { loop.Run(ctx, in.log, "record the pulse", nil, loop.Every(frames.PulseInterval, in.pulse)) })
	workers.Go(func() { loop.Run(ctx, in.log, "trim output", nil, loop.Every(trimInterval, in.trim)) })
	workers.Wait()
	return nil
}

func (in *Ingest) trim(ctx context.Context) error {
	return output.Trim(ctx, in.db, int64(in.config.OutputQuota))
}

// pulse tells the judges whether silence can be believed, and sets our clock
// and the collectors' interval.
func (in *Ingest) pulse(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	before := in.interval()
	keptUp := in.throttle.review(time.Now(), max(in.frames.busyFor(), in.output.busyFor()))
	if after := in.interval(); after != before {
		in.log.Warn("the load has changed the least interval between heartbeats", "interval", after)
	}
	asked := time.Now()
	now, err := frames.Pulse(ctx, in.db, in.name, keptUp)
	if err != nil {
		in.throttle.fail()
		return err
	}
	in.clock.set(asked, now, time.Now())
	return nil
}

// interval is the least time between heartbeats that collectors are asked for.
func (in *Ingest) interval() time.Duration {
	return max(in.config.BeatInterval, in.throttle.interval())
}
