package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/indexed"
)

const (
	maxLaunches = 100_000 // in a job
	maxNodes    = 65_536  // in a launch

	// registrars is how many connections new jobs and nodes may take at once,
	// so that a large job's start leaves some for those that are running.
	registrars = 3
)

// seat is a node's place in a launch.
type seat struct {
	launchID, nodeID int64
	node             string
}

type seatKey struct {
	sender
	launch string
}

// registry makes the rows of launches, nodes and ranks, and remembers their ids.
type registry struct {
	db    *pgxpool.Pool
	turns *semaphore.Weighted
	seats *lru.Cache[seatKey, seat]
}

func newRegistry(db *pgxpool.Pool) *registry {
	return &registry{db, semaphore.NewWeighted(registrars), newCache[seatKey, seat]()}
}

func (g *registry) inTurn(ctx context.Context, work func() error) error {
	if err := g.turns.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for a connection to Postgres: %w", err)
	}
	defer g.turns.Release(1)
	return work()
}

// seat fills d.seats for every launch that the batch names, and stores its rosters.
func (g *registry) seat(ctx context.Context, d *delivery) error {
	started, commands := map[string]time.Time{}, map[string]string{}
	note := func(launch string, at time.Duration) {
		if first, ok := started[launch]; !ok || d.of(at).Before(first) {
			started[launch] = d.of(at)
		}
	}
	for i := range d.Rosters {
		roster := &d.Rosters[i]
		note(roster.Launch, d.Now)
		commands[roster.Launch] = cmp.Or(commands[roster.Launch], roster.Command)
	}
	for i := range d.Packed {
		note(d.Packed[i].Launch, d.Packed[i].At)
	}
	for i := range d.Output {
		note(d.Output[i].Launch, d.Output[i].At)
	}

	d.seats = make(map[string]seat, len(started))
	// The oldest first, so that ids tell the order of a job's launches.
	for _, launch := range slices.SortedFunc(maps.Keys(started), func(a, b string) int { return started[a].Compare(started[b]) }) {
		s, err := g.find(ctx, seatKey{d.sender, launch}, started[launch], commands[launch])
		if err != nil {
			return fmt.Errorf("register node %s of job %d: %w", d.host, d.jobID, err)
		}
		d.seats[launch] = s
	}
	for i := range d.Rosters {
		roster := &d.Rosters[i]
		if err := g.inTurn(ctx, func() error { return g.storeRoster(ctx, d.jobID, d.seats[roster.Launch], roster) }); err != nil {
			return fmt.Errorf("store the roster of node %s of job %d: %w", d.host, d.jobID, err)
		}
	}
	return nil
}

func (g *registry) find(ctx context.Context, key seatKey, started time.Time, command string) (seat, error) {
	s, ok := g.seats.Get(key)
	if ok {
		return s, nil
	}
	err := g.inTurn(ctx, func() (err error) {
		if s.launchID, err = g.launch(ctx, key, started, command); err != nil {
			return err
		}
		s.node = wire.ShortHost(key.host)
		if s.nodeID, err = g.node(ctx, s.launchID, s.node, key.host); errors.Is(err, pgx.ErrNoRows) {
			s.node = key.host // a host of another domain has the short name
			s.nodeID, err = g.node(ctx, s.launchID, s.node, key.host)
		}
		if errors.Is(err, pgx.ErrNoRows) {
			return refuse(http.StatusUnprocessableEntity, "too many nodes: the limit is %d for each launch", maxNodes)
		}
		return err
	})
	if err == nil {
		g.seats.Add(key, s)
	}
	return s, err
}

