package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// watch prints a line of figures at even steps, until the time is up or ctx ends.
func (s *soak) watch(ctx context.Context, lasting time.Duration) error {
	fmt.Printf("%8s %6s %10s %12s %12s %11s %10s %10s %6s\n",
		"time", "jobs", "server MB", "Postgres MB", "descriptors", "history MB", "tables MB", "dead rows", "false")
	tick := time.Tick(max(lasting/reports, time.Second))
	for range reports {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		if err := s.printLine(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// printLine shows history apart: it goes by whole partitions, so it rises and
// falls in steps, while the other tables should level off. Dead rows depend on
// whether autovacuum has come by since retention's last sweep.
func (s *soak) printLine(ctx context.Context) error {
	usage, err := s.server.Usage()
	if err != nil {
		return err
	}
	var historyMB, tablesMB float64
	var dead int64
	err = s.server.DB.QueryRow(ctx, `
		SELECT coalesce(sum(pg_total_relation_size(relid)) FILTER (WHERE starts_with(relname, 'frames_')), 0) / 1e6,
		       sum(pg_total_relation_size(relid)) FILTER (WHERE NOT starts_with(relname, 'frames')) / 1e6, sum(n_dead_tup)
		FROM pg_stat_user_tables`).Scan(&historyMB, &tablesMB, &dead)
	if err != nil {
		return fmt.Errorf("measure the tables: %w", err)
	}
	fmt.Printf("%8s %6d %10.0f %12.0f %12d %11.1f %10.1f %10d %6d\n", time.Since(s.started).Round(time.Second), s.jobs(),
		usage.Server.MemoryMB, usage.Postgres.MemoryMB, usage.Server.Descriptors, historyMB, tablesMB, dead, s.falseIncidents.Load())
	return nil
}

func (s *soak) conclude(ctx context.Context) error {
	fmt.Println("the largest tables at the end:")
	rows, _ := s.server.DB.Query(ctx, `
		SELECT relname, pg_total_relation_size(relid) / 1e6, n_live_tup, n_dead_tup FROM pg_stat_user_tables ORDER BY 2 DESC LIMIT 6`)
	var name string
	var mb float64
	var live, dead int64
	_, err := pgx.ForEachRow(rows, []any{&name, &mb, &live, &dead}, func() error {
		fmt.Printf("  %-30s %7.1f MB %9d live rows %9d dead\n", name, mb, live, dead)
		return nil
	})
	if err != nil {
		return fmt.Errorf("measure the tables: %w", err)
	}
	fmt.Printf("%d heartbeats and %d lines; %d requests sent again\n", s.client.Heartbeats.Load(), s.client.Lines.Load(), s.client.Retries.Load())
	for kind, name := range kindNames {
		fmt.Printf("%d %s; ", s.played[kind].Load(), name)
	}
	fmt.Printf("%d false incidents or crashes; %d missed\n", s.falseIncidents.Load(), s.missed.Load())
	if s.falseIncidents.Load()+s.missed.Load() > 0 {
		return errors.New("not every job was judged rightly")
	}
	return nil
}
