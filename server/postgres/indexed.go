package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// settingsSQL takes 'off', or NULL to go back to the defaults. A disabled plan
// is given a huge cost, which must not set off compiling.
const settingsSQL = `SELECT set_config('enable_seqscan', $1, true), set_config('enable_bitmapscan', $1, true), set_config('jit', $1, true)`

// IndexedQuery must walk an index whatever Postgres believes about its table.
//
// A job can grow from no rows to millions between two runs of ANALYZE. A plan
// made for the small table, such as reading all of it for each rank, then costs
// seconds at every call, just when the server is busiest.
type IndexedQuery struct {
	sql  string
	args []any
}

// ForEachRow is pgx.ForEachRow for the query, in one round trip.
func (query IndexedQuery) ForEachRow(ctx context.Context, q Querier, scans []any, visit func() error) error {
	var batch pgx.Batch
	batch.Queue(settingsSQL, "off")
	batch.Queue(query.sql, query.args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, scans, visit)
		return err
	})
	batch.Queue(settingsSQL, nil) // q may be a transaction that goes on
	return q.SendBatch(ctx, &batch).Close()
}

// Scan runs a query that returns one row.
func (query IndexedQuery) Scan(ctx context.Context, q Querier, scans ...any) error {
	return query.ForEachRow(ctx, q, scans, func() error { return nil })
}

// Exec runs a query that returns no rows.
func (query IndexedQuery) Exec(ctx context.Context, q Querier) error { return query.Scan(ctx, q) }

// Indexed returns the query for a statement and its arguments.
func Indexed(sql string, args ...any) IndexedQuery { return IndexedQuery{sql, args} }
