package judge

import (
	"context"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/stacktree"
	"github.com/rankwatch/rankwatch/server/views"
)

const (
	lastLines = 5
	// A crashed rank's last words come before its backtrace.
	linesOfCrash, lastLinesOfCrash = 100, 8
	memorySamples                  = 60
	// differencesEvery is how often stacks are consulted about matching calls.
	differencesEvery = 2 * time.Second
)

// addLastOutput gives each of a verdict's roles its first rank's last lines. A
// verdict is worth more than they are, so an error only leaves them out.
func (j *Judge) addLastOutput(ctx context.Context, u *update) {
	if u.Verdict == nil || u.Verdict.Health.Alarming() && !u.evidence || ctx.Err() != nil {
		return
	}
	for i := range u.Verdict.Roles {
		role := &u.Verdict.Roles[i]
		read := lastLines
		if u.Verdict.Crash != nil {
			read = linesOfCrash
		}
		lines, err := output.LastLines(ctx, j.db, u.launchID, role.Ranks.First(), read)
		if err != nil {
			j.log.Warn("cannot add a culprit's last output", "launch", u.launchID, "error", err)
			return
		}
		if u.Verdict.Crash != nil && len(u.Verdict.Crash.Stack) > 0 {
			lines = slices.DeleteFunc(lines, backtrace.IsFrame)
		}
		role.LastOutput = lines[max(0, len(lines)-lastLinesOfCrash):]
	}
}

// addMemory gives the post-mortem of a rank that was killed the history of its memory.
func (j *Judge) addMemory(ctx context.Context, u *update, from time.Time) {
	if u.Verdict == nil || u.Verdict.Crash == nil || len(u.Verdict.Roles) == 0 {
		return
	}
	crash := u.Verdict.Crash
	if crash.At == nil || crash.Cause != api.ByMemory && crash.Signal != "SIGKILL" {
		return
	}
	step := max(crash.At.Sub(from)/memorySamples, time.Second)
	from = crash.At.Add(-crash.At.Sub(from).Truncate(step))
	samples, err := frames.RankHistory(ctx, j.db, u.launchID, u.Verdict.Roles[0].Ranks.First(), from, *crash.At, step)
	if err != nil {
		j.log.Warn("cannot add a culprit's memory", "launch", u.launchID, "error", err)
	}
	for _, sample := range samples {
		if sample.RSSMiB > 0 {
			crash.Memory = append(crash.Memory, api.MemorySample{At: sample.At.UTC().Round(time.Millisecond), MiB: sample.RSSMiB})
		}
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
