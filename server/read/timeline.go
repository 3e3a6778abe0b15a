package read

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/views"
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
	// Columns start one step after the launch did. Each has a state for each
	// band of ranks. It is nil if there is no history.
	Columns [][]api.RankState
	// Unread counts the columns that there was no time for. Each repeats the
	// nearest one that was read.
	Unread int
}

type instant struct {
	launchID int64
	offset   time.Duration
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
	line.Columns = make([][]api.RankState, max(end.Sub(start)/line.Step, 0))

	deadline := time.Now().Add(patience)
	read := make([]bool, len(line.Columns))
	for _, i := range coarseFirst(len(line.Columns)) {
		c, found, err := s.reader.column(ctx, start, instant{s.Launch.ID, time.Duration(i+1) * line.Step}, deadline)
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

// column reads a column that is not known, or may have changed, while there is time.
func (r *Reader) column(ctx context.Context, start time.Time, when instant, deadline time.Time) (c column, found bool, err error) {
	c, found = r.columns.Get(when)
	current := found && (c.expires.IsZero() || time.Now().Before(c.expires))
	if current || !time.Now().Before(deadline) {
		return c, found, nil
	}
	view, err := r.views.At(ctx, when.launchID, start.Add(when.offset))
	if err != nil {
		return c, false, err
	}
	c = columnOf(view)
	r.columns.Add(when, c)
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

func columnOf(view views.View) column {
	var c column
	if len(view.Launch.Nodes) > 0 {
		c.states = slices.Clone(diagnose.Shrink(view.States, bands))
	}
	if c.states == nil || slices.Contains(view.States, api.Lost) || slices.Contains(view.States, api.Missing) {
		c.expires = time.Now().Add(doubtfulFor)
	}
	return c
}
