// Package read answers every query that is made for a person or their program. Each
// call takes who is asking, and finds nothing that they may not see: another's job is
// "not found", in the very words used for one that does not exist. The API, the feed,
// the pages and the reports only present what it returns.
package read

import (
	"cmp"
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/views"
)

// Page sizes.
const (
	defaultLimit = 100
	MaxLimit     = 10_000
)

// Reader reads one database.
type Reader struct {
	db      *pgxpool.Pool
	views   *views.Source
	columns *lru.Cache[instant, column] // of timelines
}

// New returns a reader.
func New(db *pgxpool.Pool, source *views.Source) *Reader {
	columns, _ := lru.New[instant, column](columnsKept) // fails only on a size below 1
	return &Reader{db, source, columns}
}

// Page picks a part of a list.
type Page struct {
	Before int64 // only what follows this key, which is an id unless the list says otherwise
	Offset int   // for a list that has no such key
	Limit  int
}

func (p Page) size() int { return min(cmp.Or(max(p.Limit, 0), defaultLimit), MaxLimit) }

// sql asks for a row too many, which shows whether there are more.
func (p Page) sql() string { return fmt.Sprintf(" LIMIT %d OFFSET %d", p.size()+1, max(p.Offset, 0)) }

// queryPage makes a page of the rows that Page.sql lets through in a statement.
func queryPage[T any](ctx context.Context, r *Reader, what string, p Page, sql string, args ...any) (page []T, more bool, err error) {
	rows, err := query[T](ctx, r, what, sql, args...)
	return rows[:min(len(rows), p.size())], len(rows) > p.size(), err
}

// query returns rows whose columns are named as T's fields. Its error says what was being read.
func query[T any](ctx context.Context, r *Reader, what, sql string, args ...any) ([]T, error) {
	return postgres.Collect(ctx, r.db, "read "+what, pgx.RowToStructByName[T], sql, args...)
}

func first[T any](rows []T, err error, format string, args ...any) (row T, _ error) {
	if len(rows) == 0 {
		return row, cmp.Or(err, notFound(format, args...))
	}
	return rows[0], err
}

func notFound(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), problem.ErrNotFound)
}
