// Package judge acts on diagnoses.
package judge

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/diagnose"
)

// Config holds the thresholds for jobs that set none of their own.
type Config struct {
	StallAfter time.Duration `yaml:"stall_after"`
	HungAfter  time.Duration `yaml:"hung_after"`
}

// Judge judges launches.
type Judge struct {
	db     *pgxpool.Pool
	config Config
	log    *slog.Logger
}

// New returns a judge that does nothing until Run.
func New(db *pgxpool.Pool, config Config, log *slog.Logger) *Judge {
	return &Judge{db: db, config: config, log: log}
}

// Run judges until ctx ends.
func (j *Judge) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// View is a launch at one moment. It is shared, so it must not be changed.
type View struct {
	Launch  diagnose.Launch
	Verdict diagnose.Verdict
	States  []diagnose.RankState // by rank
	At      time.Time
}

// View returns a launch as it is now, for the zero time, or as it was at the given time.
func (j *Judge) View(context.Context, int64, time.Time) (View, error) {
	return View{}, errors.New("view a launch: no frames are stored yet")
}
