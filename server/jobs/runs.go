package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// sameRunWithin is how far from the start of a launch that is over a node's run can have begun, and be a part of it.
const sameRunWithin = time.Minute

// FindLaunch finds or makes the launch that a node knows by a key. A run joins the launch of its name that
// began nearest to it in time, of those that lack its first rank and are later than the node's last.
func FindLaunch(ctx context.Context, db *pgxpool.Pool, jobID int64, key, host, command string, started time.Time) (id int64, err error) {
	name, rank, isRun := wire.SplitRun(key)
	if !isRun {
		return AddLaunch(ctx, db, jobID, key, command, started)
	}
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($2, $1))`, jobID, name); err != nil {
			return err
		}
		err := tx.QueryRow(ctx, `SELECT launch_id FROM launch_runs WHERE (job_id, key, node) = ($1, $2, $3)`, jobID, key, host).Scan(&id)
		if !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		err = tx.QueryRow(ctx, `
			WITH named AS (
				SELECT id, started_at, ended_at, EXISTS (SELECT FROM launch_runs WHERE launch_id = l.id AND node = $3) AS has_node
				FROM launches l WHERE job_id = $1 AND starts_with(key, $2 || '#')
			)
			SELECT id FROM named
			WHERE id >= (SELECT coalesce(max(id), 0) FROM named WHERE has_node)
			  AND NOT EXISTS (SELECT FROM ranks WHERE launch_id = id AND rank = $4)
			  AND (ended_at IS NULL OR NOT has_node AND started_at BETWEEN $5::timestamptz - $6::interval AND $5::timestamptz + $6::interval)
			ORDER BY abs(extract(epoch FROM started_at - $5::timestamptz)) LIMIT 1`, jobID, name, host, rank, started, sameRunWithin).Scan(&id)
		if errors.Is(err, pgx.ErrNoRows) {
			id, err = AddLaunch(ctx, tx, jobID, key+"."+wire.ShortHost(host), command, started)
		}
		if err == nil {
			_, err = tx.Exec(ctx, `INSERT INTO launch_runs (job_id, key, node, launch_id) VALUES ($1, $2, $3, $4)`, jobID, key, host, id)
		}
		return err
	})
	return id, err
}
