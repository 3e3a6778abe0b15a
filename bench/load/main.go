// Load measures what a server and its Postgres cost under simulated ranks, how
// soon a heartbeat reaches a job's page, and how much room history takes.
//
//	go run ./bench/load -ranks 100000 -jobs 2000 -lines 50000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/bench/measured"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server"
)

type load struct {
	ranks, jobs, perNode, pages, printers, threads, declared int
	lines                                                    float64
	interval, warmUp, lasting                                time.Duration
	trouble, profile                                         string

	server  *measured.Server
	client  *simulated.Server
	opened  []*simulated.Job
	watches []*stopwatch // of the first jobs, which have a page open
}

func main() {
	var l load
	flag.IntVar(&l.ranks, "ranks", 100_000, "simulated ranks in all")
	flag.IntVar(&l.jobs, "jobs", 1, "jobs that share them")
	flag.IntVar(&l.perNode, "per-node", 128, "ranks on each node, at most")
	flag.IntVar(&l.pages, "pages", 8, "open job pages, at most one a job")
	flag.Float64Var(&l.lines, "lines", 0, "lines of output a second in all, spread evenly")
	flag.IntVar(&l.printers, "printers", 0, "ranks of each node that print; 0 for all, which costs most: a row for each line")
	flag.IntVar(&l.threads, "threads", 0, "threads that each rank lists, to fill frames with rows")
	flag.IntVar(&l.declared, "declared", 0, "ranks that each job says it has, if more than it reports")
	flag.DurationVar(&l.interval, "interval", time.Second, "time between heartbeats")
	flag.DurationVar(&l.warmUp, "warm-up", 10*time.Second, "time before measuring")
	flag.DurationVar(&l.lasting, "for", 30*time.Second, "time to measure")
	flag.StringVar(&l.trouble, "trouble", "healthy", fmt.Sprint("what befalls every job; one of ", simulated.Troubles()))
	flag.StringVar(&l.profile, "profile", "", "write the server's CPU profile to this file")
	flag.Parse()
	measured.Main(server.Config{}, l.run)
}

func (l *load) run(ctx context.Context, server *measured.Server) error {
	if l.jobs < 1 || l.ranks < l.jobs {
		return errors.New("there must be a job, and a rank for each job")
	}
	l.server, l.client = server, simulated.NewServer(server.URL, server.Token)
	if err := l.open(ctx); err != nil {
		return err
	}

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	for i, job := range l.opened {
		group.Go(func() error { return job.Run(ctx) })
		if i < len(l.watches) {
			group.Go(func() error { return server.WatchPage(ctx, job.ID, l.watches[i].see) })
		}
	}
	group.Go(func() error {
		defer finish()
		return l.measure(ctx)
	})
	return group.Wait()
}

// open says hello for every job, and lets each node report once.
func (l *load) open(ctx context.Context) error {
	l.opened = make([]*simulated.Job, l.jobs)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range l.jobs {
		spec := simulated.Spec{
			Ranks: l.ranks / l.jobs, RanksPerNode: l.perNode, Interval: l.interval, LinesPerSecond: l.lines / float64(l.jobs),
			Trouble: simulated.Trouble(l.trouble), TroubleAfter: -time.Minute, Printers: l.printers, Declared: l.declared,
		}
		if l.threads > 0 {
			spec.Edit = l.addThreads()
		} else if i < l.pages && spec.Trouble == simulated.Healthy {
			watch := &stopwatch{ranksPerNode: l.perNode, unseen: map[int][]stamped{}}
			l.watches, spec.Edit = append(l.watches, watch), watch.stamp
		}
		group.Go(func() (err error) {
			if l.opened[i], err = l.client.Open(ctx, spec); err != nil {
				return err
			}
			return l.opened[i].Beat(ctx)
		})
	}
	return group.Wait()
}

func (l *load) addThreads() func(int, *wire.Frame) {
	threads := make([]wire.Thread, l.threads)
	return func(_ int, frame *wire.Frame) {
		for i := range frame.Ranks {
			frame.Ranks[i].Detail.Full, frame.Ranks[i].Detail.Threads = true, threads
		}
	}
}
