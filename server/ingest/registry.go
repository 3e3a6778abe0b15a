package ingest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/jobs"
)

// registrars is how many connections new jobs and nodes may take at once,
// so that a large job's start leaves some for those that are running.
const registrars = 3

// greeters is the same for hellos to jobs that are known, which must not queue behind those.
const greeters = 2

type nodeKey struct {
	sender
	launch string
}

// registry remembers the ids of launches and their nodes.
type registry struct {
	db        *pgxpool.Pool
	turns     *semaphore.Weighted
	greetings *semaphore.Weighted
	nodes     *lru.Cache[nodeKey, jobs.Node]
}

func newRegistry(db *pgxpool.Pool) *registry {
	return &registry{db, semaphore.NewWeighted(registrars), semaphore.NewWeighted(greeters), newCache[nodeKey, jobs.Node]()}
}

func inTurn(ctx context.Context, turns *semaphore.Weighted, work func() error) error {
	if err := turns.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for a connection to Postgres: %w", err)
	}
	defer turns.Release(1)
	return work()
}

// open returns the id of the job that a hello claims.
func (g *registry) open(ctx context.Context, owner string, job wire.Job) (id int64, err error) {
	err = inTurn(ctx, g.greetings, func() (err error) {
		id, err = jobs.Rejoin(ctx, g.db, owner, job)
		return err
	})
	if id != 0 || err != nil {
		return id, err
	}
	err = inTurn(ctx, g.turns, func() (err error) {
		id, err = jobs.Open(ctx, g.db, owner, job)
		return err
	})
	return id, err
}

// register fills d.nodes for every launch that the batch names, and stores its rosters.
func (g *registry) register(ctx context.Context, d *delivery) error {
	started, commands, rosters := map[string]time.Time{}, map[string]string{}, map[string][]*wire.Roster{}
	note := func(launch string, at time.Duration) {
		if first, ok := started[launch]; !ok || d.of(at).Before(first) {
			started[launch] = d.of(at)
		}
	}
	for i := range d.Rosters {
		roster := &d.Rosters[i]
		note(roster.Launch, d.Now)
		commands[roster.Launch] = cmp.Or(commands[roster.Launch], roster.Command)
		rosters[roster.Launch] = append(rosters[roster.Launch], roster)
	}
	for i := range d.Packed {
		note(d.Packed[i].Launch, d.Packed[i].At)
	}
	for i := range d.Output {
		note(d.Output[i].Launch, d.Output[i].At)
	}

	d.nodes = make(map[string]jobs.Node, len(started))
	// The oldest first, so that ids tell the order of a job's launches.
	for _, launch := range slices.SortedFunc(maps.Keys(started), func(a, b string) int { return started[a].Compare(started[b]) }) {
		node, err := g.find(ctx, nodeKey{d.sender, launch}, started[launch], commands[launch])
		if err != nil {
			return fmt.Errorf("register node %s of job %d: %w", d.host, d.jobID, err)
		}
		d.nodes[launch] = node
		// Before the next, since a launch's ranks tell it from a later run of the same name.
		for _, roster := range rosters[launch] {
			if err := inTurn(ctx, g.turns, func() error { return jobs.StoreRoster(ctx, g.db, d.jobID, node, roster) }); err != nil {
				return fmt.Errorf("store the roster of node %s of job %d: %w", d.host, d.jobID, err)
			}
		}
	}
	return nil
}

func (g *registry) find(ctx context.Context, key nodeKey, started time.Time, command string) (jobs.Node, error) {
	node, ok := g.nodes.Get(key)
	if ok {
		return node, nil
	}
	err := inTurn(ctx, g.turns, func() error {
		launchID, err := jobs.FindLaunch(ctx, g.db, key.jobID, key.launch, key.host, command, started)
		if err == nil {
			node, err = jobs.AddNode(ctx, g.db, launchID, key.host)
		}
		return err
	})
	if err == nil {
		g.nodes.Add(key, node)
	}
	return node, err
}

// normalHost spells a host's name one way: names ignore case and a final dot.
func normalHost(name string) string {
	return cmp.Or(strings.TrimSuffix(strings.ToLower(name), "."), name)
}
