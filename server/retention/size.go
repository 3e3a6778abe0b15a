package retention

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// holding is one of the kinds of data that share MaxSize.
type holding struct {
	name  string
	bytes int64
	// shrink deletes the next part, and returns its size: 0 if there is none to spare.
	shrink func() (int64, error)
}

// sweepBySize makes the largest holding give way, again and again, so that a
// flood of one kind does not cost all of the others.
func (k *Keeper) sweepBySize(ctx context.Context, now time.Time) error {
	holdings, err := k.holdings(ctx, now)
	if err != nil {
		return err
	}
	var total int64
	for _, h := range holdings {
		total += h.bytes
	}
	freed := map[string]units.Size{}
	for total > int64(k.config.MaxSize) {
		if len(holdings) == 0 {
			k.log.Warn("running jobs alone pass retention.max_size: raise it, or ingest.beat_interval",
				"size", units.Size(total), "max_size", k.config.MaxSize)
			break
		}
		name, size, err := shrinkLargest(&holdings)
		if err != nil {
			return err
		}
		if total -= size; size > 0 {
			freed[name] += units.Size(size)
		}
	}
	for name, size := range freed {
		k.log.Info("deleted early to stay within retention.max_size", "from", name, "size", size)
	}
	return nil
}

// shrinkLargest drops that holding from the list if it has nothing to spare.
func shrinkLargest(holdings *[]*holding) (name string, freed int64, err error) {
	h := slices.MaxFunc(*holdings, func(a, b *holding) int { return cmp.Compare(a.bytes, b.bytes) })
	freed, err = h.shrink()
	if h.bytes -= freed; freed == 0 {
		*holdings = slices.DeleteFunc(*holdings, func(other *holding) bool { return other == h })
	}
	return h.name, freed, err
}

func (k *Keeper) holdings(ctx context.Context, now time.Time) ([]*holding, error) {
	var holdings []*holding
	for _, tier := range []frames.Tier{frames.Full, frames.Thinned} {
		partitions, err := frames.Partitions(ctx, k.db, tier)
		if err != nil {
			return nil, err
		}
		h := &holding{name: string(tier)}
		for _, p := range partitions {
			h.bytes += p.Bytes
		}
		h.shrink = func() (freed int64, err error) {
			for ; freed == 0 && err == nil && len(partitions) > 0 && !partitions[0].To().After(now); partitions = partitions[1:] {
				freed, err = partitions[0].Bytes, partitions[0].Drop(ctx, k.db)
			}
			return freed, err
		}
		holdings = append(holdings, h)
	}
	h, err := k.outputHolding(ctx)
	return append(holdings, h), err
}

// outputHolding goes by the jobs' accounts: the table's own size does not fall when
// rows are deleted, though their room is used again. Within it, the user who holds the
// most gives way, so nobody loses any while another is further over an equal share.
func (k *Keeper) outputHolding(ctx context.Context) (*holding, error) {
	h := &holding{name: "output"}
	if err := k.db.QueryRow(ctx, `SELECT coalesce(sum(bytes), 0) FROM output_usage`).Scan(&h.bytes); err != nil {
		return nil, fmt.Errorf("measure the stored output: %w", err)
	}
	var users []*holding
	h.shrink = func() (freed int64, err error) {
		if users == nil {
			users, err = k.usersOutput(ctx)
		}
		for err == nil && freed == 0 && len(users) > 0 {
			_, freed, err = shrinkLargest(&users)
		}
		return freed, err
	}
	return h, nil
}

func (k *Keeper) usersOutput(ctx context.Context) ([]*holding, error) {
	scan := func(row pgx.CollectableRow) (*holding, error) {
		jobs := &usersJobs{}
		h := &holding{shrink: func() (int64, error) { return jobs.shrink(ctx, k.db) }}
		return h, row.Scan(&h.name, &h.bytes, &jobs.ids, &jobs.sizes, &jobs.ended)
	}
	return postgres.Collect(ctx, k.db, "list each user's output", scan, `
		SELECT owner, sum(bytes)::bigint,
		       array_agg(id ORDER BY ended_at, bytes DESC), array_agg(bytes ORDER BY ended_at, bytes DESC), count(ended_at)
		FROM jobs JOIN output_usage ON job_id = id WHERE bytes > 0 GROUP BY owner`)
}

// usersJobs are one user's jobs that have output: first those that have ended, oldest first.
type usersJobs struct {
	ids, sizes []int64
	ended      int
}

// shrink removes an ended job's output. With none left, it halves the largest running
// job's, which keeps its start and its latest lines.
func (j *usersJobs) shrink(ctx context.Context, db *pgxpool.Pool) (freed int64, err error) {
	if j.ended > 0 {
		id, size := j.ids[0], j.sizes[0]
		j.ids, j.sizes, j.ended = j.ids[1:], j.sizes[1:], j.ended-1
		return size, RemoveOutput(ctx, db, id, output.Removal{Cause: output.Space})
	}
	for err == nil && freed == 0 && len(j.ids) > 0 {
		i := slices.Index(j.sizes, slices.Max(j.sizes))
		freed, err = output.Shorten(ctx, db, j.ids[i], j.sizes[i]/2)
		if j.sizes[i] -= freed; freed == 0 {
			j.ids, j.sizes = slices.Delete(j.ids, i, i+1), slices.Delete(j.sizes, i, i+1)
		}
	}
	return freed, err
}
