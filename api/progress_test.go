package api

import (
	"testing"
	"time"
)

func TestProgressInWords(t *testing.T) {
	for want, p := range map[string]Progress{
		"step 1,200 of 5,000, 12.3 a second": {Unit: "step", Step: 1200, Total: 5000, PerSecond: 12.345},
		"time 0.35, 3.6 an hour":             {Unit: "time", Step: 0.35, PerSecond: 0.001},
		"45%, 6 a minute":                    {Unit: "percent", Step: 45, Total: 100, PerSecond: 0.1},
		"cycle 7":                            {Unit: "cycle", Step: 7},
	} {
		if got := p.Pace(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	now := time.Now()
	p := &Progress{ExpectedEnd: new(now.Add(2 * time.Hour))}
	for want, job := range map[string]Job{
		"ends in about 2 h 0 min":                                  {StartedAt: &now},
		"ends in about 2 h 0 min, 1 h 0 min after its time limit":  {StartedAt: &now, TimeLimitS: 3600},
		"ends in about 2 h 0 min, 1 h 0 min before its time limit": {StartedAt: &now, TimeLimitS: 3 * 3600},
		"": {StartedAt: &now, EndedAt: &now},
	} {
		if got := job.Outlook(p, now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
