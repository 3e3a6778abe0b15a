package frames

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// ThinnedInterval is the time between the frames of a node that outlive thinning.
const ThinnedInterval = 30 * time.Second

// Tier is one of the two tables that hold history. Each frame is in just one.
type Tier string

// The tiers.
const (
	Thinned Tier = "frames_thinned" // a node's first frame in each ThinnedInterval, and its final one
	Full    Tier = "frames_full"    // all the others
)

func (t Tier) span() time.Duration {
	if t == Thinned {
		return 6 * time.Hour
	}
	return 15 * time.Minute
}

// Partition is a span of one tier.
type Partition struct {
	Tier Tier
	From time.Time
}

const partitionTime = "20060102_1504"

func partitionAt(tier Tier, at time.Time) Partition {
	return Partition{tier, at.UTC().Truncate(tier.span())}
}

// To is the end of the partition's span.
func (p Partition) To() time.Time { return p.From.Add(p.Tier.span()) }

// String is the name of the partition's table.
func (p Partition) String() string { return string(p.Tier) + "_" + p.From.Format(partitionTime) }

// create makes the partition unless it exists. Attaching a table, unlike
// creating it as a partition, does not wait for readers.
func (p Partition) create(ctx context.Context, db *pgxpool.Pool) error {
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, p.String()); err != nil {
			return err
		}
		var exists bool
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid))`,
			p.String()).Scan(&exists)
		if err != nil || exists {
			return err
		}
		_, err = tx.Exec(ctx, fmt.Sprintf(`
			CREATE TABLE %[1]s (LIKE frames INCLUDING STORAGE) WITH (toast_tuple_target = 8160);
			ALTER TABLE %[2]s ATTACH PARTITION %[1]s FOR VALUES FROM ('%[3]s') TO ('%[4]s')`,
			p, p.Tier, p.From.Format(time.RFC3339), p.To().Format(time.RFC3339)))
		return err
	})
	if err != nil {
		return fmt.Errorf("create partition %s: %w", p, err)
	}
	return nil
}

// Drop deletes the partition. Writers queue behind a drop, so it gives up
// quickly if a reader is in the way.
func (p Partition) Drop(ctx context.Context, db *pgxpool.Pool) error {
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SET LOCAL lock_timeout = '500ms'; DROP TABLE IF EXISTS `+p.String())
		if err == nil && p.Tier == Full {
			_, err = tx.Exec(ctx, `UPDATE thinning SET before = greatest(before, $1)`, p.To())
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("drop partition %s: %w", p, err)
	}
	return nil
}

// StoredPartition is a partition that exists.
type StoredPartition struct {
	Partition
	Bytes int64 // with its index
}

// Partitions lists a tier's partitions, oldest first.
func Partitions(ctx context.Context, q postgres.Querier, tier Tier) ([]StoredPartition, error) {
	scan := func(row pgx.CollectableRow) (p StoredPartition, err error) {
		var name string
		if err := row.Scan(&name, &p.Bytes); err != nil {
			return p, err
		}
		p.Tier = tier
		p.From, err = time.Parse(partitionTime, strings.TrimPrefix(name, string(tier)+"_"))
		return p, err
	}
	return postgres.Collect(ctx, q, "list the partitions of "+string(tier), scan, `
		SELECT relname, coalesce(pg_total_relation_size(oid), 0)
		FROM pg_inherits JOIN pg_class ON oid = inhrelid
		WHERE inhparent = $1::text::regclass ORDER BY relname`, string(tier))
}
