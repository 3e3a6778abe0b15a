package rest

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/store"
)

func (s *API) mountJobs() {
	const tag = "Jobs"
	register(s, auth.ReadJobs, get(tag, "list-jobs", "/jobs", "List jobs",
		"Newest first. A user sees their own jobs alone."), s.listJobs)
	register(s, auth.ReadJob, get(tag, "find-job", "/jobs/find", "Look a job up by the scheduler's id",
		"A claim is passed over where the scheduler has reported another user's job under the id. "+
			"Ids are used again, so of the rest a job that has not ended wins, then one that the scheduler has confirmed, then the newest."), s.findJob)
	register(s, auth.ReadJobs, operation(http.MethodPost, tag, "get-healths", "/jobs/health", "Get the health of many jobs",
		"Changes nothing. Each id is looked up as by find-job, and answered in the order asked."), s.getHealths)
	register(s, auth.ReadJobs, get(tag, "count-jobs", "/jobs/counts", "Count the jobs that have not ended",
		"By cluster, state and health."), s.countJobs)
	register(s, auth.ReadJob, get(tag, "get-job", "/jobs/{id}", "Get a job", ""), s.getJob)
}

// JobPath is the part of a request that names a job.
type JobPath struct {
	ID int64 `path:"id" doc:"rankwatch's id of the job."`
}

// job returns a job that the caller may see. Another's is not found, in the very
// words used for one that does not exist.
func (s *API) job(ctx context.Context, id int64) (store.Job, error) {
	job, err := store.GetJob(ctx, s.db, id)
	if err == nil && !auth.From(ctx).MaySee(job.User, job.ID) {
		return store.Job{}, fmt.Errorf("job %d: %w", id, store.ErrNotFound)
	}
	return job, err
}

func (s *API) getJob(ctx context.Context, in *JobPath) (*reply[store.Job], error) {
	return answer(s.job(ctx, in.ID))
}

// Scope is the part of a request that narrows it to some of a site's jobs.
type Scope struct {
	User      string `query:"user" doc:"Only this user's jobs."`
	Cluster   string `query:"cluster" doc:"Only this cluster's jobs."`
	Partition string `query:"partition" doc:"Only jobs in this partition or queue."`
}

// filter confines the scope to what the caller may see.
func (in Scope) filter(ctx context.Context) store.JobFilter {
	caller := auth.From(ctx)
	return store.JobFilter{Owner: caller.Owner(), OnlyJob: caller.JobID, User: in.User, Cluster: in.Cluster, Partition: in.Partition}
}

type listJobsInput struct {
	Scope
	SchedulerID string        `query:"scheduler_id" doc:"Only jobs with this id, such as 1234 or 1234_7."`
	Node        string        `query:"node" doc:"Only jobs that run or ran on this host."`
	State       wire.JobState `query:"state"`
	Health      api.Health    `query:"health"`
	Ended       string        `query:"ended" enum:"true,false" doc:"Only jobs that have ended, or only those that have not."`
	Search      string        `query:"q" doc:"Part of a name, user or account, or a whole id."`
	Paging
}

// JobPage is a page of jobs.
type JobPage struct {
	Jobs []store.Job `json:"jobs"`
	More
}

func (s *API) listJobs(ctx context.Context, in *listJobsInput) (*reply[JobPage], error) {
	before, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	filter := in.filter(ctx)
	filter.Node, filter.State, filter.Health, filter.Search = in.Node, in.State, in.Health, in.Search
	filter.Live, filter.Finished = in.Ended == "false", in.Ended == "true"
	filter.Before, filter.Limit = before, in.Limit+1
	if in.SchedulerID != "" {
		filter.SchedulerIDs = storable(in.SchedulerID)
	}
	jobs, err := store.ListJobs(ctx, s.db, filter)
	jobs, more := cut(jobs, in.Limit, func(job store.Job) int64 { return job.ID })
	return answer(JobPage{jobs, more}, err)
}

