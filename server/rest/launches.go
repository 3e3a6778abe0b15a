package rest

import (
	"context"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/store"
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

// launch returns the job and the launch that a request means. The launch's ID is
// 0, which nothing is stored under, if the job has none yet.
func (s *API) launch(ctx context.Context, in LaunchPath) (store.Job, store.Launch, error) {
	job, err := s.job(ctx, in.ID)
	if err != nil {
		return job, store.Launch{}, err
	}
	launches, err := store.Launches(ctx, s.db, job.ID)
	if err != nil {
		return job, store.Launch{}, err
	}
	wanted := in.Launch
	if wanted == 0 {
		wanted = job.LaunchID
	}
	if i := slices.IndexFunc(launches, func(l store.Launch) bool { return l.ID == wanted }); i >= 0 {
		return job, launches[i], nil
	}
	if in.Launch != 0 {
		return job, store.Launch{}, fmt.Errorf("launch %d of job %d: %w", in.Launch, job.ID, store.ErrNotFound)
	}
	return job, store.Launch{}, nil
}

// LaunchPage is a page of launches.
type LaunchPage struct {
	Launches []store.Launch `json:"launches"`
	More
}

type listLaunchesInput struct {
	JobPath
	Paging
}

func (s *API) listLaunches(ctx context.Context, in *listLaunchesInput) (*reply[LaunchPage], error) {
	if _, err := s.job(ctx, in.ID); err != nil {
		return nil, err
	}
	launches, err := store.Launches(ctx, s.db, in.ID)
	if err != nil {
		return nil, err
	}
	launches, more, err := pageAfter(launches, in.Paging, func(l store.Launch) int64 { return l.ID })
	return answer(LaunchPage{launches, more}, err)
}

// JobNodes are the hosts that have reported in a launch.
type JobNodes struct {
	Nodes []store.LaunchNode `json:"nodes"`
}

func (s *API) listJobNodes(ctx context.Context, in *LaunchPath) (*reply[JobNodes], error) {
	_, launch, err := s.launch(ctx, *in)
	if err != nil {
		return nil, err
	}
	nodes, err := store.LaunchNodes(ctx, s.db, launch.ID)
	return answer(JobNodes{orEmpty(nodes)}, err)
}

// HistoryPage is a page of changes of verdict.
type HistoryPage struct {
	Changes []store.HealthChange `json:"changes"`
	More
}

type listHealthChangesInput struct {
	LaunchPath
	Paging
}

func (s *API) listHealthChanges(ctx context.Context, in *listHealthChangesInput) (*reply[HistoryPage], error) {
	_, launch, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return nil, err
	}
	changes, err := store.HealthChanges(ctx, s.db, launch.ID)
	if err != nil {
		return nil, err
	}
	changes, more, err := pageAfter(changes, in.Paging, func(c store.HealthChange) int64 { return c.At.UnixMicro() })
	return answer(HistoryPage{changes, more}, err)
}