// launch finds or makes a launch, with its command, as readers see it at once.
// The update changes nothing; it makes the loser of a race return the winner's row.
func (g *registry) launch(ctx context.Context, key seatKey, started time.Time, command string) (id int64, err error) {
	err = g.db.QueryRow(ctx, `
		WITH found AS (
			SELECT id FROM launches WHERE job_id = $1 AND key = $2
		), made AS (
			INSERT INTO launches AS l (job_id, key, started_at, command) SELECT $1, $2, $3, $5
			WHERE NOT EXISTS (SELECT FROM found) AND (SELECT count(*) FROM launches WHERE job_id = $1) < $4
			ON CONFLICT (job_id, key) DO UPDATE SET started_at = l.started_at
			RETURNING id
		)
		SELECT id FROM found UNION ALL SELECT id FROM made`, key.jobID, key.launch, started, maxLaunches, command).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, refuse(http.StatusUnprocessableEntity, "too many launches: the limit is %d for each job", maxLaunches)
	}
	return id, err
}

// node finds or makes the node of a name. It finds no row if the name belongs
// to another host, or the launch is full. Two hosts are the same if one's name
// is the other's with more of the domain.
func (g *registry) node(ctx context.Context, launchID int64, name, host string) (id int64, err error) {
	err = g.db.QueryRow(ctx, `
		INSERT INTO launch_nodes AS n (launch_id, node, host, source) SELECT $1, $2, $3, 'process'
		WHERE EXISTS (SELECT FROM launch_nodes WHERE launch_id = $1 AND node = $2)
		   OR (SELECT count(*) FROM launch_nodes WHERE launch_id = $1) < $4
		ON CONFLICT (launch_id, node) DO UPDATE SET host = greatest(n.host, excluded.host COLLATE "C")
		WHERE starts_with(n.host || '.', excluded.host || '.') OR starts_with(excluded.host || '.', n.host || '.')
		RETURNING id`, launchID, name, host, maxNodes).Scan(&id)
	return id, err
}

// storeRoster commits each statement alone, so that it never holds a row that
// the judge waits for while it waits for one of the judge's.
func (g *registry) storeRoster(ctx context.Context, jobID int64, s seat, roster *wire.Roster) error {
	ranks, pids := make([]int32, len(roster.Members)), make([]int32, len(roster.Members))
	for i, m := range roster.Members {
		ranks[i], pids[i] = m.Rank, m.PID
	}
	_, err := g.db.Exec(ctx, `
		UPDATE launch_nodes SET source = $2, note = $3, library = $4, settings = coalesce($5::jsonb, '{}'), output_note = $6 WHERE id = $1`,
		s.nodeID, string(roster.Source), roster.Note, roster.Library, roster.Settings, roster.OutputNote)
	if err != nil {
		return err
	}
	err = indexed.SQL(`
		INSERT INTO ranks AS r (launch_id, rank, node, pid)
		SELECT DISTINCT ON (rank) $1::bigint, rank, $2::text, pid FROM unnest($3::integer[], $4::integer[]) m (rank, pid)
		WHERE NOT EXISTS (SELECT FROM ranks WHERE (launch_id, rank, node, pid) = ($1, m.rank, $2, m.pid) OFFSET 0)
		ORDER BY rank
		ON CONFLICT (launch_id, rank) DO UPDATE SET node = excluded.node, pid = excluded.pid`, s.launchID, s.node, ranks, pids).Exec(ctx, g.db)
	if err != nil {
		return err
	}
	_, err = g.db.Exec(ctx, `
		UPDATE launches SET size = greatest(size, $2), command = CASE command WHEN '' THEN $3 ELSE command END
		WHERE id = $1 AND (size < $2 OR command = '' AND $3 <> '')`, s.launchID, roster.Size, roster.Command)
	if err != nil {
		return err
	}
	_, err = g.db.Exec(ctx, `
		UPDATE jobs SET launch_id = $2, size = $3
		WHERE id = $1 AND (launch_id IS NULL OR launch_id = $2 AND size < $3)`, jobID, s.launchID, roster.Size)
	return err
}

// normalHost spells a host's name one way: names ignore case and a final dot.
func normalHost(name string) string {
	return cmp.Or(strings.TrimSuffix(strings.ToLower(name), "."), name)
}
