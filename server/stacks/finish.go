package stacks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

const (
	// A node is not waited for once it has missed this many heartbeats.
	missedBeats = 5
	// keptTrees is how many trees that people asked for are kept for a launch.
	// Those of incidents stay as long as the incident.
	keptTrees = 5
)

type request struct {
	ID, LaunchID int64
	Size         int
	CreatedAt    time.Time
}

// finishRequests merges the stacks of each request that every live node has
// answered, or that has waited long enough.
func (s *Service) finishRequests(ctx context.Context) error {
	due, err := postgres.Collect(ctx, s.db, "list the requests for stacks that are complete", pgx.RowToStructByPos[request], `
		SELECT r.id, r.launch_id, l.size, r.created_at
		FROM stack_requests r JOIN launches l ON l.id = r.launch_id
		WHERE r.finished_at IS NULL AND (r.created_at < now() - $1::interval OR NOT EXISTS (
			SELECT FROM launch_nodes n
			CROSS JOIN LATERAL (SELECT at, interval_ms, final FROM latest_frames WHERE node_id = n.id ORDER BY at DESC LIMIT 1) f
			WHERE n.launch_id = r.launch_id AND NOT f.final AND f.at > now() - $2 * f.interval_ms * interval '1 ms'
			  AND NOT EXISTS (SELECT FROM stack_reports WHERE request_id = r.id AND node = n.node)))
		ORDER BY r.id`, s.patience, missedBeats)
	failures := []error{err}
	for _, r := range due {
		if err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error { return finish(ctx, tx, r) }); err != nil {
			failures = append(failures, fmt.Errorf("merge the stacks of launch %d: %w", r.LaunchID, err))
		}
	}
	return errors.Join(failures...)
}

func finish(ctx context.Context, tx pgx.Tx, r request) error {
	var now time.Time
	var outputRemoved bool
	var culprits rankset.Set
	err := tx.QueryRow(ctx, `
		SELECT now(), EXISTS (SELECT FROM launches l JOIN output_usage u USING (job_id) WHERE l.id = launch_id AND u.expired),
		       (SELECT verdict->>'culprits' FROM launches WHERE id = launch_id)
		FROM stack_requests WHERE id = $1 AND finished_at IS NULL FOR UPDATE`, r.ID).Scan(&now, &outputRemoved, &culprits)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil // another server was first
	}
	if err != nil {
		return err
	}
	answers, err := takeReports(ctx, tx, r.ID)
	if err != nil {
		return err
	}
	latest, err := frames.Latest(ctx, tx, r.LaunchID)
	if err != nil {
		return err
	}
	var nodes []stacktree.Node
	for _, node := range latest[r.LaunchID] {
		nodes = append(nodes, withAnswer(node, answers[node.Name], now))
	}
	tree := stacktree.Merge(r.Size, nodes, r.CreatedAt)
	tree.Blame(culprits)
	if outputRemoved {
		tree.Unflushed = nil
	}
	return save(ctx, tx, r, tree)
}

// takeReports removes a request's answers, and returns their stacks by node.
func takeReports(ctx context.Context, tx pgx.Tx, requestID int64) (map[string][]wire.Stack, error) {
	rows, _ := tx.Query(ctx, `DELETE FROM stack_reports WHERE request_id = $1 RETURNING node, report`, requestID)
	answers := map[string][]wire.Stack{}
	var node string
	var body []byte
	_, err := pgx.ForEachRow(rows, []any{&node, &body}, func() error {
		report, err := wire.DecodeStacks(body)
		answers[node] = report.Stacks
		return err
	})
	return answers, err
}

// withAnswer joins a node's heartbeats to its stacks. A node speaks only for
// the ranks that it has sent heartbeats of.
func withAnswer(node diagnose.Node, stacks []wire.Stack, now time.Time) stacktree.Node {
	own := make(map[int32]bool, len(node.Frame.Ranks))
	for _, beat := range node.Frame.Ranks {
		own[beat.Rank] = true
	}
	joined := stacktree.Node{Name: node.Name, Ranks: node.Frame.Ranks}
	joined.Stacks = slices.DeleteFunc(stacks, func(stack wire.Stack) bool { return !own[stack.Rank] })
	if now.Sub(node.SampledAt) >= missedBeats*node.Frame.Interval {
		joined.Silence = wire.StackNodeLost
		for i := range joined.Ranks {
			joined.Ranks[i].Detail = nil // its pending messages are out of date
		}
	}
	return joined
}

func save(ctx context.Context, tx pgx.Tx, r request, tree *stacktree.Tree) error {
	whole, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	differences, err := json.Marshal(tree.Differences)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	batch.Queue(`UPDATE stack_requests SET finished_at = now(), tree = $2, differences = $3, has_stacks = $4 WHERE id = $1`,
		r.ID, whole, differences, !tree.Ranks.Empty())
	batch.Queue(`
		DELETE FROM stack_requests WHERE id IN (
			SELECT id FROM stack_requests WHERE launch_id = $1 AND incident_id IS NULL ORDER BY id DESC OFFSET $2)`, r.LaunchID, keptTrees)
	batch.Queue(`SELECT pg_notify($1, '')`, postgres.StacksFinished)
	return tx.SendBatch(ctx, &batch).Close()
}
