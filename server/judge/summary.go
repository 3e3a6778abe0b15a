package judge

import (
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/efficiency"
	"github.com/rankwatch/rankwatch/server/jobs"
	"github.com/rankwatch/rankwatch/server/views"
)

// A launch's summary is made again after a quarter of its age, within these bounds. Each time costs a write.
const soonestSummary, latestSummary = 4 * time.Second, 2 * time.Minute

// restPerRank keeps summing up a small part of the work on a very large launch.
const restPerRank = 20 * time.Microsecond

// summary keeps a launch's efficiency between the times that it is summed up.
type summary struct {
	meter      efficiency.Meter
	due        time.Time
	efficiency *api.Efficiency
	costs      []api.Finding
}

// observe returns the view's verdict with the summary.
func (s *summary) observe(l jobs.Launch, seen views.View) api.Verdict {
	job := efficiency.Job{Cores: l.Cores, Alone: l.Alone}
	if l.JobEndsAt != nil {
		job.EndsAt = *l.JobEndsAt
	}
	s.meter.Observe(seen.Launch, &seen.Verdict, job, seen.At)
	if !seen.At.Before(s.due) && !seen.Verdict.Paused {
		s.efficiency, s.costs = s.meter.Sum(false)
		s.due = seen.At.Add(min(max(seen.At.Sub(l.StartedAt)/4, soonestSummary, time.Duration(seen.Launch.Reported())*restPerRank), latestSummary))
	}
	v := seen.Verdict.WithEfficiency(s.efficiency, s.costs)
	if slices.ContainsFunc(v.Findings, isIdle) { // which already says who waits for whom
		v.Findings = slices.DeleteFunc(v.Findings, func(f api.Finding) bool { return f.Kind == api.Straggler || f.Kind == api.SlowNode })
	}
	return v
}
