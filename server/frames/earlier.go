package frames

import (
	"cmp"
	"context"
	"slices"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// addEarlier completes the last frames of launches in which ranks have died. A collector that
// comes after a killed step finds only the ranks that died first, and knows little of those.
func addEarlier(ctx context.Context, q postgres.Querier, launches map[int64][]diagnose.Node) error {
	type key struct {
		launchID int64
		name     string
	}
	last := map[key]*diagnose.Node{}
	var ids []int64
	var names []string
	for id, nodes := range launches {
		for i := range nodes {
			if n := &nodes[i]; n.Frame.Final && slices.ContainsFunc(n.Frame.Ranks, hasDied) {
				last[key{id, n.Name}], ids, names = n, append(ids, id), append(names, n.Name)
			}
		}
	}
	if len(last) == 0 {
		return nil
	}
	var s nodeScanner
	return postgres.Indexed(`
		SELECT `+nodeColumns+`
		FROM unnest($1::bigint[], $2::text[]) wanted (launch_id, node) JOIN launch_nodes n USING (launch_id, node)
		CROSS JOIN LATERAL (SELECT * FROM latest_frames WHERE node_id = n.id ORDER BY at DESC OFFSET 1 LIMIT 3) f`, ids, names).
		ForEachRow(ctx, q, s.targets(), func() error {
			earlier, err := s.node()
			merge(last[key{s.launchID, earlier.Name}], earlier)
			return err
		})
}

func hasDied(r wire.Rank) bool { return r.Detail != nil && r.Detail.Death != nil }

func merge(last *diagnose.Node, earlier diagnose.Node) {
	ranks, age := last.Frame.Ranks, last.SampledAt.Sub(earlier.SampledAt)
	for _, old := range earlier.Frame.Ranks {
		i, found := slices.BinarySearchFunc(ranks, old.Rank, func(r wire.Rank, number int32) int { return cmp.Compare(r.Rank, number) })
		switch {
		case !found && hasDied(old):
			old.Detail.Death.Ago += age
		case !found && !old.State.Gone():
			old.State = wire.ProcVanished
		case found && hasDied(ranks[i]) && ranks[i].Detail.Death.MemoryMiB == 0:
			ranks[i].Detail.Death.MemoryMiB = old.RSSMiB
			if hasDied(old) {
				ranks[i].Detail.Death.MemoryMiB = old.Detail.Death.MemoryMiB
			}
		}
		if !found {
			ranks = slices.Insert(ranks, i, old)
		} else if !ranks[i].HasStep {
			ranks[i].Counter = old.Counter
		}
	}
	last.Frame.Ranks = ranks
}
