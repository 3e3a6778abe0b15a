// Simulate puts jobs of simulated ranks on a running server, until Ctrl-C.
//
//	go run ./bench/simulate -ranks 100000 -trouble skipped -culprit 61234
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/bench/simulate/simulated"
	"github.com/rankwatch/rankwatch/internal/endpoint"
)

func main() {
	var spec simulated.Spec
	jobs := flag.Int("jobs", 1, "number of jobs")
	lasting := flag.Duration("for", 0, "end the jobs after this long; 0 for never")
	culprit := flag.Int("culprit", 0, "the rank at fault")
	flag.StringVar(&spec.Name, "name", "simulated", "name of the jobs")
	flag.StringVar(&spec.User, "user", "simulated", "owner of the jobs, with an admin's token")
	flag.IntVar(&spec.Ranks, "ranks", 1080, "ranks in each job")
	flag.IntVar(&spec.RanksPerNode, "per-node", 128, "ranks on each node")
	flag.DurationVar(&spec.Interval, "interval", time.Second, "time between heartbeats")
	flag.Float64Var(&spec.LinesPerSecond, "lines", 5, "lines of output a second from each job")
	flag.BoolVar(&spec.Greet, "greet", true, "each rank prints a line at the start and at the trouble")
	flag.DurationVar(&spec.History, "history", 0, "first send this much backlog")
	flag.StringVar((*string)(&spec.Trouble), "trouble", "healthy", fmt.Sprint("one of ", simulated.Troubles()))
	flag.DurationVar(&spec.TroubleAfter, "after", 5*time.Second, "when the trouble starts; negative for in the past")
	flag.Parse()
	spec.Culprit = int32(*culprit)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if *lasting > 0 {
		time.AfterFunc(*lasting, stop)
	}
	if err := simulate(ctx, *jobs, spec); err != nil {
		fmt.Fprintln(os.Stderr, "simulate:", err)
		os.Exit(1)
	}
}

func simulate(ctx context.Context, jobs int, spec simulated.Spec) error {
	target, err := endpoint.Resolve(os.Getenv)
	if err != nil {
		return err
	}
	server := simulated.NewServer(target.URL, target.Token)
	server.UseTLS(target.TLS)
	group, ctx := errgroup.WithContext(ctx)
	for range jobs {
		job, err := server.Open(ctx, spec)
		if err != nil {
			return err
		}
		fmt.Printf("%s/jobs/%d: %d simulated ranks, %s\n", target.URL, job.ID, spec.Ranks, spec.Trouble)
		group.Go(func() error {
			if err := job.Run(ctx); err != nil {
				return err
			}
			ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
			defer cancel()
			return job.End(ending)
		})
	}
	return group.Wait()
}
