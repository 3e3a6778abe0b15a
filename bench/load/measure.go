package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/bench/measured"
)

// reading is every counter at one moment.
type reading struct {
	at time.Time
	measured.Usage
	heartbeats, lines, retries          int64
	historyBytes, outputBytes, walBytes int64
	incidents                           int
	latencies                           []time.Duration // since the reading before
}

func (l *load) read(ctx context.Context) (r reading, err error) {
	r.at, r.heartbeats, r.lines, r.retries = time.Now(), l.client.Heartbeats.Load(), l.client.Lines.Load(), l.client.Retries.Load()
	for _, watch := range l.watches {
		r.latencies = append(r.latencies, watch.take()...)
	}
	err = l.server.DB.QueryRow(ctx, `
		SELECT (SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('frames')), pg_total_relation_size('output'),
		       pg_current_wal_lsn() - '0/0', (SELECT count(*) FROM incidents)`).Scan(&r.historyBytes, &r.outputBytes, &r.walBytes, &r.incidents)
	if err != nil {
		return r, fmt.Errorf("measure the database: %w", err)
	}
	r.Usage, err = l.server.Usage()
	return r, err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (l *load) measure(ctx context.Context) error {
	if err := pause(ctx, l.warmUp); err != nil {
		return err
	}
	if l.profile != "" {
		if err := l.server.Profile(l.profile); err != nil {
			return err
		}
	}
	first, err := l.read(ctx)
	if err != nil {
		return err
	}
	peak, err := l.peakMemory(ctx)
	if err != nil {
		return err
	}
	last, err := l.read(ctx)
	if err == nil {
		l.report(first, last, peak)
	}
	return err
}

// peakMemory waits out the measurement, and returns the sample with the most memory.
func (l *load) peakMemory(ctx context.Context) (peak measured.Usage, err error) {
	const samples = 6
	for range samples {
		if err := pause(ctx, l.lasting/samples); err != nil {
			return peak, err
		}
		u, err := l.server.Usage()
		if err != nil {
			return peak, err
		}
		if u.Server.MemoryMB+u.Postgres.MemoryMB > peak.Server.MemoryMB+peak.Postgres.MemoryMB {
			peak = u
		}
	}
	return peak, nil
}

func row(name, format string, args ...any) {
	fmt.Printf("  %-26s %s\n", name, fmt.Sprintf(format, args...))
}

func (l *load) report(first, last reading, peak measured.Usage) {
	seconds := last.at.Sub(first.at).Seconds()
	cores := func(from, to measured.Cost) float64 { return (to.CPUSeconds - from.CPUSeconds) / seconds }
	server, postgres := cores(first.Server, last.Server), cores(first.Postgres, last.Postgres)
	heartbeats, lines := float64(last.heartbeats-first.heartbeats), float64(last.lines-first.lines)

	fmt.Printf("%d simulated ranks (%s) in %d jobs, up to %d a node, beating every %s, over %.0f s\n",
		l.ranks, l.trouble, l.jobs, l.perNode, l.interval, seconds)
	row("heartbeats taken", "%.0f a second, of %.0f offered", heartbeats/seconds, float64(l.ranks)/l.interval.Seconds())
	row("CPU", "%.2f cores: server %.2f, Postgres %.2f (the generator took %.2f more)",
		server+postgres, server, postgres, cores(first.Generator, last.Generator))
	row("memory at its peak", "%.0f MB: server %.0f, Postgres %.0f", peak.Server.MemoryMB+peak.Postgres.MemoryMB, peak.Server.MemoryMB, peak.Postgres.MemoryMB)
	if n := len(last.latencies); n > 0 {
		slices.Sort(last.latencies)
		row("heartbeat to page", "p50 %.2f s, p99 %.2f s (%d heartbeats of nodes, on the websockets of %d pages)",
			last.latencies[n/2].Seconds(), last.latencies[n*99/100].Seconds(), n, len(l.watches))
	}
	row("stored history", "%.1f bytes a rank heartbeat, indexes included", float64(last.historyBytes-first.historyBytes)/heartbeats)
	if lines > 0 {
		row("output taken", "%.0f lines a second, of %.0f offered; %.0f bytes stored a line", lines/seconds, l.lines, float64(last.outputBytes-first.outputBytes)/lines)
	}
	row("write-ahead log", "%.1f MB a second", float64(last.walBytes-first.walBytes)/1e6/seconds)
	row("requests sent again", "%d", last.retries-first.retries)
	if asked := time.Duration(l.client.Interval.Load()); asked > 0 {
		row("told to slow down", "to a beat every %s", asked)
	}
	row("incidents", "%d", last.incidents)
}
