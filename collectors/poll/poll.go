// Package poll tells the server what a scheduler knows, every few seconds, and
// carries out the policy's orders. It runs where the scheduler's commands are.
package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Unless an interval is set, the pause between two polls is within these bounds. It is longer
// the more jobs there are, and the longer the scheduler takes to list them.
const (
	shortestPause, longestPause = 5 * time.Second, 30 * time.Second
	pauseForEachJob             = 300 * time.Microsecond
	pauseOverListing            = 20
)

const (
	minInterval   = 100 * time.Millisecond
	reportTimeout = 2 * time.Minute // for the server, whose first listing may be long
)

// Config names one cluster to poll.
type Config struct {
	Scheduler wire.Scheduler `yaml:"scheduler"`
	// Cluster replaces the scheduler's own name for the cluster.
	Cluster  string        `yaml:"cluster"`
	Interval time.Duration `yaml:"interval"`
}

// Validate reports a setting that cannot work.
func (c Config) Validate() error {
	if _, ok := all.Named(c.Scheduler); !ok {
		return fmt.Errorf("cannot poll %q: the schedulers are %s", c.Scheduler, english.WordSeries(all.Names(), "and"))
	}
	if c.Interval != 0 && c.Interval < minInterval {
		return fmt.Errorf("a poll's interval must be at least %s, not %s", minInterval, c.Interval)
	}
	return nil
}

// Server is reached over HTTP, or directly from inside `serve`.
type Server interface {
	Report(context.Context, wire.Listing) (wire.Receipt, error)
	Settle(ctx context.Context, order int64, outcome wire.Outcome) error
}

// Poller polls one cluster.
type Poller struct {
	config    Config
	scheduler scheduler.Client
	server    Server
	log       *slog.Logger
	tracker   tracker
	listing   time.Duration // how long the last took
}

// New returns a poller for a valid config.
func New(config Config, server Server, log *slog.Logger) *Poller {
	s, _ := all.Named(config.Scheduler)
	return &Poller{config: config, scheduler: s.NewClient(), server: server, log: log.With("scheduler", config.Scheduler)}
}

// Run polls until ctx ends. It outlasts any trouble, and logs each once.
func (p *Poller) Run(ctx context.Context) error {
	trouble := "not begun"
	for {
		err := p.Once(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil && trouble != "":
			p.log.Info("polling", "cluster", p.config.Cluster)
			trouble = ""
		case err != nil && err.Error() != trouble:
			p.log.Warn("poll failed, and will be tried again", "error", err)
			trouble = err.Error()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(p.pause()):
		}
	}
}

func (p *Poller) pause() time.Duration {
	earned := max(time.Duration(len(p.tracker.last))*pauseForEachJob, pauseOverListing*p.listing)
	return cmp.Or(p.config.Interval, min(max(earned, shortestPause), longestPause))
}

// Once reports one listing, and carries out the orders that answer it.
func (p *Poller) Once(ctx context.Context) (err error) {
	if p.config.Cluster == "" {
		if p.config.Cluster, err = p.scheduler.Cluster(ctx); err != nil {
			return err
		}
	}
	asked := time.Now()
	listed, err := p.scheduler.Jobs(ctx)
	if p.listing = time.Since(asked); err != nil {
		return err
	}
	finished, unread := p.scheduler.Finished(ctx) // without them, jobs still end
	receipt, err := p.report(ctx, p.tracker.observe(listed, finished, time.Now()))
	if err != nil {
		return err
	}
	p.tracker.delivered()

	troubles := []error{unread}
	for _, reason := range receipt.Refused {
		troubles = append(troubles, errors.New(reason))
	}
	for _, id := range receipt.AddressesWanted {
		if job, listed := p.tracker.latest(id); listed {
			to, err := p.scheduler.MailTo(ctx, id)
			job.MailTo, troubles = &to, append(troubles, err)
			if err == nil {
				p.tracker.sendAgain(job)
			}
		}
	}
	for _, order := range receipt.Actions {
		troubles = append(troubles, p.obey(ctx, order))
	}
	return errors.Join(troubles...)
}

func (p *Poller) report(ctx context.Context, jobs []wire.Record) (wire.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	for i := range jobs {
		jobs[i].Cluster = p.config.Cluster
	}
	return p.server.Report(ctx, wire.Listing{Cluster: p.config.Cluster, Scheduler: p.config.Scheduler, Jobs: jobs})
}
