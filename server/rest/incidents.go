package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountIncidents() {
	const tag = "Incidents"
	answer(s, auth.ReadJobs, get(tag, "list-incidents", "/incidents", "List incidents",
		"An incident is one period in which a launch was held up. Newest first."), s.listIncidents)
	answer(s, auth.ReadJob, get(tag, "get-incident", "/incidents/{id}", "Get an incident", ""), s.getIncident)
	answer(s, auth.Act, post(tag, "acknowledge-incident", "/incidents/{id}/acknowledge", "Acknowledge an incident",
		"Says that someone is looking at it. Safe to repeat: the first to say so stays on it."), s.acknowledge)
	answer(s, auth.Act, post(tag, "mute-incident", "/incidents/{id}/mute", "Mute an incident",
		"Keeps it, and any other incident of its job, out of chat and mail for a while. What still holds then is sent."), s.mute)
	op := post(tag, "test-chat", "/chat/test", "Send a test message to a chat route",
		"The answer is 502, with the reason, if the service does not take it.")
	register(s, auth.Administer, op, func(ctx context.Context, in *struct{ Body api.ChatTest }) (*struct{}, error) {
		return nil, s.notifier.Test(ctx, in.Body.Route, in.Body.To)
	})
}

type listIncidentsInput struct {
	Scope
	Job   int64    `query:"job" minimum:"1" doc:"Only those of the job with this id of rankwatch's."`
	Node  string   `query:"node" doc:"Only those of jobs on this host."`
	Kind  api.Kind `query:"kind"`
	State string   `query:"state" enum:"open,resolved"`
	Paging
}

func (s *API) listIncidents(ctx context.Context, in *listIncidentsInput) (api.IncidentPage, error) {
	filter := read.IncidentFilter{Jobs: in.filter(), JobID: in.Job, Kind: in.Kind, State: in.State}
	filter.Jobs.Node = in.Node
	incidents, more, err := s.read.Incidents(ctx, auth.From(ctx), filter, in.page())
	return api.IncidentPage{Incidents: incidents, More: next(incidents, more, func(i api.Incident) int64 { return i.ID })}, err
}

// IncidentPath is the part of a request that names an incident.
type IncidentPath struct {
	ID int64 `path:"id" doc:"The incident's id."`
}

func (s *API) getIncident(ctx context.Context, in *IncidentPath) (api.Incident, error) {
	return s.read.Incident(ctx, auth.From(ctx), in.ID)
}

func (s *API) acknowledge(ctx context.Context, in *IncidentPath) (api.Incident, error) {
	return s.act.Acknowledge(ctx, auth.From(ctx), in.ID)
}

type muteInput struct {
	IncidentPath
	Body api.Mute
}

func (s *API) mute(ctx context.Context, in *muteInput) (api.Incident, error) {
	return s.act.Mute(ctx, auth.From(ctx), in.ID, time.Duration(in.Body.Seconds)*time.Second)
}
