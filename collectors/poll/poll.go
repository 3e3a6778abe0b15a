// Package poll tells the server what a scheduler knows, every few seconds, and
// carries out the policy's orders. It runs where the scheduler's commands are.
package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// DefaultInterval is the pause between two polls.
const DefaultInterval = 5 * time.Second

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
		case <-time.After(cmp.Or(p.config.Interval, DefaultInterval)):
		}
	}
}

// Once reports one listing, and carries out the orders that answer it.
func (p *Poller) Once(ctx context.Context) (err error) {
	if p.config.Cluster == "" {
		if p.config.Cluster, err = p.scheduler.Cluster(ctx); err != nil {
			return err
		}
	}
	listed, err := p.scheduler.Jobs(ctx)
	if err != nil {
		return err
	}
	finished, unread := p.scheduler.Finished() // without them, jobs still end
	receipt, err := p.report(ctx, p.tracker.observe(listed, finished, time.Now()))
	if err != nil {
		return err
	}
	p.tracker.delivered()

	troubles := []error{unread}
	for _, reason := range receipt.Refused {
		troubles = append(troubles, errors.New(reason))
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

func (p *Poller) obey(ctx context.Context, order wire.ActionOrder) error {
	outcome := p.act(ctx, order)
	p.log.Info("policy", "action", order.Action, "job", order.SchedulerID, "user", order.User,
		"outcome", outcome.State, "detail", outcome.Detail)

	// The audit record needs the outcome even if the poller is being stopped.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := p.server.Settle(ctx, order.ID, outcome); err != nil {
		return fmt.Errorf("report on the order to %s job %s: %w", order.Action, order.SchedulerID, err)
	}
	return nil
}

// act looks again first, because the commands take only an id, and that may
// have passed to another run since the listing.
func (p *Poller) act(ctx context.Context, order wire.ActionOrder) wire.Outcome {
	jobs, err := p.scheduler.Jobs(ctx)
	if err != nil {
		return wire.Outcome{State: wire.ActionFailed, Detail: err.Error()}
	}
	job, objection := target(order, jobs)
	if objection != "" {
		return wire.Outcome{State: wire.ActionRefused, Detail: objection}
	}
	if err := p.scheduler.Act(ctx, order.Action, job); err != nil {
		return wire.Outcome{State: wire.ActionFailed, Detail: err.Error()}
	}
	return wire.Outcome{State: wire.ActionDone}
}

// target finds the run that an order is for, or says why it must be left alone.
func target(order wire.ActionOrder, jobs []wire.Record) (job wire.Record, objection string) {
	i := slices.IndexFunc(jobs, func(job wire.Record) bool { return job.SchedulerID == order.SchedulerID })
	if i < 0 {
		return job, "the scheduler no longer lists it"
	}
	switch job = jobs[i]; {
	case job.User != order.User:
		return job, "the id is now another user's"
	case job.Attempt != order.Attempt || !job.StartedAt.Equal(order.StartedAt):
		return job, "the id is now a later run's"
	case job.State != wire.Running:
		return job, "it is " + string(job.State)
	}
	return job, ""
}
