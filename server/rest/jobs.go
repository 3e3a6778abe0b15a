package rest

import (
	"context"
	"strconv"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountJobs() {
	const tag = "Jobs"
	answer(s, auth.ReadJobs, get(tag, "list-jobs", "/jobs", "List jobs",
		"Newest first. A user sees their own jobs, and those of the accounts that they lead."), s.listJobs)
	answer(s, auth.ReadJob, get(tag, "find-job", "/jobs/find", "Look a job up by the scheduler's id",
		"A claim is passed over where the scheduler has reported another user's job under the id. "+
			"Ids are used again, so of the rest a job that has not ended wins, then one that the scheduler has confirmed, then the newest."), s.findJob)
	answer(s, auth.ReadJobs, post(tag, "get-healths", "/jobs/health", "Get the health of many jobs",
		"Changes nothing. Each id is looked up as by find-job, and answered in the order asked."), s.getHealths)
	answer(s, auth.ReadJobs, get(tag, "count-jobs", "/jobs/counts", "Count the jobs that have not ended",
		"By cluster, state and health."), s.countJobs)
	answer(s, auth.ReadJob, get(tag, "get-job", "/jobs/{id}", "Get a job", ""), s.getJob)
}

// JobPath is the part of a request that names a job.
type JobPath struct {
	ID int64 `path:"id" doc:"rankwatch's id of the job."`
}

func (in JobPath) query() read.Query { return read.Query{JobID: in.ID} }

func (s *API) getJob(ctx context.Context, in *JobPath) (api.Job, error) {
	return s.read.Job(ctx, auth.From(ctx), in.ID)
}

// Scope is the part of a request that narrows it to some of a site's jobs.
type Scope struct {
	User      string `query:"user" doc:"Only this user's jobs."`
	Cluster   string `query:"cluster" doc:"Only this cluster's jobs."`
	Partition string `query:"partition" doc:"Only jobs in this partition or queue."`
	Account   string `query:"account" doc:"Only this account's jobs."`
	Since     string `query:"since" doc:"Only what went on from then: a time as in RFC 3339, the start of a day or month in UTC such as 2030-01-31 or 2030-01, or an age such as 30d."`
	Until     string `query:"until" doc:"Only what went on before then, written likewise."`
	period    read.Period
}

// readPeriod is called by register, before the operation.
func (in *Scope) readPeriod() (err error) {
	in.period, err = read.ParsePeriod(in.Since, in.Until)
	return err
}

func (in Scope) filter() read.JobFilter {
	return read.JobFilter{User: in.User, Cluster: in.Cluster, Partition: in.Partition, Account: in.Account, Period: in.period}
}

type listJobsInput struct {
	Scope
	SchedulerID string        `query:"scheduler_id" doc:"Only jobs with this id, such as 1234 or 1234_7."`
	Node        string        `query:"node" doc:"Only jobs that run or ran on this host."`
	Program     string        `query:"program" doc:"Only jobs that usage counts under this program."`
	State       wire.JobState `query:"state"`
	Health      api.Health    `query:"health"`
	Ended       string        `query:"ended" enum:"true,false" doc:"Only jobs that have ended, or only those that have not."`
	Search      string        `query:"q" doc:"Part of a name, user or account, or a whole id or node name."`
	Order       string        `query:"order" enum:"attention" doc:"Only jobs that have not ended, those that most need attention first, as on the front page."`
	Paging
}

func (s *API) listJobs(ctx context.Context, in *listJobsInput) (api.JobPage, error) {
	filter := in.filter()
	filter.Node, filter.State, filter.Health, filter.Search = in.Node, in.State, in.Health, in.Search
	if filter.Program = in.Program; in.Order != "" {
		filter.Order = read.ByAttention
	}
	filter.Live, filter.Finished = in.Ended == "false" || in.Order != "", in.Ended == "true"
	if in.SchedulerID != "" {
		filter.SchedulerIDs = []string{in.SchedulerID}
	}
	jobs, more, err := s.read.Jobs(ctx, auth.From(ctx), filter, in.page())
	return api.JobPage{Jobs: jobs, More: next(jobs, more, filter.Order.Key)}, err
}

type findJobInput struct {
	SchedulerID string `query:"scheduler_id" doc:"The scheduler's id, such as 1234 or 1234_7."`
	Job         string `query:"job" doc:"In place of scheduler_id: either kind of id, as a person would type it. id:12, slurm:12 or sge:12 says which kind."`
	Scope
}

func (s *API) findJob(ctx context.Context, in *findJobInput) (api.Job, error) {
	if (in.SchedulerID == "") == (in.Job == "") {
		return api.Job{}, invalid("give either scheduler_id or job")
	}
	filter := in.filter()
	if in.SchedulerID != "" {
		filter.SchedulerIDs = []string{in.SchedulerID}
	}
	return s.read.FindJob(ctx, auth.From(ctx), in.SchedulerID+in.Job, filter)
}

func (s *API) getHealths(ctx context.Context, in *struct{ Body api.HealthQuery }) (api.Healths, error) {
	query, who := in.Body, auth.From(ctx)
	healths := api.Healths{Jobs: []api.Job{}, Missing: []string{}}
	// A nil list would let every job pass.
	jobs, _, err := s.read.Jobs(ctx, who, read.JobFilter{IDs: append([]int64{}, query.IDs...)}, read.Page{Limit: read.MaxLimit})
	if err != nil {
		return api.Healths{}, err
	}
	ownIDs := make([]string, len(query.IDs))
	for i, id := range query.IDs {
		ownIDs[i] = strconv.FormatInt(id, 10)
	}
	addHealths(&healths, ownIDs, jobs, func(job api.Job) string { return strconv.FormatInt(job.ID, 10) })

	jobs, err = s.read.FindJobs(ctx, who, read.JobFilter{Cluster: query.Cluster, SchedulerIDs: append([]string{}, query.SchedulerIDs...)})
	addHealths(&healths, query.SchedulerIDs, jobs, func(job api.Job) string { return job.SchedulerID })
	return healths, err
}

// addHealths answers each id in turn, from the jobs that were found for them.
func addHealths(h *api.Healths, ids []string, jobs []api.Job, idOf func(api.Job) string) {
	found := map[string]api.Job{}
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

func (s *API) countJobs(ctx context.Context, in *Scope) (api.JobCounts, error) {
	counts, err := s.read.CountLiveJobs(ctx, auth.From(ctx), in.filter())
	return api.JobCounts{Counts: counts}, err
}
