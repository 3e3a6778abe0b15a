package read

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

// selectJobs takes the place of the jobs table, so that a page of jobs is chosen
// before anything is joined to it.
const selectJobs = `
	SELECT j.id, j.name, j.owner AS user, j.cluster, j.scheduler, j.scheduler_id, j.attempt, j.account, j.partition,
	       j.nodes, j.cores, coalesce(extract(epoch FROM j.time_limit), 0)::bigint AS time_limit_s, j.state, j.exit_code,
	       j.end_reason, CASE WHEN j.state = 'cancelled' AND EXISTS (SELECT FROM actions WHERE job_id = j.id AND action = 'cancel' AND state = 'done')
	                          THEN 'the hang policy' ELSE j.cancelled_by END AS cancelled_by,
	       l.ended_at AS launch_ended_at, jsonb_build_object('health', l.health, 'held_seconds', l.verdict->'held_seconds',
	           'ending', l.verdict->'ending', 'when_ended', l.verdict->'when_ended') AS last_verdict,
	       j.health, j.size, j.watched, j.confirmed_at IS NOT NULL AS confirmed, j.created_at, j.started_at, j.ended_at,
	       j.unwatched_reason, j.ignored_settings, coalesce(l.id, 0) AS launch_id, l.thumbnail,
	       coalesce(l.verdict->>'kind', 'none') AS kind, (l.verdict->'proved')::boolean IS TRUE AS proved,
	       l.verdict->>'culprits' AS culprits, coalesce(l.verdict->>'summary', '') AS summary,
	       coalesce(CASE WHEN l.ended_at IS NULL AND l.health = 'ok'
	                     THEN jsonb_path_query_first(l.verdict, '$.findings[*] ? (exists(@.advice)).text') #>> '{}' END, '') AS slow,
	       l.verdict->'progress' AS progress, (l.verdict->'idle')::boolean IS TRUE AS idle,
	       coalesce(i.id, 0) AS incident_id, i.held_since, i.acknowledged_at IS NOT NULL AS acknowledged,
	       EXISTS (SELECT FROM incidents WHERE job_id = j.id AND muted_until > now()) AS muted, ` + attention + ` AS attention,
	       CASE WHEN EXISTS (SELECT FROM incidents WHERE job_id = j.id) THEN wasted_core_hours(j, NULL, now()) ELSE 0 END AS wasted_core_hours
	FROM (%s) j
	LEFT JOIN launches l ON l.id = j.launch_id
	LEFT JOIN incidents i ON i.launch_id = l.id AND i.resolved_at IS NULL`

// attention ranks jobs for every list that is not by age. The highest comes first.
const attention = `CASE WHEN j.ended_at IS NOT NULL THEN 0 WHEN j.health = 'hung' THEN 5 WHEN j.health = 'stalled' THEN 4
	WHEN j.state <> 'running' OR NOT j.watched THEN 1 WHEN j.health IN ('unknown', 'crashed') THEN 3 ELSE 2 END`

// Job returns the job with rankwatch's own id.
func (r *Reader) Job(ctx context.Context, who auth.Principal, id int64) (api.Job, error) {
	where := visibleTo(who, "id")
	where.add("id = @id", pgx.NamedArgs{"id": id})
	found, err := query[api.Job](ctx, r, "a job", fmt.Sprintf(selectJobs, "SELECT * FROM jobs "+where.String()), where.args)
	return first(completed(found), err, "job %d", id)
}

// Jobs returns a page of the jobs that pass the filter.
func (r *Reader) Jobs(ctx context.Context, who auth.Principal, filter JobFilter, page Page) (jobs []api.Job, more bool, err error) {
	where, key, place := filter.conditions(who), "j.id", "@before"
	order := " ORDER BY j.id DESC"
	switch filter.Order {
	case NewestFirst:
	case ByAttention:
		key, order = fmt.Sprintf("(%s)::bigint << %d | j.id", attention, idBits), " ORDER BY "+attention+" DESC, j.id DESC"
	case LastEndedFirst:
		key, order = "j.ended_at, j.id", " ORDER BY j.ended_at DESC, j.id DESC"
		place = "(SELECT coalesce(ended_at, now()) FROM jobs " + visibleTo(who, "id").String() + " AND id = @before), @before"
	}
	addUnlessZero(where, "("+key+") < ("+place+")", "before", page.Before)
	sql := fmt.Sprintf(selectJobs, "SELECT * FROM jobs j "+where.String()+order+page.sql()) + order
	// A plan made for no filter in particular would scan all finished jobs.
	jobs, more, err = queryPage[api.Job](ctx, r, "jobs", page, sql, pgx.QueryExecModeCacheDescribe, where.args)
	return completed(jobs), more, err
}

// completed fills in what follows from the columns.
func completed(jobs []api.Job) []api.Job {
	for i, job := range jobs {
		jobs[i].Outcome = job.OutcomeWith(job.LaunchEndedAt, job.LastVerdict)
		if spare, known := job.TimeToSpare(job.Progress); known {
			jobs[i].SecondsToSpare = new(spare.Round(time.Second).Seconds())
		}
	}
	return jobs
}

// CountLiveJobs counts the jobs that pass the filter and have not ended.
func (r *Reader) CountLiveJobs(ctx context.Context, who auth.Principal, filter JobFilter) ([]api.JobCount, error) {
	filter.Live = true
	where := filter.conditions(who)
	return query[api.JobCount](ctx, r, "the counts of jobs",
		"SELECT cluster, state, health, watched, count(*) AS jobs, sum(size) AS ranks FROM jobs "+where.String()+" GROUP BY 1, 2, 3, 4", where.args)
}
