package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	// absenceGrace spares a job that was announced after the listing was taken.
	absenceGrace = time.Minute
	maxRefusals  = 10
)

// MereClaim is the SQL that is true of a job that is known only from its owner.
const MereClaim = `(confirmed_at IS NULL AND (watched OR unwatched_reason <> ''))`

// listedRow is a live row, in the terms of a record.
type listedRow struct {
	id      int64
	record  wire.Record
	named   bool
	settled bool // the scheduler has known of it for longer than absenceGrace
}

// Reconcile merges a listing of all of a cluster's jobs, and ends those that
// the scheduler once knew and no longer lists. Only what has changed is written.
// A bad record does not hold the others up; the first few reasons are returned.
func Reconcile(ctx context.Context, db *pgxpool.Pool, listing wire.Listing) (refused []string, err error) {
	if err := listing.Check(all.Names()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	unlisted, err := liveRows(ctx, db, listing)
	if err != nil {
		return nil, fmt.Errorf("read the live jobs of %s: %w", listing.Cluster, err)
	}
	for _, record := range listing.Jobs {
		record.Cluster, record.Scheduler = listing.Cluster, listing.Scheduler
		row, known := unlisted[keyOf(record)]
		delete(unlisted, keyOf(record))
		if known && row.agrees(record) {
			continue
		}
		_, err := announce(ctx, db, record, true)
		if err != nil && !errors.Is(err, ErrInvalid) {
			return nil, err
		}
		if err != nil && len(refused) < maxRefusals {
			refused = append(refused, fmt.Sprintf("job %.40q: %v", record.SchedulerID, err))
		}
	}
	for _, row := range unlisted {
		if !row.settled {
			continue
		}
		if err := End(ctx, db, row.id, wire.Ended, nil); err != nil {
			return nil, err
		}
	}
	return refused, noteListing(ctx, db, listing)
}

// liveRows leaves out mere claims: a poller that may not see a job must not end it.
func liveRows(ctx context.Context, db *pgxpool.Pool, listing wire.Listing) (map[key]listedRow, error) {
	rows, _ := db.Query(ctx, `
		SELECT id, named, coalesce(confirmed_at, created_at) < now() - $3::interval,
		       scheduler_id, attempt, owner, name, account, partition, state, nodes, cores,
		       coalesce(extract(epoch FROM time_limit), 0)::bigint, started_at, mail_to
		FROM jobs
		WHERE cluster = $1 AND scheduler = $2 AND run_key = '' AND ended_at IS NULL AND NOT `+MereClaim,
		listing.Cluster, listing.Scheduler, absenceGrace)
	live := map[key]listedRow{}
	row := listedRow{record: wire.Record{Cluster: listing.Cluster, Scheduler: listing.Scheduler}}
	r := &row.record
	_, err := pgx.ForEachRow(rows, []any{
		&row.id, &row.named, &row.settled, &r.SchedulerID, &r.Attempt, &r.User, &r.Name, &r.Account, &r.Partition,
		&r.State, &r.Nodes, &r.Cores, &r.TimeLimitS, orZero(&r.StartedAt), &r.MailTo,
	}, func() error {
		live[keyOf(*r)] = row
		return nil
	})
	return live, err
}

// agrees reports whether merging the record would change nothing.
func (s listedRow) agrees(news wire.Record) bool {
	old := s.record
	return old.State == news.State && old.StartedAt.Equal(news.StartedAt) &&
		(s.named || keeps(old.Name, label(news.Name))) &&
		keeps(old.Account, label(news.Account)) && keeps(old.Partition, label(news.Partition)) &&
		keeps(old.Cores, news.Cores) && keeps(old.TimeLimitS, news.TimeLimitS) &&
		(news.MailTo == nil || old.MailTo != nil && *old.MailTo == *news.MailTo) &&
		(len(news.Nodes) == 0 || slices.Equal(old.Nodes, shortHosts(news.Nodes)))
}

func keeps[T comparable](old, news T) bool {
	var unsaid T
	return news == old || news == unsaid
}

// maxAddressesWanted bounds a poller's extra questions to its scheduler in one poll.
const maxAddressesWanted = 20

// AddressesWanted lists the cluster's jobs that mail is waiting about, if the scheduler has
// not been asked where it goes. The tasks of an array share an address.
func AddressesWanted(ctx context.Context, db *pgxpool.Pool, listing wire.Listing) ([]string, error) {
	return postgres.Collect(ctx, db, "list the jobs that need an address", pgx.RowTo[string], `
		SELECT (array_agg(j.scheduler_id ORDER BY j.id DESC))[1] FROM chat_outbox o JOIN jobs j ON j.id = o.job_id
		WHERE o.done_at IS NULL AND o.owner IS NOT NULL AND j.cluster = $1 AND j.scheduler = $2 AND j.confirmed_at IS NOT NULL
		GROUP BY coalesce(o.array_id, j.id::text) HAVING count(j.mail_to) = 0 LIMIT $3`, listing.Cluster, listing.Scheduler, maxAddressesWanted)
}
