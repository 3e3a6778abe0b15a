package read

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// Replay returns the same launch at another moment. The zero time changes nothing.
func (s Selection) Replay(at time.Time) *Selection {
	if !at.IsZero() {
		s.At, s.Past = at, nil
	}
	return &s
}

// End is the launch's latest moment.
func (s *Selection) End() time.Time { return *cmp.Or(s.Launch.EndedAt, new(time.Now())) }

// Moment is the one that is selected. Nothing that came after it is shown.
func (s *Selection) Moment() time.Time { return cmp.Or(s.At, s.End()) }

// Hold returns the incident that the launch was in at a moment that is replayed, or nil.
func (s *Selection) Hold(ctx context.Context) (*api.Incident, error) {
	if s.Past != nil || s.At.IsZero() || !s.Launched() {
		return s.Past, nil
	}
	found, _, err := s.reader.Incidents(ctx, s.who, IncidentFilter{LaunchID: s.Launch.ID, At: s.At}, Page{Limit: 1})
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// WastedCoreHours are the job's by the selected moment.
func (s *Selection) WastedCoreHours(ctx context.Context) (hours float64, err error) {
	if s.At.IsZero() && s.Launch.EndedAt == nil {
		return s.Job.WastedCoreHours, nil
	}
	err = s.reader.db.QueryRow(ctx, `SELECT wasted_core_hours(j, NULL, $2) FROM jobs j WHERE id = $1`, s.Job.ID, s.Moment()).Scan(&hours)
	if err != nil {
		return 0, fmt.Errorf("add up the hold-ups of job %d: %w", s.Job.ID, err)
	}
	return hours, nil
}

// Stacks returns the latest tree that speaks for the selected moment, or nil. One that
// was taken before the launch was last held up, or last recovered, does not.
func (s *Selection) Stacks(ctx context.Context) (*stacktree.Tree, error) {
	if err := s.needOutput(); err != nil {
		return nil, err
	}
	var from time.Time
	err := s.reader.db.QueryRow(ctx, `
		SELECT coalesce(max(CASE WHEN resolution = 'recovered' AND resolved_at <= $2 THEN resolved_at ELSE held_since END), 'epoch')
		FROM incidents WHERE launch_id = $1 AND held_since <= $2`, s.Launch.ID, s.Moment()).Scan(&from)
	if err != nil {
		return nil, fmt.Errorf("find when launch %d last changed: %w", s.Launch.ID, err)
	}
	to := s.At
	if s.Past != nil { // its stacks are asked for after its first verdict, which may be its last
		to = *s.Past.ResolvedAt
	}
	return stacks.Latest(ctx, s.reader.db, s.Launch.ID, from, to)
}

// LastStacks returns the tree that was taken last, whatever has happened since, or nil.
func (s *Selection) LastStacks(ctx context.Context) (*stacktree.Tree, error) {
	if err := s.needOutput(); err != nil {
		return nil, err
	}
	return stacks.Latest(ctx, s.reader.db, s.Launch.ID, time.Time{}, time.Time{})
}
