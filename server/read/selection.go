package read

import (
	"cmp"
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

// Query names a job, and perhaps a part of it.
type Query struct {
	JobID int64
	// LaunchID is 0 for the last to start before At, or else the least healthy live launch, or else the last.
	LaunchID int64
	// IncidentID, unless 0, chooses that incident's launch and moment.
	IncidentID int64
	// At, unless zero, is a moment to replay. It is moved into the launch's life.
	At time.Time
}

// Selection is one launch of a job at one moment, for one caller. All that its
// methods return, but for those in launches.go, is of that launch.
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
		err = s.chooseIncident(ctx, q.IncidentID)
	} else {
		err = s.chooseLaunch(ctx, q.LaunchID, q.At)
	}
	switch {
	case err != nil:
		return nil, err
	case !q.At.IsZero() && s.Launched():
		return s.Replay(s.within(q.At)), nil
	case q.IncidentID != 0 || s.Launch.EndedAt == nil || s.Launch.Health == api.Crashed:
		return s, nil
	}
	last, _, err := r.Incidents(ctx, who, IncidentFilter{LaunchID: s.Launch.ID}, Page{Limit: 1})
	if len(last) > 0 && last[0].Resolution == "ended" {
		s.Past = &last[0]
	}
	return s, err
}

// within is the whole second nearest to a time in the launch's life.
func (s *Selection) within(at time.Time) time.Time {
	return time.Unix(min(max(at.Unix(), s.Launch.StartedAt.Unix()), s.End().Unix()), 0)
}

const selectLaunches = `
	SELECT id, job_id, key, command, size, started_at, ended_at, health,
	       CASE WHEN health IN ('stalled', 'hung', 'crashed') THEN coalesce(verdict->>'summary', '') ELSE '' END AS trouble
	FROM launches WHERE job_id + 0 = $1 `

func (s *Selection) chooseLaunch(ctx context.Context, asked int64, at time.Time) error {
	// The + 0 keeps Postgres from walking back through the ids of all jobs' launches.
	found, err := query[api.Launch](ctx, s.reader, "a launch", selectLaunches+`
		AND id = coalesce(nullif($2::bigint, 0), (SELECT max(id + 0) FROM launches WHERE $5 AND job_id = $1 AND started_at <= $3 AND NOT withdrawn),
		                  nullif($4::bigint, 0), (SELECT max(id + 0) FROM launches WHERE job_id = $1))`, s.Job.ID, asked, at, s.Job.LaunchID, !at.IsZero())
	if len(found) > 0 || asked != 0 {
		s.Launch, err = first(found, err, "launch %d of job %d", asked, s.Job.ID)
	}
	return err
}

func (s *Selection) chooseIncident(ctx context.Context, id int64) error {
	incident, err := s.reader.Incident(ctx, s.who, id)
	if err != nil || incident.JobID != s.Job.ID {
		return cmp.Or(err, notFound("incident %d", id))
	}
	if incident.ResolvedAt != nil {
		s.Past, s.At = &incident, incident.JudgedAt
	}
	return s.chooseLaunch(ctx, incident.LaunchID, time.Time{})
}

// Launched reports whether the job has had a launch.
func (s *Selection) Launched() bool { return s.Launch.ID != 0 }

// Running reports whether the launch has yet to end.
func (s *Selection) Running() bool { return s.Launched() && s.Launch.EndedAt == nil }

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
