package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
)

// timeReads times, once each, the queries behind the first job's page.
func (l *load) timeReads(ctx context.Context) error {
	db := l.server.DB
	var id int64
	var started time.Time
	if err := db.QueryRow(ctx, `SELECT id, started_at FROM launches WHERE job_id = $1`, l.opened[0].ID).Scan(&id, &started); err != nil {
		return fmt.Errorf("find the first job's launch: %w", err)
	}
	rank, age := int32(l.ranks/l.jobs/2), time.Since(started)
	all, one := output.Select(db, id, nil, 0), output.Select(db, id, &rank, 0)
	for _, read := range []struct {
		name string
		run  func() (any, error)
	}{
		{"latest frames", func() (any, error) { return frames.Latest(ctx, db, id) }},
		{"replay of one moment", func() (any, error) { return frames.At(ctx, db, id, started.Add(age/2)) }},
		{"a rank's chart, 300 steps", func() (any, error) { return frames.RankHistory(ctx, db, id, rank, started, started.Add(age), age/300) }},
		{"merged tail", func() (any, error) { return all.Tail(ctx, output.Query{}) }},
		{"one rank's tail", func() (any, error) { return one.Tail(ctx, output.Query{}) }},
		{"search that finds nothing", func() (any, error) { return all.Search(ctx, "segfault", 0, 0) }},
		{"folded output", func() (any, error) { return all.Fold(ctx, 200) }},
	} {
		begun := time.Now()
		if _, err := read.run(); err != nil {
			return err
		}
		row(read.name, "%.0f ms", time.Since(begun).Seconds()*1000)
	}
	return nil
}
