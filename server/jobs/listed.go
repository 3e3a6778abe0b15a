package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// A poller's pause grows with the queue. So what waits for a scheduler's word must wait for
// the poller's next listing, and not only for a time.

// briskPoll is the time between the listings of a small queue.
const briskPoll = 6 * time.Second

// ListedAt is the SQL for when the poller of a job j last reported. It is null if there is
// none, or it seems to have stopped.
const ListedAt = `(SELECT listed_at FROM listings
	WHERE (cluster, scheduler) = (j.cluster, j.scheduler) AND listed_at > now() - interval '2 minutes')`

// Scheduled is the SQL that is true of a job j that a scheduler has vouched for, or that is so
// new that its poller has had no chance to.
const Scheduled = `(j.confirmed_at IS NOT NULL OR coalesce(` + ListedAt + ` < j.created_at + interval '6 seconds', false))`

func noteListing(ctx context.Context, db *pgxpool.Pool, listing wire.Listing) error {
	_, err := db.Exec(ctx, `
		INSERT INTO listings VALUES ($1, $2, now()) ON CONFLICT (cluster, scheduler) DO UPDATE SET listed_at = now()`,
		listing.Cluster, listing.Scheduler)
	if err != nil {
		return fmt.Errorf("note the listing of %s: %w", listing.Cluster, err)
	}
	return nil
}

// PollerBehind is how much older the scheduler's last word is, at a time, than brisk polls would leave it.
func (l *Launch) PollerBehind(at time.Time) time.Duration {
	if !l.Scheduled || l.ListedAt == nil {
		return 0
	}
	return max(0, at.Sub(*l.ListedAt)-briskPoll)
}
