package read

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/profile"
)

// A profile has fewer moments the more ranks each holds.
const (
	mostMoments  = 1000
	leastMoments = 20
)

// HealthChanges returns the launch's changes of verdict, oldest first.
func (s *Selection) HealthChanges(ctx context.Context) ([]api.HealthChange, error) {
	return query[api.HealthChange](ctx, s.reader, "a launch's changes of health", `
		SELECT at, health, kind, culprits, summary FROM health_changes WHERE launch_id = $1 ORDER BY at`, s.Launch.ID)
}

// Heartbeats returns a rank's heartbeats between two times, about a step apart.
func (s *Selection) Heartbeats(ctx context.Context, rank int32, from, to time.Time, step time.Duration) ([]frames.Sample, error) {
	return frames.RankHistory(ctx, s.reader.db, s.Launch.ID, rank, from, to, step)
}

// Profile counts the launch's heartbeats at moments between two times. Each is drawn
// at random from its own step, so that they keep no rhythm that the program may have.
func (s *Selection) Profile(ctx context.Context, from, to time.Time) ([]profile.Group, error) {
	most := min(mostMoments, max(leastMoments, rankBudget/max(s.Launch.Size, 1)))
	step := max(time.Second/2, to.Sub(from)/time.Duration(most)) // the least gap between heartbeats
	moments := frames.Steps(from.Add(step), to, step)
	random := rand.New(rand.NewPCG(uint64(s.Launch.ID), 0)) // a launch that is over always shows the same
	for i := range moments {
		moments[i] = moments[i].Add(-time.Duration(random.Int64N(int64(step))))
	}
	counts, counted := profile.New(s.Launch.Size), map[string]time.Time{}
	err := frames.History(ctx, s.reader.db, s.Launch.ID, moments, func(at time.Time, nodes []diagnose.Node) error {
		for _, node := range nodes {
			// Thinned history has long gaps; a longer one is a node that was not heard.
			if at.Sub(node.SampledAt) <= frames.ThinnedInterval+2*node.Frame.Interval {
				counts.Add(node.Frame.Ranks, node.SampledAt.Equal(counted[node.Name]))
				counted[node.Name] = node.SampledAt
			}
		}
		return nil
	})
	return counts.Groups(), err
}
