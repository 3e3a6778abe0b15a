// Package frames keeps heartbeats in Postgres: each node's latest frame with
// its detail, and a history without detail that is thinned with age.
//
// Times are on the database's clock, so that all servers agree on them.
package frames

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// A few stored bytes can stand for very many rows, so a read bounds the memory that it
// unpacks them into. Past its allowance further nodes come without detail, and it fails
// if their bare heartbeats take spareBytes more.
const (
	maxRanks = 2 * wire.MaxRanks

	baseBytes, bytesForEachRank, mostBytes = 256 << 20, 8 << 10, 2 << 30
	spareBytes                             = 1 << 30
)

// nodeColumns is what nodeScanner reads, of a node n and a frame f.
const nodeColumns = `n.launch_id, n.node, n.source, n.note, n.library, convert_to(n.settings::text, 'UTF8'),
	n.memory_mib, n.memory_limited, n.core_threads, n.gpu, f.at, f.seq, f.interval_ms, f.final, f.beats, f.details`

// Latest returns, by launch, each node's newest frame with its detail. Nodes
// are in the order in which they first reported; one with no frame is left out.
func Latest(ctx context.Context, q postgres.Querier, launchIDs ...int64) (map[int64][]diagnose.Node, error) {
	nodes := make(map[int64][]diagnose.Node, len(launchIDs))
	var s nodeScanner
	err := latest(launchIDs).ForEachRow(ctx, q, s.targets(), func() error {
		node, err := s.node()
		nodes[s.launchID] = append(nodes[s.launchID], node)
		return err
	})
	if err == nil {
		err = addEarlier(ctx, q, nodes)
	}
	if err != nil {
		return nil, fmt.Errorf("read the latest frames: %w", err)
	}
	return nodes, nil
}

func latest(launchIDs []int64) postgres.IndexedQuery {
	return postgres.Indexed(`
		SELECT `+nodeColumns+`
		FROM (SELECT * FROM unnest($1::bigint[]) WITH ORDINALITY wanted (launch_id, place) JOIN launch_nodes USING (launch_id)
		      ORDER BY place, id OFFSET 0) n
		CROSS JOIN LATERAL (SELECT * FROM latest_frames WHERE node_id = n.id ORDER BY at DESC LIMIT 1) f
		ORDER BY n.place, n.id`, launchIDs)
}

// EachLatest is Latest for launches that have nothing to do with each other. It holds one at a time,
// so each has the limits to itself. In their order, it asks whether each is still wanted, and
// then visits it. It takes up to two connections.
func EachLatest(ctx context.Context, db *pgxpool.Pool, launchIDs []int64, wanted func(place int) bool, visit func(place int, nodes []diagnose.Node)) error {
	var s nodeScanner
	var nodes []diagnose.Node
	place, taken := -1, false
	next := func() error {
		if taken {
			if err := addEarlier(ctx, db, map[int64][]diagnose.Node{launchIDs[place]: nodes}); err != nil {
				return err
			}
			visit(place, nodes)
		}
		place, nodes, s.held = place+1, nil, holding{}
		taken = place < len(launchIDs) && wanted(place)
		return nil
	}
	err := latest(launchIDs).ForEachRow(ctx, db, s.targets(), func() error {
		for place < 0 || launchIDs[place] != s.launchID {
			if err := next(); err != nil {
				return err
			}
		}
		if !taken {
			return nil
		}
		node, err := s.node()
		nodes = append(nodes, node)
		return err
	})
	for err == nil && place < len(launchIDs) {
		err = next()
	}
	if err != nil {
		return fmt.Errorf("read the latest frames: %w", err)
	}
	return nil
}

type nodeScanner struct {
	launchID   int64
	row        diagnose.Node
	intervalMS int32
	// These point into the driver's buffer, and are good until the next row.
	settings, beats, details pgtype.DriverBytes

	// Most nodes have the same settings as the one before, and share its map.
	parsedFrom string

	held holding
}

// holding is what has been unpacked for the caller to hold at once.
type holding struct{ ranks, bytes int }

func (h holding) allowance() int { return min(baseBytes+h.ranks*bytesForEachRank, mostBytes) }

func (s *nodeScanner) targets() []any {
	n := &s.row
	return []any{&s.launchID, &n.Name, (*string)(&n.Source), &n.Note, &n.Library, &s.settings,
		&n.Machine.MemoryMiB, &n.Machine.Limited, &n.Machine.CoreThreads, &n.Machine.GPU,
		&n.SampledAt, &n.Frame.Seq, &s.intervalMS, &n.Frame.Final, &s.beats, &s.details}
}

func (s *nodeScanner) node() (node diagnose.Node, err error) {
	if string(s.settings) != s.parsedFrom {
		s.parsedFrom, s.row.Settings = string(s.settings), nil
		if err := json.Unmarshal(s.settings, &s.row.Settings); err != nil {
			return node, fmt.Errorf("settings of node %s: %w", s.row.Name, err)
		}
	}
	node = s.row
	node.Frame.Interval = time.Duration(s.intervalMS) * time.Millisecond
	if s.held.bytes > s.held.allowance() {
		s.details = nil
	}
	var bytes int
	if node.Frame.Ranks, bytes, err = wire.UnpackRanks(s.beats, s.details); err != nil {
		return node, fmt.Errorf("frame %d of node %s: %w", node.Frame.Seq, node.Name, err)
	}
	s.held = holding{s.held.ranks + len(node.Frame.Ranks), s.held.bytes + bytes}
	if s.held.ranks > maxRanks {
		return node, fmt.Errorf("the nodes report more than %d ranks", maxRanks)
	}
	if most := s.held.allowance() + spareBytes; s.held.bytes > most {
		return node, fmt.Errorf("the heartbeats of %d ranks take more than %d MiB", s.held.ranks, most>>20)
	}
	return node, nil
}
