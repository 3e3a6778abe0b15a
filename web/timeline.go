package web

import (
	"context"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const changesShown = 6

// timeline is the card that shows ranks against time.
type timeline struct {
	start, end time.Time
	drawing    *parts.Drawing
	unread     int
	changes    []api.HealthChange
}

func showTimeline(ctx context.Context, s *jobPage) (templ.Component, error) {
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	steps, err := readSteps(ctx, s)
	if err != nil {
		return nil, err
	}
	t, err := readTimeline(ctx, s, time.Second)
	return templ.Join(progressCard(s, steps), timelineCard(s, t)), err
}

func readTimeline(ctx context.Context, s *jobPage, patience time.Duration) (*timeline, error) {
	if !s.Launched() {
		return nil, nil //nolint:nilnil // There is no timeline yet.
	}
	t := &timeline{start: s.Launch.StartedAt, end: s.End()}
	line, err := s.Timeline(ctx, t.end, patience)
	if err != nil {
		return nil, err
	}
	t.drawing, t.unread = drawTimeline(line, t.end.Sub(t.start)), line.Unread
	changes, err := s.HealthChanges(ctx)
	t.changes = changes[max(0, len(changes)-changesShown):]
	return t, err
}

// drawTimeline draws a rectangle for each run of one state in a band. Its unit
// across is a second.
func drawTimeline(line read.Timeline, span time.Duration) *parts.Drawing {
	const bandHeight = 16
	bands := 0
	for _, column := range line.Columns {
		bands = max(bands, len(column))
	}
	gap := 0
	if bands <= 16 {
		gap = 1
	}
	step := int(line.Step.Seconds())
	drawing := &parts.Drawing{Width: max(1, int(span.Seconds())), Height: max(1, bands*bandHeight-gap)}
	// The last column keeps a width that can be seen, however little of its step has passed.
	edge := func(column int) int {
		if column == len(line.Columns) {
			return drawing.Width
		}
		return max(0, min(column*step, drawing.Width-step*3/4))
	}
	for band := range bands {
		for first, next := 0, 0; first < len(line.Columns); first = next {
			next = first + 1
			if band >= len(line.Columns[first]) {
				continue
			}
			state := line.Columns[first][band]
			for next < len(line.Columns) && band < len(line.Columns[next]) && line.Columns[next][band] == state {
				next++
			}
			drawing.Add(state, edge(first), band*bandHeight, edge(next)-edge(first), bandHeight-gap)
		}
	}
	return drawing
}

// tick labels a point of the time axis, with its day if the launch spans several.
func (t *timeline) tick(ctx context.Context, quarter int) string {
	at := t.start.Add(t.end.Sub(t.start) / 4 * time.Duration(quarter))
	if t.end.Sub(t.start) > 24*time.Hour {
		return parts.Local(ctx, at).Format("Jan 2 15:04")
	}
	return parts.Clock(ctx, at)
}
