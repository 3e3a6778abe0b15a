package judge

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/server/views"
)

const (
	lastLines = 5
	// differencesEvery is how often stacks are consulted about matching calls.
	differencesEvery = 2 * time.Second
)

// addLastOutput gives each of a verdict's roles its first rank's last lines. A
// verdict is worth more than they are, so an error only leaves them out.
func (j *Judge) addLastOutput(ctx context.Context, u *update) {
	if !u.evidence || ctx.Err() != nil {
		return
	}
	for i := range u.Verdict.Roles {
		role := &u.Verdict.Roles[i]
		lines, err := output.LastLines(ctx, j.db, u.launchID, role.Ranks.First(), lastLines)
		if err != nil {
			j.log.Warn("cannot add a culprit's last output", "launch", u.launchID, "error", err)
			return
		}
		role.LastOutput = lines
	}
}

func (j *Judge) differences(ctx context.Context, launchID int64, in *incident, now time.Time) []stacktree.Difference {
	if in == nil || !views.WantsStacks(in.verdict) {
		return nil
	}
	if now.Sub(in.differencesAt) >= differencesEvery {
		in.differences, in.differencesAt = j.views.Differences(ctx, launchID), now
	}
	return in.differences
}
