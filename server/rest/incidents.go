package rest

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/store"
)

func (s *API) mountIncidents() {
	const tag = "Incidents"
	register(s, auth.ReadJobs, get(tag, "list-incidents", "/incidents", "List incidents",
		"An incident is one period in which a launch was held up. Newest first."), s.listIncidents)
	register(s, auth.ReadJob, get(tag, "get-incident", "/incidents/{id}", "Get an incident", ""), s.getIncident)
	register(s, auth.Act, operation(http.MethodPost, tag, "acknowledge-incident", "/incidents/{id}/acknowledge", "Acknowledge an incident",
		"Says that someone is looking at it. Safe to repeat: the first to say so stays on it."), s.acknowledge)
	register(s, auth.Act, operation(http.MethodPost, tag, "mute-incident", "/incidents/{id}/mute", "Mute an incident",
		"Keeps it, and any other incident of its job, out of chat for a while."), s.mute)
}

type listIncidentsInput struct {
	Scope
	Job   int64    `query:"job" minimum:"1" doc:"Only those of the job with this id of rankwatch's."`
	Node  string   `query:"node" doc:"Only those of jobs on this host."`
	Kind  api.Kind `query:"kind"`
	State string   `query:"state" enum:"open,resolved"`
	Paging
}

// IncidentPage is a page of incidents.
type IncidentPage struct {
	Incidents []store.Incident `json:"incidents"`
	More
}

func (s *API) listIncidents(ctx context.Context, in *listIncidentsInput) (*reply[IncidentPage], error) {
	before, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	jobs := in.filter(ctx)
	jobs.Node = in.Node
	incidents, err := store.ListIncidents(ctx, s.db, store.IncidentFilter{
		Jobs: jobs, JobID: in.Job, Kind: in.Kind,
		Open: in.State == "open", Resolved: in.State == "resolved",
		Before: before, Limit: in.Limit + 1,
	})
	incidents, more := cut(incidents, in.Limit, func(i store.Incident) int64 { return i.ID })
	for i := range incidents {
		incidents[i].Verdict = quotable(ctx, incidents[i].Verdict)
	}
	return answer(IncidentPage{incidents, more}, err)
}

// IncidentPath is the part of a request that names an incident.
type IncidentPath struct {
	ID int64 `path:"id" doc:"The incident's id."`
}

func (s *API) getIncident(ctx context.Context, in *IncidentPath) (*reply[store.Incident], error) {
	incident, err := store.GetIncident(ctx, s.db, in.ID)
	if err == nil && !auth.From(ctx).MaySee(incident.User, incident.JobID) {
		err = fmt.Errorf("incident %d: %w", in.ID, store.ErrNotFound)
	}
	incident.Verdict = quotable(ctx, incident.Verdict)
	return answer(incident, err)
}

// changeIncident changes an incident that the caller may see, and returns the result.
func (s *API) changeIncident(ctx context.Context, in *IncidentPath, change func() error) (*reply[store.Incident], error) {
	if _, err := s.getIncident(ctx, in); err != nil {
		return nil, err
	}
	if err := change(); err != nil {
		return nil, err
	}
	return s.getIncident(ctx, in)
}

func (s *API) acknowledge(ctx context.Context, in *IncidentPath) (*reply[store.Incident], error) {
	return s.changeIncident(ctx, in, func() error {
		return store.Acknowledge(ctx, s.db, in.ID, auth.From(ctx).Name())
	})
}

// Mute says for how long to mute an incident.
type Mute struct {
	Seconds int64 `json:"seconds" minimum:"0" maximum:"31622400" doc:"From now, up to a year; 0 unmutes it."`
}

type muteInput struct {
	IncidentPath
	Body Mute
}

func (s *API) mute(ctx context.Context, in *muteInput) (*reply[store.Incident], error) {
	return s.changeIncident(ctx, &in.IncidentPath, func() error {
		return store.Mute(ctx, s.db, in.ID, time.Duration(in.Body.Seconds)*time.Second)
	})
}
