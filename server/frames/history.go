package frames

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// MaxSteps bounds the moments that one call of History visits.
const MaxSteps = 10_000

// replaySQL finds each node's last frame at each moment. A node's first frame in
// every ThinnedInterval is a thinned one, so any later frame lies in the interval
// after that, in one partition. Where only thinned frames are left, the frame's
// interval says so, or its node would seem lost.
const replaySQL = `
	SELECT m.moment, ` + nodeColumns + `
	FROM unnest($2::timestamptz[]) WITH ORDINALITY m (moment, step)
	CROSS JOIN LATERAL (
		SELECT * FROM launch_nodes
		WHERE launch_id = $1 AND m.step > 0 AND (cardinality($3::text[]) = 0 OR node = ANY($3))
		ORDER BY id
	) n
	LEFT JOIN LATERAL (
		SELECT * FROM frames_thinned
		WHERE node_id = n.id AND at <= m.moment AND at > (SELECT started_at - interval '1 day' FROM launches WHERE id = $1)
		ORDER BY at DESC LIMIT 1
	) t ON true
	CROSS JOIN LATERAL (
		(SELECT at, seq, interval_ms, final, beats, details, 0 AS preference FROM latest_frames
		 WHERE node_id = n.id AND at <= m.moment ORDER BY at DESC LIMIT 1)
		UNION ALL
		(SELECT at, seq, interval_ms, final, beats, ''::bytea, 1 FROM frames_full
		 WHERE node_id = n.id AND at >= t.at AND at <= least(m.moment, t.at + $4::integer * interval '1 ms')
		 ORDER BY at DESC LIMIT 1)
		UNION ALL
		(SELECT t.at, t.seq, t.interval_ms + CASE WHEN t.at < (SELECT before FROM thinning) THEN $4 ELSE 0 END,
		        t.final, t.beats, ''::bytea, 2
		 WHERE t.at IS NOT NULL)
		ORDER BY at DESC, preference LIMIT 1
	) f
	ORDER BY m.step`

// At returns each node's last frame at or before a moment. Only a collector's
// newest frame has detail. A node that had not yet reported is left out.
func At(ctx context.Context, q postgres.Querier, launchID int64, moment time.Time) (nodes []diagnose.Node, err error) {
	err = History(ctx, q, launchID, []time.Time{moment}, func(_ time.Time, found []diagnose.Node) error {
		nodes = found
		return nil
	})
	return nodes, err
}

// Steps returns from, from+step and so on up to to. It stops at one more than History takes.
func Steps(from, to time.Time, step time.Duration) (moments []time.Time) {
	for at := from; !at.After(to) && len(moments) <= MaxSteps; at = at.Add(step) {
		moments = append(moments, at)
	}
	return moments
}

// History calls visit with what At would return for each moment, skipping those
// at which there is nothing. With names, it reads only those nodes. Its cost is that
// of moments times nodes, however long the span. The connection is busy while visit runs.
func History(ctx context.Context, q postgres.Querier, launchID int64, moments []time.Time,
	visit func(at time.Time, nodes []diagnose.Node) error, names ...string,
) error {
	if len(moments) > MaxSteps {
		return fmt.Errorf("replay launch %d: more than %d moments are asked for", launchID, MaxSteps)
	}
	query := postgres.Indexed(replaySQL, launchID, moments, append([]string{}, names...), ThinnedInterval.Milliseconds())
	var (
		s               nodeScanner
		moment, current time.Time
		nodes           []diagnose.Node
	)
	err := query.ForEachRow(ctx, q, append([]any{&moment}, s.targets()...), func() error {
		if len(nodes) > 0 && !moment.Equal(current) {
			if err := visit(current, nodes); err != nil {
				return err
			}
			nodes, s.held = make([]diagnose.Node, 0, len(nodes)), holding{}
		}
		node, err := s.node()
		current, nodes = moment, append(nodes, node)
		return err
	})
	if err == nil && len(nodes) > 0 {
		err = visit(current, nodes)
	}
	if err != nil {
		return fmt.Errorf("replay launch %d: %w", launchID, err)
	}
	return nil
}

// Sample is one heartbeat of one rank.
type Sample struct {
	At time.Time
	wire.Rank
}

// RankHistory returns a rank's heartbeats, at most one a step, oldest first.
// There is none for a step in which its node was not heard.
func RankHistory(ctx context.Context, q postgres.Querier, launchID int64, rank int32, from, to time.Time, step time.Duration) ([]Sample, error) {
	var name string
	err := q.QueryRow(ctx, `SELECT node FROM ranks WHERE launch_id = $1 AND rank = $2`, launchID, rank).Scan(&name)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("find rank %d of launch %d: %w", rank, launchID, err)
	}
	var samples []Sample
	err = History(ctx, q, launchID, Steps(from, to, step), func(_ time.Time, nodes []diagnose.Node) error {
		node := &nodes[0]
		i := slices.IndexFunc(node.Frame.Ranks, func(r wire.Rank) bool { return r.Rank == rank })
		if i >= 0 && (len(samples) == 0 || node.SampledAt.After(samples[len(samples)-1].At)) {
			samples = append(samples, Sample{node.SampledAt, node.Frame.Ranks[i]})
		}
		return nil
	}, name)
	return samples, err
}
