package read

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const (
	// bands is the most rows in a timeline.
	bands = 32
	// A timeline has fewer columns the more ranks each must judge.
	mostColumns  = 128
	leastColumns = 32
	rankBudget   = 2_000_000

	columnsKept = 1 << 16
	// doubtfulFor is how long a column is kept if a backlog could still change it.
	doubtfulFor = 2 * time.Minute
)

// Timeline is the states of a launch's ranks at even steps.
type Timeline struct {
	Step time.Duration
	// Columns each stand for a step from the launch's start; the last may be shorter. Each
	// has a state for each band of ranks. It is nil if there is no history.
	Columns [][]api.RankState
	// Unread counts the columns that there was no time for. Each repeats the
	// nearest one that was read.
	Unread int
}

type instant struct {
	launchID int64
	offset   time.Duration
	// incidentID is set for the moment of an incident's evidence, which outlives history.
	incidentID int64
}

type column struct {
	states  []api.RankState
	expires time.Time // zero for never
}

// Timeline returns the launch's timeline up to a time. It spends about the given
// patience on columns that it has not seen.
func (s *Selection) Timeline(ctx context.Context, end time.Time, patience time.Duration) (Timeline, error) {
	start := s.Launch.StartedAt
	// Steps double, so that a longer timeline reuses half of the columns.
	most := time.Duration(min(mostColumns, max(leastColumns, rankBudget/max(s.Launch.Size, 1))))
	line := Timeline{Step: time.Second}
	for end.Sub(start) > most*line.Step {
		line.Step *= 2
	}
	instants, err := s.instants(ctx, end.Sub(start), line.Step)
	if err != nil {
		return Timeline{}, err
	}
	line.Columns = make([][]api.RankState, len(instants))

	deadline := time.Now().Add(patience)
	read := make([]bool, len(line.Columns))
	for _, i := range coarseFirst(len(line.Columns)) {
		c, found, err := s.column(ctx, instants[i], deadline)
		if err != nil {
			return Timeline{}, err
		}
		line.Columns[i], read[i] = c.states, found
	}
	for i := range line.Columns {
		if !read[i] {
			line.Unread++
			line.Columns[i] = line.Columns[standIn(read, i)]
		}
	}
	return line, nil
}

// instants chooses the moment that each column shows: its end, or that of the evidence of an
// incident which was over by then. A hold-up is so never missed for being shorter than a step.
func (s *Selection) instants(ctx context.Context, span, step time.Duration) ([]instant, error) {
	var all []instant
	for offset := step; offset <= span; offset += step {
		all = append(all, instant{launchID: s.Launch.ID, offset: offset})
	}
	if rest := span % step; step > time.Second && rest > 0 {
		// At the very end of a launch, every rank has gone. Eighths spare a live one a new column each second.
		all = append(all, instant{launchID: s.Launch.ID, offset: (span - rest/4).Truncate(step / 8)})
	}
	over, err := query[struct {
		ID       int64
		JudgedAt time.Time
	}](ctx, s.reader, "a launch's incidents", `
		SELECT id, judged_at FROM incidents WHERE launch_id = $1 AND resolved_at IS NOT NULL ORDER BY id`, s.Launch.ID)
	for _, incident := range over {
		if offset := max(incident.JudgedAt.Sub(s.Launch.StartedAt), 0); len(all) > 0 {
			all[min(int(offset/step), len(all)-1)] = instant{s.Launch.ID, offset, incident.ID}
		}
	}
	return all, err
}

// column reads a column that is not known, or may have changed, while there is time.
func (s *Selection) column(ctx context.Context, when instant, deadline time.Time) (c column, found bool, err error) {
	c, found = s.reader.columns.Get(when)
	current := found && (c.expires.IsZero() || time.Now().Before(c.expires))
	if current || !time.Now().Before(deadline) {
		return c, found, nil
	}
	var states []api.RankState
	if when.incidentID != 0 {
		var incident api.Incident
		incident, err = s.reader.Incident(ctx, s.who, when.incidentID)
		states = s.statesIn(incident.Verdict)
	} else {
		var view View
		if view, err = s.reader.views.At(ctx, when.launchID, s.Launch.StartedAt.Add(when.offset)); len(view.Launch.Nodes) > 0 {
			states = view.States
		}
	}
	if err != nil {
		return c, false, err
	}
	c = columnOf(states)
	s.reader.columns.Add(when, c)
	return c, true, nil
}

// coarseFirst orders columns so that the first few span the whole timeline.
func coarseFirst(columns int) []int {
	order := make([]int, columns)
	for i := range order {
		order[i] = columns - 1 - i
	}
	slices.SortStableFunc(order, func(a, b int) int { return bits.TrailingZeros(uint(b+1)) - bits.TrailingZeros(uint(a+1)) })
	return order
}

// standIn returns the nearest column to i that was read, or else i.
func standIn(read []bool, i int) int {
	for distance := 1; distance < len(read); distance++ {
		for _, j := range []int{i - distance, i + distance} {
			if j >= 0 && j < len(read) && read[j] {
				return j
			}
		}
	}
	return i
}

func columnOf(states []api.RankState) column {
	c := column{states: slices.Clone(diagnose.Shrink(states, bands))}
	if states == nil || slices.Contains(states, api.Lost) || slices.Contains(states, api.Missing) {
		c.expires = time.Now().Add(doubtfulFor)
	}
	return c
}
