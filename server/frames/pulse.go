package frames

import (
	"context"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	// PulseInterval is how often each server calls Pulse.
	PulseInterval = 500 * time.Millisecond
	// pulseMissed is how long after its last pulse a server counts as down.
	pulseMissed = 2500 * time.Millisecond
)

// Pulse records that a server is taking frames, and whether it has kept up with
// them since its last pulse. The first after an outage records that. It returns the database's time.
func Pulse(ctx context.Context, q postgres.Querier, server string, keptUp bool) (now time.Time, err error) {
	err = q.QueryRow(ctx, `
		WITH outage AS (
			INSERT INTO outages SELECT max(beat_at), now() FROM ingest_pulses HAVING max(beat_at) < now() - $3::interval
			ON CONFLICT DO NOTHING)
		INSERT INTO ingest_pulses AS p (server, since, beat_at) VALUES ($1, now(), now())
		ON CONFLICT (server) DO UPDATE SET
			since = CASE WHEN $2 AND p.beat_at > now() - $3::interval THEN p.since ELSE now() END,
			beat_at = now()
		RETURNING clock_timestamp()`, server, keptUp, pulseMissed).Scan(&now)
	if err != nil {
		return now, fmt.Errorf("record the pulse of ingest: %w", err)
	}
	return now, nil
}

// Clock returns the database's time, and the moment since which a node's silence means
// something: the last time that any server started, stopped, fell behind or was without
// the database. While no server takes frames, that is now.
func Clock(ctx context.Context, q postgres.Querier) (now, since time.Time, err error) {
	err = q.QueryRow(ctx, `
		SELECT now(), CASE WHEN max(beat_at) > now() - $1::interval
		                   THEN max(CASE WHEN beat_at > now() - $1::interval THEN since ELSE beat_at + $1::interval END)
		                   ELSE now() END
		FROM ingest_pulses`, pulseMissed).Scan(&now, &since)
	if err != nil {
		return now, since, fmt.Errorf("read since when ingest has kept up: %w", err)
	}
	return now, since, nil
}

// OutageWithin reports whether there was no server, or none with a database, at some time between two.
func OutageWithin(ctx context.Context, q postgres.Querier, from, to time.Time) (outage bool, err error) {
	err = q.QueryRow(ctx, `SELECT EXISTS (SELECT FROM outages WHERE began_at <= $2 AND ended_at > $1)`, from, to).Scan(&outage)
	if err != nil {
		return false, fmt.Errorf("read the outages: %w", err)
	}
	return outage, nil
}
