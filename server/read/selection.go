package read

import (
	"cmp"
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// Query names a job, and perhaps a part of it.
type Query struct {
	JobID int64
	// LaunchID is 0 for the least healthy live launch, or else the last.
	LaunchID int64
	// IncidentID, unless 0, chooses that incident's launch and moment.
	IncidentID int64
}

// Selection is one launch of a job at one moment, for one caller. All that its
// methods return, but for Launches, is of that launch.
type Selection struct {
	Job    api.Job
	Launch api.Launch // before the job's first, its ID is 0, which nothing is stored under
	// At is the moment being replayed, or zero for the latest.
	At time.Time
	// Past is set when the moment is the kept evidence of an incident that is over:
	// because it was asked for, or because the launch ended in it.
	Past *api.Incident

	reader *Reader
	who    auth.Principal
}

// Select finds what a query names.
func (r *Reader) Select(ctx context.Context, who auth.Principal, q Query) (s *Selection, err error) {
	s = &Selection{reader: r, who: who}
	if s.Job, err = r.Job(ctx, who, q.JobID); err != nil {
		return nil, err
	}
	if q.IncidentID != 0 {
		return s, s.chooseIncident(ctx, q.IncidentID)
	}
	if err := s.chooseLaunch(ctx, q.LaunchID); err != nil || s.Launch.EndedAt == nil || s.Launch.Health == api.Crashed {
		return s, err
	}
	last, _, err := r.Incidents(ctx, who, IncidentFilter{LaunchID: s.Launch.ID}, Page{Limit: 1})
	if len(last) > 0 && last[0].Resolution == "ended" {
		s.Past = &last[0]
	}
	return s, err
}

const selectLaunches = `
	SELECT id, job_id, key, command, size, started_at, ended_at, health,
	       CASE WHEN health IN ('stalled', 'hung', 'crashed') THEN coalesce(verdict->>'summary', '') ELSE '' END AS trouble
	FROM launches WHERE job_id = $1 `

func (s *Selection) chooseLaunch(ctx context.Context, asked int64) error {
	// The + 0 keeps Postgres from walking back through the ids of all jobs' launches.
	found, err := query[api.Launch](ctx, s.reader, "a launch", selectLaunches+`
		AND id = coalesce(nullif($2::bigint, 0), (SELECT max(id + 0) FROM launches WHERE job_id = $1))`, s.Job.ID, cmp.Or(asked, s.Job.LaunchID))
	if len(found) > 0 || asked != 0 {
		s.Launch, err = first(found, err, "launch %d of job %d", asked, s.Job.ID)
	}
	return err
}

// Launches returns all of the job's, oldest first.
func (s *Selection) Launches(ctx context.Context) ([]api.Launch, error) {
	return query[api.Launch](ctx, s.reader, "a job's launches", selectLaunches+"AND (NOT withdrawn OR id = $2) ORDER BY id", s.Job.ID, s.Launch.ID)
}

func (s *Selection) chooseIncident(ctx context.Context, id int64) error {
	incident, err := s.reader.Incident(ctx, s.who, id)
	if err != nil || incident.JobID != s.Job.ID {
		return cmp.Or(err, notFound("incident %d", id))
	}
	if incident.ResolvedAt != nil {
		s.Past = &incident
	}
	// The latest view of a launch that ended in an incident is already from just before.
	err = s.chooseLaunch(ctx, incident.LaunchID)
	if incident.Resolution == "recovered" || s.Past != nil && s.Launch.Health == api.Crashed {
		s.At = incident.HeldSince.Add(units.Seconds(incident.Verdict.HeldSeconds))
	}
	return err
}

// Replay returns the same launch at another moment. The zero time changes nothing.
func (s Selection) Replay(at time.Time) *Selection {
	if !at.IsZero() {
		s.At, s.Past = at, nil
	}
	return &s
}

// Launched reports whether the job has had a launch.
func (s *Selection) Launched() bool { return s.Launch.ID != 0 }

// Running reports whether the launch has yet to end.
func (s *Selection) Running() bool { return s.Launched() && s.Launch.EndedAt == nil }

// End is the launch's latest moment.
func (s *Selection) End() time.Time { return *cmp.Or(s.Launch.EndedAt, new(time.Now())) }

// Until is the selected moment if it is past, and else zero. Nothing that came after it is shown.
func (s *Selection) Until() time.Time { return s.At }

// Nodes returns the nodes that have reported in the launch, by name.
func (s *Selection) Nodes(ctx context.Context) ([]api.LaunchNode, error) {
	return query[api.LaunchNode](ctx, s.reader, "a launch's nodes", `
		SELECT node AS name, source, note, library, settings, output_note
		FROM launch_nodes WHERE launch_id = $1 ORDER BY length(node), node`, s.Launch.ID)
}

// Process is where a rank runs.
type Process struct {
	Rank, PID int32
	Node      string
}

// Processes returns those of the ranks from first to last that have reported.
func (s *Selection) Processes(ctx context.Context, first, last int32) ([]Process, error) {
	return query[Process](ctx, s.reader, "a launch's ranks", `
		SELECT rank, node, pid FROM ranks WHERE launch_id = $1 AND rank BETWEEN $2 AND $3 ORDER BY rank`, s.Launch.ID, first, last)
}

// Stacks returns the tree of the incident that was recovered from, or else the latest.
// It returns nil if there is none.
func (s *Selection) Stacks(ctx context.Context) (*stacktree.Tree, error) {
	if err := needOutput(s.who); err != nil {
		return nil, err
	}
	if s.Past != nil && s.Past.Resolution != "ended" {
		return stacks.OfIncident(ctx, s.reader.db, s.Past.ID)
	}
	return stacks.Latest(ctx, s.reader.db, s.Launch.ID)
}
