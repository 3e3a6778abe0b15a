package web

import (
	"context"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/frames"
)

// progress is the count of the chosen launch, or nil. Pages that have not looked have the stored one.
func (s *jobPage) progress() *api.Progress {
	if s.view.At.IsZero() && s.Launch.ID == s.Job.LaunchID && s.At.IsZero() {
		return s.Job.Progress
	}
	return s.view.Verdict.Progress
}

// outlook is empty but for a launch that is shown as it runs.
func (s *jobPage) outlook() string {
	if !s.Running() || !s.At.IsZero() {
		return ""
	}
	return s.Job.Outlook(s.progress(), time.Now())
}

func overruns(job api.Job) bool { return job.SecondsToSpare != nil && *job.SecondsToSpare < 0 }

// readSteps returns the heartbeats, over all of the launch, in which its counter stood as it does now.
func readSteps(ctx context.Context, s *jobPage) ([]frames.Sample, error) {
	p := s.progress()
	if p == nil {
		return nil, nil
	}
	step := max(time.Second, s.view.At.Sub(s.Launch.StartedAt)/chartPoints).Round(time.Second)
	// Whole steps from the start keep the chart from jittering between updates.
	history, err := s.Heartbeats(ctx, p.Rank, s.Launch.StartedAt, s.view.At.Add(step), step)
	return slices.DeleteFunc(history, func(beat frames.Sample) bool {
		return !beat.HasStep || api.UnitOf(beat.Counter) != p.Unit || beat.At.After(s.view.At)
	}), err
}

func stepOf(s frames.Sample) float64 { return s.Value() }
