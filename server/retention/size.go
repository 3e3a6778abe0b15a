package retention

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/bytesize"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
)

// holding is one of the kinds of data that share MaxSize.
type holding struct {
	name  string
	bytes int64
	spare []portion // what may be deleted, oldest first
}

type portion struct {
	bytes  int64
	delete func() error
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
	freed := map[string]bytesize.Size{}
	for total > int64(k.config.MaxSize) {
		h := largest(holdings)
		if h == nil {
			k.log.Warn("running jobs alone pass retention.max_size: raise it, or ingest.beat_interval, or lower ingest.output_quota",
				"size", bytesize.Size(total), "max_size", k.config.MaxSize)
			break
		}
		oldest := h.spare[0]
		if err := oldest.delete(); err != nil {
			return err
		}
		h.spare, h.bytes, total = h.spare[1:], h.bytes-oldest.bytes, total-oldest.bytes
		freed[h.name] += bytesize.Size(oldest.bytes)
	}
	for name, size := range freed {
		k.log.Info("deleted early to stay within retention.max_size", "from", name, "size", size)
	}
	return nil
}

// largest returns nil if none has anything to spare.
func largest(holdings []*holding) (found *holding) {
	for _, h := range holdings {
		if len(h.spare) > 0 && (found == nil || h.bytes > found.bytes) {
			found = h
		}
	}
	return found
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
			if !p.To().After(now) {
				h.spare = append(h.spare, portion{p.Bytes, func() error { return p.Drop(ctx, k.db) }})
			}
		}
		holdings = append(holdings, h)
	}
	h, err := k.outputHolding(ctx)
	return append(holdings, h), err
}

// outputHolding goes by the jobs' accounts: the table's own size does not fall
// when rows are deleted, though their room is used again.
func (k *Keeper) outputHolding(ctx context.Context) (*holding, error) {
	h := &holding{name: "output"}
	if err := k.db.QueryRow(ctx, `SELECT coalesce(sum(bytes), 0) FROM output_usage`).Scan(&h.bytes); err != nil {
		return nil, fmt.Errorf("measure the stored output: %w", err)
	}
	rows, _ := k.db.Query(ctx, `
		SELECT id, bytes FROM jobs JOIN output_usage ON job_id = id
		WHERE ended_at IS NOT NULL AND bytes > 0 ORDER BY ended_at LIMIT $1`, perSweep)
	var err error
	h.spare, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (p portion, err error) {
		var id int64
		err = row.Scan(&id, &p.bytes)
		p.delete = func() error { return output.Expire(ctx, k.db, id) }
		return p, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the output of ended jobs: %w", err)
	}
	return h, nil
}
