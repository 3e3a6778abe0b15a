package judge

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

const (
	lastLines = 5
	// differencesEvery is how often stacks are consulted about matching calls.
	differencesEvery = 2 * time.Second
)

// addLastOutput gives each of a verdict's roles its first rank's last lines. A
// verdict is worth more than they are, so an error only leaves them out.
func (j *Judge) addLastOutput(ctx context.Context, r *ruling) {
	if !r.evidence || ctx.Err() != nil {
		return
	}
	for i := range r.verdict.Roles {
		role := &r.verdict.Roles[i]
		lines, err := output.LastLines(ctx, j.db, r.launchID, role.Ranks.First(), lastLines)
		if err != nil {
			j.log.Warn("cannot add a culprit's last output", "launch", r.launchID, "error", err)
			return
		}
		role.LastOutput = lines
	}
}

// withLastOutput gives a fresh verdict the lines that were read for an earlier one.
func withLastOutput(fresh, earlier api.Verdict) api.Verdict {
	for i := range fresh.Roles {
		for _, role := range earlier.Roles {
			if role.Ranks.First() == fresh.Roles[i].Ranks.First() {
				fresh.Roles[i].LastOutput = role.LastOutput
			}
		}
	}
	return fresh
}

// wantsStacks reports whether counters cannot tell which rank is the odd one.
func wantsStacks(v api.Verdict) bool {
	return v.Kind == api.StuckInCollective || v.Kind == api.StuckInInit || v.Kind == api.StuckInFinalize
}

// differences returns what stacks have shown about an open incident.
func (j *Judge) differences(ctx context.Context, launchID int64, in *incident, now time.Time) []stacktree.Difference {
	if in == nil || !wantsStacks(in.verdict) {
		return nil
	}
	if now.Sub(in.differencesAt) >= differencesEvery {
		in.differences, in.differencesAt = j.readDifferences(ctx, launchID), now
	}
	return in.differences
}

func (j *Judge) readDifferences(ctx context.Context, launchID int64) []stacktree.Difference {
	differences, err := stacks.Differences(ctx, j.db, launchID)
	if err != nil {
		j.log.Warn("cannot consult a launch's stacks", "launch", launchID, "error", err)
	}
	return differences
}

// storable is a verdict as JSON that Postgres takes. Names in it come from the
// job, and jsonb refuses NUL.
func storable(v *api.Verdict) json.RawMessage {
	text, _ := json.Marshal(v) // a verdict holds nothing that cannot be marshalled
	// Escaped backslashes go first, so that what follows one is not taken for an escape.
	text = bytes.ReplaceAll(text, []byte(`\\`), []byte(`\u005c`))
	return bytes.ReplaceAll(text, []byte(`\u0000`), []byte(`\ufffd`))
}

// plain is text that Postgres takes.
func plain(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\x00", "\ufffd")
}
