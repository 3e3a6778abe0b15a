// Soak keeps simulated jobs coming and going on a real server with a short
// retention, and shows whether memory, descriptors and tables stay flat. It
// fails if any job is misjudged: there are hangs, crashes, idle jobs and arrays among the healthy.
//
//	go run ./bench/soak -for 1h
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/bench/measured"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/server"
)

const (
	stallAfter = 10 * time.Second
	keepFor    = 3 * time.Minute
	reports    = 12
)

func main() {
	lasting := flag.Duration("for", time.Minute, "how long to run")
	slots := flag.Int("jobs", 20, "jobs that run at once")
	flag.Parse()
	var config server.Config
	config.StallAfter, config.Retention.Jobs, config.Retention.Events = stallAfter, keepFor, keepFor
	measured.Main(config, func(ctx context.Context, server *measured.Server) error {
		return run(ctx, server, *lasting, *slots)
	})
}

func run(ctx context.Context, server *measured.Server, lasting time.Duration, slots int) error {
	s := &soak{server: server, client: simulated.NewServer(server.URL, server.Token), started: time.Now()}
	fmt.Printf("%d simulated jobs at a time for %s; stalled after %s; everything kept for %s\n", slots, lasting, stallAfter, keepFor)

	running, finish := context.WithCancel(ctx)
	defer finish()
	group, running := errgroup.WithContext(running)
	for range slots {
		group.Go(func() error { return s.fillSlot(running) })
	}
	group.Go(func() error {
		defer finish()
		return s.watch(running, lasting)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return s.conclude(context.WithoutCancel(ctx))
}
