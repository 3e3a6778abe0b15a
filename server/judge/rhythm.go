package judge

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/jobs"
)

func isIdle(f api.Finding) bool { return f.Kind == api.IdleRanks }

// disturbed reports whether a wait says nothing about the job, as a rank was stopped or not heard.
func disturbed(v api.Verdict) bool {
	return inState(v, api.Stopped, api.Lost, api.Missing, api.Failed, api.Ended) > 0
}

// endedWaits returns the waits that have just ended with no incident, if they came
// near enough to a threshold to widen it.
func (t *tracker) endedWaits(s jobs.Launch, v api.Verdict) (ended jobs.Waits) {
	was := t.waits
	if t.waits = (jobs.Waits{}); v.Health != api.OK || t.incident != nil || disturbed(v) {
		return ended
	}
	if i := slices.IndexFunc(v.Findings, isIdle); i >= 0 && inState(v, api.Idle) == 0 {
		t.waits.Busy = units.Seconds(v.Findings[i].Seconds)
	}
	// A wait that goes past the threshold is for a rank that works.
	if v.LongestWait >= t.limits.StallAfter {
		was.Blocked = 0
	} else {
		t.waits.Blocked = v.LongestWait
	}
	telling := func(was, now, known, limit time.Duration) time.Duration {
		if now < was && was > known && 2*was > limit {
			return was
		}
		return 0
	}
	return jobs.Waits{
		Blocked: telling(was.Blocked, t.waits.Blocked, s.Recovered.Blocked, t.limits.StallAfter),
		Busy:    telling(was.Busy, t.waits.Busy, s.Recovered.Busy, t.limits.BusyAfter),
	}
}

// naturalWait is how long an incident that is over held the job up.
func (i *incident) naturalWait() jobs.Waits {
	switch held := units.Seconds(i.verdict.HeldSeconds); {
	case disturbed(i.verdict):
		return jobs.Waits{}
	case i.verdict.Busy:
		return jobs.Waits{Busy: held}
	default:
		return jobs.Waits{Blocked: held}
	}
}