// storable leaves out the scheduler ids that no job can have, some of which
// Postgres would refuse. It never returns nil, which would let every job pass.
func storable(ids ...string) []string {
	kept := []string{}
	for _, id := range ids {
		if id != "" && utf8.ValidString(id) && !strings.Contains(id, "\x00") {
			kept = append(kept, id)
		}
	}
	return kept
}

type findJobInput struct {
	SchedulerID string `query:"scheduler_id" doc:"The scheduler's id, such as 1234 or 1234_7."`
	Job         string `query:"job" doc:"In place of scheduler_id: either kind of id, as a person would type it. id:12, slurm:12 or sge:12 says which kind."`
	Scope
}

func (s *API) findJob(ctx context.Context, in *findJobInput) (*reply[store.Job], error) {
	if (in.SchedulerID == "") == (in.Job == "") {
		return nil, huma.Error422UnprocessableEntity("give either scheduler_id or job")
	}
	filter := in.filter(ctx)
	if in.SchedulerID != "" {
		filter.SchedulerIDs = storable(in.SchedulerID)
	}
	return answer(store.FindJob(ctx, s.db, in.SchedulerID+in.Job, filter))
}

// HealthQuery names the jobs whose health is wanted.
type HealthQuery struct {
	IDs          []int64  `json:"ids,omitempty" maxItems:"2000" doc:"rankwatch's ids."`
	SchedulerIDs []string `json:"scheduler_ids,omitempty" maxItems:"2000"`
	Cluster      string   `json:"cluster,omitempty" doc:"The cluster that scheduler_ids belong to."`
}

// Healths answers a HealthQuery.
type Healths struct {
	Jobs    []store.Job `json:"jobs"`
	Missing []string    `json:"missing" doc:"The ids for which there is no job that the caller may see."`
}

func (s *API) getHealths(ctx context.Context, in *struct{ Body HealthQuery }) (*reply[Healths], error) {
	query := in.Body
	healths := Healths{Jobs: []store.Job{}, Missing: []string{}}

	filter := Scope{}.filter(ctx)
	filter.IDs, filter.Limit = orEmpty(query.IDs), store.MaxLimit
	jobs, err := store.ListJobs(ctx, s.db, filter)
	if err != nil {
		return nil, err
	}
	ownIDs := make([]string, len(query.IDs))
	for i, id := range query.IDs {
		ownIDs[i] = strconv.FormatInt(id, 10)
	}
	healths.add(ownIDs, jobs, func(job store.Job) string { return strconv.FormatInt(job.ID, 10) })

	filter = Scope{Cluster: query.Cluster}.filter(ctx)
	filter.SchedulerIDs = storable(query.SchedulerIDs...)
	jobs, err = store.FindJobs(ctx, s.db, filter)
	healths.add(query.SchedulerIDs, jobs, func(job store.Job) string { return job.SchedulerID })
	return answer(healths, err)
}

// add answers each id in turn, from the jobs that were found for them.
func (h *Healths) add(ids []string, jobs []store.Job, idOf func(store.Job) string) {
	found := map[string]store.Job{}
	for _, job := range jobs {
		found[idOf(job)] = job
	}
	for _, id := range ids {
		if job, ok := found[id]; ok {
			h.Jobs = append(h.Jobs, job)
		} else {
			h.Missing = append(h.Missing, id)
		}
	}
}

// JobCount is the number of jobs that have not ended and are alike in these ways.
type JobCount struct {
	Cluster string        `json:"cluster"`
	State   wire.JobState `json:"state"`
	Health  api.Health    `json:"health"`
	Watched bool          `json:"watched"`
	Jobs    int           `json:"jobs"`
	Ranks   int           `json:"ranks"`
}

// JobCounts are all the counts that are not zero.
type JobCounts struct {
	Counts []JobCount `json:"counts"`
}

func (s *API) countJobs(ctx context.Context, in *Scope) (*reply[JobCounts], error) {
	counts, err := store.CountLiveJobs(ctx, s.db, in.filter(ctx))
	body := JobCounts{make([]JobCount, len(counts))}
	for i, count := range counts {
		body.Counts[i] = JobCount(count)
	}
	return answer(body, err)
}
