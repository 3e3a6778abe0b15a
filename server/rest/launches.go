package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountLaunches() {
	const tag = "Diagnosis"
	answer(s, auth.ReadJob, get(tag, "get-diagnosis", "/jobs/{id}/diagnosis", "Get the verdict and its evidence",
		"Every listed job has one. With nothing to judge by, its health is unknown."), onLaunch(s, s.getDiagnosis))
	answer(s, auth.ReadJob, get(tag, "get-grid", "/jobs/{id}/grid", "Get the state of every rank",
		"As one set of ranks for each state, so that it is small at any size."), onLaunch(s, getGrid))
	answer(s, auth.ReadJob, get(tag, "compare-launches", "/jobs/{id}/comparison", "Compare a launch with another",
		"Step rate, time by call site, nodes, library and settings."), onLaunch(s, compareLaunches))
	answer(s, auth.ReadJob, get(tag, "list-launches", "/jobs/{id}/launches", "List a job's launches",
		"A launch is one MPI_COMM_WORLD. Oldest first."), onLaunch(s, listLaunches))
	answer(s, auth.ReadJob, get(tag, "list-job-nodes", "/jobs/{id}/nodes", "List a launch's nodes",
		"With the MPI library and settings that each runs."), onLaunch(s, listJobNodes))
	answer(s, auth.ReadJob, get(tag, "list-health-changes", "/jobs/{id}/history", "List the changes of a launch's verdict",
		"Oldest first."), onLaunch(s, listHealthChanges))
}

// LaunchPath is the part of a request that names a launch of a job.
type LaunchPath struct {
	JobPath
	Launch int64 `query:"launch" minimum:"1" doc:"The launch's id. Left out, the least healthy live launch, or else the last."`
}

func (in LaunchPath) query() read.Query { return read.Query{JobID: in.ID, LaunchID: in.Launch} }

// onLaunch hands an operation the launch that its request names.
func onLaunch[I interface{ query() read.Query }, O any](s *API, handler func(context.Context, *read.Selection, I) (O, error)) func(context.Context, *I) (O, error) {
	return func(ctx context.Context, in *I) (out O, err error) {
		sel, err := s.read.Select(ctx, auth.From(ctx), (*in).query())
		if err != nil {
			return out, err
		}
		return handler(ctx, sel, *in)
	}
}

type compareLaunchesInput struct {
	LaunchPath
	With       int64 `query:"with" minimum:"1" doc:"rankwatch's id of the other job. Left out, the last earlier run of the same user and program."`
	WithLaunch int64 `query:"with_launch" minimum:"1" doc:"The id of one of that job's launches."`
}

func compareLaunches(ctx context.Context, sel *read.Selection, in compareLaunchesInput) (api.Comparison, error) {
	if in.With == 0 && in.WithLaunch != 0 {
		in.With = in.ID
	}
	return sel.Compare(ctx, read.Query{JobID: in.With, LaunchID: in.WithLaunch})
}

type listLaunchesInput struct {
	JobPath
	Paging
}

func listLaunches(ctx context.Context, sel *read.Selection, in listLaunchesInput) (api.LaunchPage, error) {
	launches, err := sel.Launches(ctx, in.key, in.Limit+1)
	launches, more := cut(launches, in.Limit, func(l api.Launch) int64 { return l.ID })
	return api.LaunchPage{Launches: launches, More: more}, err
}

func listJobNodes(ctx context.Context, sel *read.Selection, _ LaunchPath) (api.JobNodes, error) {
	nodes, err := sel.Nodes(ctx)
	return api.JobNodes{Nodes: nodes}, err
}

type listHealthChangesInput struct {
	LaunchPath
	Paging
}

func listHealthChanges(ctx context.Context, sel *read.Selection, in listHealthChangesInput) (api.HistoryPage, error) {
	changes, err := sel.HealthChanges(ctx)
	changes, more := pageAfter(changes, in.Paging, func(c api.HealthChange) int64 { return c.At.UnixMicro() })
	return api.HistoryPage{Changes: changes, More: more}, err
}

// Moment is the part of a request that names a launch at one time.
type Moment struct {
	LaunchPath
	At time.Time `query:"at" doc:"Replay this earlier time. Left out, now, or the last moment of a launch that has ended."`
}

func seen(sel *read.Selection, view read.View) api.Seen {
	return api.Seen{JobID: sel.Job.ID, LaunchID: sel.Launch.ID, At: view.At}
}

// DiagnosisRequest names the verdict that is wanted.
type DiagnosisRequest struct {
	Moment
	Fresh bool `query:"fresh" doc:"Judge the latest frames now, without the delay that keeps alerts steady. Ask this before you act on a verdict."`
}

func (s *API) getDiagnosis(ctx context.Context, sel *read.Selection, in DiagnosisRequest) (api.Diagnosis, error) {
	look := sel.Replay(in.At).View
	if in.Fresh {
		look = sel.Replay(in.At).Fresh
	}
	view, err := look(ctx)
	if view.Verdict.Waiting == nil {
		view.Verdict.Waiting = map[string]rankset.Set{}
	}
	outcome := sel.Replay(in.At).Outcome(view.Verdict)
	return api.Diagnosis{Seen: seen(sel, view), Verdict: view.Verdict, Outcome: outcome, URL: api.JobURL(s.linkBase, sel.Job.ID)}, err
}

func getGrid(ctx context.Context, sel *read.Selection, in Moment) (api.Grid, error) {
	view, err := sel.Replay(in.At).View(ctx)
	return api.Grid{Seen: seen(sel, view), Size: len(view.States), States: ranksByState(view.States)}, err
}

func ranksByState(states []api.RankState) map[string]rankset.Set {
	sets := map[string]rankset.Set{}
	for rank, state := range states {
		set := sets[state.String()]
		set.Add(int32(rank))
		sets[state.String()] = set
	}
	return sets
}
