package judge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
)

const sweepEvery = 3 * time.Second

// sweep undoes the presumed ends that news has proved wrong, has jobs follow their
// launches, and ends mutes. All are safe to repeat, so every server does it.
func (j *Judge) sweep(ctx context.Context) error {
	if time.Since(j.sweptAt) < sweepEvery {
		return nil
	}
	j.sweptAt = time.Now()
	reopened := pgx.BeginFunc(ctx, j.db, func(tx pgx.Tx) error { return reopen(ctx, tx) })
	now, heardSince, err := frames.Clock(ctx, j.db)
	if err == nil {
		err = jobs.Sweep(ctx, j.db, now.Sub(heardSince))
	}
	if err = errors.Join(reopened, err); err != nil {
		return fmt.Errorf("review the presumed ends of launches and jobs: %w", err)
	}
	return pgx.BeginFunc(ctx, j.db, func(tx pgx.Tx) error { return EndMutes(ctx, tx) })
}

// reopen also reopens the incident that ended with each launch, so that one hang
// stays one incident. A policy's clock starts again.
func reopen(ctx context.Context, tx pgx.Tx) error {
	ids, endedAt, err := jobs.ReopenLaunches(ctx, tx)
	if err != nil || len(ids) == 0 {
		return err
	}
	rows, _ := tx.Query(ctx, `
		UPDATE incidents i SET resolved_at = NULL, resolution = NULL, hung_at = NULL, proved_at = NULL
		FROM unnest($1::bigint[], $2::timestamptz[]) l (id, ended_at)
		WHERE i.launch_id = l.id AND i.resolution = 'ended' AND i.resolved_at = l.ended_at
		RETURNING $3::text, i.job_id, i.id, 0, ''`, ids, endedAt, events.IncidentChanged)
	news, err := pgx.CollectRows(rows, pgx.RowToStructByPos[events.Change])
	if err != nil {
		return err
	}
	return events.Append(ctx, tx, news...)
}
