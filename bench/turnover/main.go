// Turnover measures what a server and its Postgres spend on each of many short, simulated
// jobs or launches, and whether that grows as they add up.
//
//	go run ./bench/turnover -tasks 20000 -readers 1000
//	go run ./bench/turnover -launches 8000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/measured"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/ingest"
)

const (
	stretches = 4
	atOnce    = 32
	user      = "simulated"
)

type turnover struct {
	tasks, launches, readers int
	allSeeAll                bool
	profile                  string

	server    *measured.Server
	nodes     *simulated.Server
	scheduler *client.Client
}

func main() {
	var t turnover
	flag.IntVar(&t.tasks, "tasks", 0, "tasks of a Slurm array, each announced, heard twice and ended")
	flag.IntVar(&t.launches, "launches", 0, "launches of one job, which has its page open")
	flag.IntVar(&t.readers, "readers", 0, "readers of the feed: ten see every job, and the others are each a user with none")
	flag.BoolVar(&t.allSeeAll, "all-see-all", false, "send every event to every reader")
	flag.StringVar(&t.profile, "profile", "", "write the server's CPU profile to this file")
	flag.Parse()
	// One node makes all the launches, far faster than a real one could.
	measured.Main(server.Config{Ingest: ingest.Config{RequestRate: 100_000}}, t.run)
}

func (t *turnover) run(ctx context.Context, server *measured.Server) error {
	if (t.tasks > 0) == (t.launches > 0) {
		return errors.New("give either -tasks or -launches")
	}
	t.server, t.nodes = server, simulated.NewServer(server.URL, server.Token)
	t.scheduler = t.nodes.Client()
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	if err := t.startReaders(ctx, group); err != nil {
		return err
	}
	one, what := t.task, "task"
	if t.launches > 0 {
		job, err := t.nodes.Open(ctx, simulated.Spec{Ranks: 1})
		if err != nil {
			return err
		}
		group.Go(func() error { return server.WatchPage(ctx, job.ID, func([]api.RankState) {}) })
		one, what = func(ctx context.Context, i int) error { return play(ctx, job.Another(fmt.Sprint("step-", i))) }, "launch"
	}
	group.Go(func() error {
		defer finish()
		return t.measure(ctx, what, one)
	})
	return group.Wait()
}

func (t *turnover) task(ctx context.Context, i int) error {
	record := wire.Record{
		Cluster: "simulated", Scheduler: "slurm", SchedulerID: fmt.Sprint("7_", i), User: user,
		State: wire.Running, Cores: 1, StartedAt: time.Now(),
	}
	if err := t.announce(ctx, record); err != nil {
		return err
	}
	job, err := t.nodes.Open(ctx, simulated.Spec{Ranks: 1, Greet: true, Scheduler: record.Scheduler, SchedulerID: record.SchedulerID})
	if err != nil {
		return err
	}
	if err := play(ctx, job); err != nil {
		return err
	}
	record.State, record.EndedAt, record.ExitCode = wire.Completed, time.Now(), new(0)
	return t.announce(ctx, record)
}

func (t *turnover) announce(ctx context.Context, record wire.Record) error {
	return t.scheduler.Do(ctx, "POST", "/scheduler/jobs", record, nil)
}

func play(ctx context.Context, job *simulated.Job) error {
	if err := job.Beat(ctx); err != nil {
		return err
	}
	return job.Exit(ctx)
}

// measure takes a stretch to be over when the judge has closed all of its launches.
func (t *turnover) measure(ctx context.Context, what string, one func(context.Context, int) error) error {
	if t.profile != "" {
		if err := t.server.Profile(t.profile); err != nil {
			return err
		}
	}
	each := max(t.tasks, t.launches) / stretches
	for first := 0; first < stretches*each; first += each {
		before, err := t.server.Usage()
		if err != nil {
			return err
		}
		start := time.Now()
		group, within := errgroup.WithContext(ctx)
		group.SetLimit(atOnce)
		for i := range each {
			group.Go(func() error { return one(within, first+i) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		took := time.Since(start)
		if err := t.awaitJudge(ctx); err != nil {
			return err
		}
		after, err := t.server.Usage()
		if err != nil {
			return err
		}
		spent := func(from, to measured.Cost) float64 { return 1000 * (to.CPUSeconds - from.CPUSeconds) / float64(each) }
		server, postgres := spent(before.Server, after.Server), spent(before.Postgres, after.Postgres)
		fmt.Printf("  to %s %-7d %4.0f a second; %.1f ms of CPU each: server %.1f, Postgres %.1f\n",
			what, first+each, float64(each)/took.Seconds(), server+postgres, server, postgres)
	}
	return nil
}

func (t *turnover) awaitJudge(ctx context.Context) error {
	for live := true; live; time.Sleep(100 * time.Millisecond) {
		if err := t.server.DB.QueryRow(ctx, `SELECT EXISTS (SELECT FROM launches WHERE ended_at IS NULL)`).Scan(&live); err != nil {
			return err
		}
	}
	return nil
}
