package events

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/postgres"
)

// After returns up to limit events that follow the given id, in order. Ids have
// no holes, so if the first is not after+1, those between have been pruned.
func After(ctx context.Context, q postgres.Querier, after int64, limit int) ([]Event, error) {
	return postgres.Collect(ctx, q, fmt.Sprint("read events after ", after), pgx.RowTo[Event], `
		SELECT body || jsonb_build_object('id', id) FROM events WHERE id > $1 ORDER BY id LIMIT $2`, after, limit)
}

// LastID is the id of the newest event, or 0 if there has been none.
func LastID(ctx context.Context, q postgres.Querier) (int64, error) {
	var id int64
	if err := q.QueryRow(ctx, `SELECT last_id FROM event_counter`).Scan(&id); err != nil {
		return 0, fmt.Errorf("read the last event id: %w", err)
	}
	return id, nil
}

// Prune deletes events older than keep, from the start of the log only. The
// newest always stays, so that a reader can tell that it has missed some.
func Prune(ctx context.Context, q postgres.Querier, keep time.Duration) error {
	_, err := q.Exec(ctx, `
		DELETE FROM events
		WHERE id <= (SELECT max(id) FROM events WHERE at < now() - $1::interval)
		  AND id < (SELECT last_id FROM event_counter)`, keep)
	if err != nil {
		return fmt.Errorf("prune events: %w", err)
	}
	return nil
}
