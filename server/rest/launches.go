package rest

import (
	"context"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountLaunches() {
	const tag = "Diagnosis"
	register(s, auth.ReadJob, get(tag, "get-diagnosis", "/jobs/{id}/diagnosis", "Get the verdict and its evidence",
		"Every listed job has one. With nothing to judge by, its health is unknown."), s.getDiagnosis)
	register(s, auth.ReadJob, get(tag, "get-grid", "/jobs/{id}/grid", "Get the state of every rank",
		"As one set of ranks for each state, so that it is small at any size."), s.getGrid)
	register(s, auth.ReadJob, get(tag, "list-launches", "/jobs/{id}/launches", "List a job's launches",
		"A launch is one MPI_COMM_WORLD. Oldest first."), s.listLaunches)
	register(s, auth.ReadJob, get(tag, "list-job-nodes", "/jobs/{id}/nodes", "List a launch's nodes",
		"With the MPI library and settings that each runs."), s.listJobNodes)
	register(s, auth.ReadJob, get(tag, "list-health-changes", "/jobs/{id}/history", "List the changes of a launch's verdict",
		"Oldest first."), s.listHealthChanges)
}

// LaunchPath is the part of a request that names a launch of a job.
type LaunchPath struct {
	JobPath
	Launch int64 `query:"launch" minimum:"1" doc:"The launch's id. Left out, the least healthy live launch, or else the last."`
}

func (s *API) launch(ctx context.Context, in LaunchPath) (*read.Selection, error) {
	return s.read.Select(ctx, auth.From(ctx), read.Query{JobID: in.ID, LaunchID: in.Launch})
}

type listLaunchesInput struct {
	JobPath
	Paging
}

func (s *API) listLaunches(ctx context.Context, in *listLaunchesInput) (*reply[api.LaunchPage], error) {
	sel, err := s.launch(ctx, LaunchPath{JobPath: in.JobPath})
	if err != nil {
		return nil, err
	}
	launches, more, err := pageAfter(sel.Launches, in.Paging, func(l api.Launch) int64 { return l.ID })
	return answer(api.LaunchPage{Launches: launches, More: more}, err)
}

func (s *API) listJobNodes(ctx context.Context, in *LaunchPath) (*reply[api.JobNodes], error) {
	sel, err := s.launch(ctx, *in)
	if err != nil {
		return nil, err
	}
	nodes, err := sel.Nodes(ctx)
	return answer(api.JobNodes{Nodes: nodes}, err)
}

type listHealthChangesInput struct {
	LaunchPath
	Paging
}

func (s *API) listHealthChanges(ctx context.Context, in *listHealthChangesInput) (*reply[api.HistoryPage], error) {
	sel, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return nil, err
	}
	changes, err := sel.HealthChanges(ctx)
	if err != nil {
		return nil, err
	}
	changes, more, err := pageAfter(changes, in.Paging, func(c api.HealthChange) int64 { return c.At.UnixMicro() })
	return answer(api.HistoryPage{Changes: changes, More: more}, err)
}
