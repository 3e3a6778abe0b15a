package retention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// perSweep bounds the jobs or launches that one step of a sweep takes on.
const perSweep = 5000

// sweepByAge takes every step even if one fails.
func (k *Keeper) sweepByAge(ctx context.Context, now time.Time) error {
	c := k.config
	return errors.Join(
		k.dropPartitions(ctx, frames.Full, now.Add(-c.EveryHeartbeat)),
		k.dropPartitions(ctx, frames.Thinned, now.Add(-c.Heartbeats)),
		k.forgetRanks(ctx, now.Add(-c.Heartbeats)),
		k.expireOutput(ctx, now.Add(-c.Output)),
		k.deleteJobs(ctx, now.Add(-c.Jobs)),
		frames.Prune(ctx, k.db),
		events.Prune(ctx, k.db, c.Events),
	)
}

// forEachOld does work on the ids that a query finds from before a time.
func (k *Keeper) forEachOld(ctx context.Context, action, sql string, before time.Time, work func(id int64) error) error {
	if err := postgres.ForEachID(ctx, k.db, work, sql, before, perSweep); err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

func (k *Keeper) dropPartitions(ctx context.Context, tier frames.Tier, before time.Time) error {
	partitions, err := frames.Partitions(ctx, k.db, tier)
	for _, p := range partitions {
		if err == nil && !p.To().After(before) {
			err = p.Drop(ctx, k.db)
		}
	}
	return err
}

// forgetRanks deletes the last frames and the ranks of old launches. Their
// verdicts, nodes and incidents stay.
func (k *Keeper) forgetRanks(ctx context.Context, before time.Time) error {
	const old = `
		SELECT id FROM launches l
		WHERE ended_at < $1 AND (SELECT true FROM ranks WHERE launch_id = l.id LIMIT 1)
		LIMIT $2`
	return k.forEachOld(ctx, "delete the ranks of old launches", old, before, func(id int64) error {
		if err := frames.ForgetLatest(ctx, k.db, id); err != nil {
			return err
		}
		return jobs.ForgetRanks(ctx, k.db, id)
	})
}

// holdsOutput is true of a job j, with its row u of usage if it has one, that may have
// output or copies of it. One that never flushed a line can have some in its stacks.
const holdsOutput = `coalesce(u.bytes > 0 OR NOT u.cleared, EXISTS (
	SELECT FROM launches l JOIN stack_requests r ON r.launch_id = l.id WHERE l.job_id = j.id))`

func (k *Keeper) expireOutput(ctx context.Context, before time.Time) error {
	const old = `
		SELECT id FROM jobs j LEFT JOIN output_usage u ON job_id = id
		WHERE (ended_at < $1 OR u.expired AND NOT u.cleared) AND ` + holdsOutput + ` ORDER BY ended_at LIMIT $2`
	return k.forEachOld(ctx, "delete old output", old, before, func(id int64) error { return RemoveOutput(ctx, k.db, id, output.Removal{Cause: output.Age}) })
}

// deleteJobs leaves a job that still has output: no constraint would take that along. Its usage must be stored, too.
func (k *Keeper) deleteJobs(ctx context.Context, before time.Time) error {
	const old = `
		SELECT id FROM jobs j LEFT JOIN output_usage u ON job_id = id
		WHERE ended_at < $1 AND (in_usage OR started_at IS NULL) AND NOT ` + holdsOutput + ` LIMIT $2`
	return k.forEachOld(ctx, "delete old jobs", old, before, func(id int64) error { return jobs.Delete(ctx, k.db, id) })
}
