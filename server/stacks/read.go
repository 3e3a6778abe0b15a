package stacks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// Latest returns the last tree that was taken of a launch between two times, or nil. A zero
// time is no bound. One with no stack in it, taken as the job died, does not hide an earlier one.
func Latest(ctx context.Context, q postgres.Querier, launchID int64, from, to time.Time) (*stacktree.Tree, error) {
	return readTree(ctx, q, "launch_id = $1 AND created_at >= $2 AND ($3 OR created_at <= $4)", launchID, from, to.IsZero(), to)
}

// OfIncident returns the tree that was taken when an incident opened, or nil.
func OfIncident(ctx context.Context, q postgres.Querier, incidentID int64) (*stacktree.Tree, error) {
	return readTree(ctx, q, "incident_id = $1", incidentID)
}

// Differences returns the ranks that stood out when a launch's open incident began.
func Differences(ctx context.Context, q postgres.Querier, launchID int64) ([]stacktree.Difference, error) {
	return readJSON[[]stacktree.Difference](ctx, q, `
		SELECT r.differences FROM incidents i JOIN stack_requests r ON r.incident_id = i.id
		WHERE i.launch_id = $1 AND i.resolved_at IS NULL AND r.finished_at IS NOT NULL`, launchID)
}

func readTree(ctx context.Context, q postgres.Querier, condition string, args ...any) (*stacktree.Tree, error) {
	return readJSON[*stacktree.Tree](ctx, q, `
		SELECT tree FROM stack_requests WHERE `+condition+` AND finished_at IS NOT NULL ORDER BY has_stacks DESC, id DESC LIMIT 1`, args...)
}

// readJSON returns the zero value if the query finds no row.
func readJSON[T any](ctx context.Context, q postgres.Querier, query string, args ...any) (value T, err error) {
	var text []byte
	err = q.QueryRow(ctx, query, args...).Scan(&text)
	if errors.Is(err, pgx.ErrNoRows) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		return value, fmt.Errorf("read stacks: %w", err)
	}
	return value, nil
}
