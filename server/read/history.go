package read

import (
	"context"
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

// Profile counts the launch's heartbeats at even steps between two times.
func (s *Selection) Profile(ctx context.Context, from, to time.Time) ([]profile.Group, error) {
	moments := min(mostMoments, max(leastMoments, rankBudget/max(s.Launch.Size, 1)))
	step := max(time.Second, to.Sub(from)/time.Duration(moments))
	counts := profile.New(s.Launch.Size)
	err := frames.History(ctx, s.reader.db, s.Launch.ID, from, to, step, func(at time.Time, nodes []diagnose.Node) error {
		for _, node := range nodes {
			// Thinned history has long gaps; a longer one is a node that was not heard.
			if at.Sub(node.SampledAt) <= frames.ThinnedInterval+node.Frame.Interval {
				counts.Add(node.Frame.Ranks)
			}
		}
		return nil
	})
	return counts.Groups(), err
}
