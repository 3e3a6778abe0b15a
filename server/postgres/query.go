package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Collect returns a query's rows. Its error starts with the action, such as "list tokens".
func Collect[T any](ctx context.Context, q Querier, action string, row pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := q.Query(ctx, sql, args...)
	found, err := pgx.CollectRows(rows, row)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", action, err)
	}
	return found, nil
}

// ForEachID runs a query for ids to its end, and then work for each, up to the first error.
func ForEachID(ctx context.Context, q Querier, work func(id int64) error, sql string, args ...any) error {
	rows, _ := q.Query(ctx, sql, args...)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	for i := 0; err == nil && i < len(ids); i++ {
		err = work(ids[i])
	}
	return err
}

// JSON is a value as jsonb takes it, with U+FFFD for NUL. The value must be one
// that can always be marshalled.
func JSON(value any) json.RawMessage {
	text, _ := json.Marshal(value)
	// Escaped backslashes go first, so that what follows one is not taken for an escape.
	text = bytes.ReplaceAll(text, []byte(`\\`), []byte(`\u005c`))
	return bytes.ReplaceAll(text, []byte(`\u0000`), []byte(`\ufffd`))
}
