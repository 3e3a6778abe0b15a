// Package store reads what the API and the pages both show: jobs, launches,
// ranks, incidents and suspect nodes. Callers decide who may see what, and pass
// that in as a filter.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// ErrNotFound means that there is no such thing, or none that the caller may see.
var ErrNotFound = errors.New("not found")

// Job is a job, with the headline of the launch that speaks for it.
type Job struct {
	ID          int64          `json:"id"`
	Name        string         `json:"name"`
	User        string         `json:"user"`
	Cluster     string         `json:"cluster"`
	Scheduler   wire.Scheduler `json:"scheduler"`
	SchedulerID string         `json:"scheduler_id"`
	Attempt     int            `json:"attempt"`
	Account     string         `json:"account,omitempty"`
	Partition   string         `json:"partition,omitempty"`
	Nodes       []string       `json:"nodes,omitempty"` // as the scheduler lists them
	Cores       int            `json:"cores,omitempty"`
	TimeLimitS  int64          `json:"time_limit_s,omitempty"`
	State       wire.JobState  `json:"state"`
	ExitCode    *int           `json:"exit_code,omitempty"`
	Health      api.Health     `json:"health"`
	Size        int            `json:"size"`
	Watched     bool           `json:"watched"`
	Confirmed   bool           `json:"confirmed"` // the scheduler has vouched for its owner and start
	CreatedAt   time.Time      `json:"created_at"`
	StartedAt   *time.Time     `json:"started_at,omitempty"`
	EndedAt     *time.Time     `json:"ended_at,omitempty"`

	// UnwatchedReason says why it, or a launch of it, ran unwatched, if the job said so.
	UnwatchedReason string `json:"unwatched_reason,omitempty"`
	IgnoredSettings string `json:"ignored_settings,omitempty"`

	LaunchID  int64       `json:"launch_id,omitempty"` // 0 before the first launch
	Kind      api.Kind    `json:"kind"`
	Proved    bool        `json:"proved"`
	Culprits  rankset.Set `json:"culprits"`
	Summary   string      `json:"summary"`
	Thumbnail []byte      `json:"-"` // diagnose.RankState values

	// IncidentID and HeldSince are those of that launch's open incident, if any.
	IncidentID   int64      `json:"incident_id,omitempty"`
	HeldSince    *time.Time `json:"held_since,omitempty"`
	Acknowledged bool       `json:"acknowledged,omitempty"`
	Muted        bool       `json:"muted,omitempty"`
	// WastedCoreHours adds up the time for which the job has been held up.
	WastedCoreHours float64 `json:"wasted_core_hours"`
}

// Notices are what the job's owner should know beside any verdict on a launch.
func (j Job) Notices() (notices []string) {
	if j.UnwatchedReason != "" && j.LaunchID != 0 {
		notices = append(notices, "A part of this job ran unwatched: "+j.UnwatchedReason+".")
	}
	if j.IgnoredSettings != "" {
		notices = append(notices, j.IgnoredSettings)
	}
	return notices
}

// selectJobs takes the place of the jobs table, so that a page of jobs is chosen
// before anything is joined to it.
const selectJobs = `
	SELECT j.id, j.name, j.owner, j.cluster, j.scheduler, j.scheduler_id, j.attempt, j.account, j.partition,
	       j.nodes, j.cores, coalesce(extract(epoch FROM j.time_limit), 0)::bigint, j.state, j.exit_code,
	       j.health, j.size, j.watched, j.confirmed_at IS NOT NULL, j.created_at, j.started_at, j.ended_at,
	       j.unwatched_reason, j.ignored_settings,
	       coalesce(l.id, 0), coalesce(l.verdict->>'kind', 'none'), coalesce((l.verdict->'proved')::boolean, false),
	       coalesce(l.verdict->>'culprits', ''), coalesce(l.verdict->>'summary', ''), l.thumbnail,
	       coalesce(i.id, 0), i.held_since, i.acknowledged_at IS NOT NULL, coalesce(i.muted_until > now(), false),
	       greatest(j.cores, j.size) * (
	           SELECT coalesce(extract(epoch FROM sum(coalesce(resolved_at, now()) - held_since)), 0)::float8 / 3600
	           FROM incidents WHERE job_id = j.id)
	FROM (%s) j
	LEFT JOIN launches l ON l.id = j.launch_id
	LEFT JOIN incidents i ON i.launch_id = l.id AND i.resolved_at IS NULL`

func scanJob(row pgx.CollectableRow) (Job, error) {
	var j Job
	var culprits string
	err := row.Scan(&j.ID, &j.Name, &j.User, &j.Cluster, &j.Scheduler, &j.SchedulerID, &j.Attempt, &j.Account, &j.Partition,
		&j.Nodes, &j.Cores, &j.TimeLimitS, &j.State, &j.ExitCode,
		&j.Health, &j.Size, &j.Watched, &j.Confirmed, &j.CreatedAt, &j.StartedAt, &j.EndedAt,
		&j.UnwatchedReason, &j.IgnoredSettings,
		&j.LaunchID, &j.Kind, &j.Proved, &culprits, &j.Summary, &j.Thumbnail,
		&j.IncidentID, &j.HeldSince, &j.Acknowledged, &j.Muted, &j.WastedCoreHours)
	if err != nil {
		return j, err
	}
	j.Culprits, err = rankset.Parse(culprits)
	return j, err
}

// GetJob returns the job with rankwatch's own id.
func GetJob(ctx context.Context, q postgres.Querier, id int64) (Job, error) {
	rows, _ := q.Query(ctx, fmt.Sprintf(selectJobs, "SELECT * FROM jobs WHERE id = $1"), id)
	job, err := pgx.CollectOneRow(rows, scanJob)
	return job, describe(err, "job %d", id)
}

// ListJobs returns the jobs that pass the filter, newest first, or else by need
// of attention.
func ListJobs(ctx context.Context, q postgres.Querier, filter JobFilter) ([]Job, error) {
	where := filter.conditions()
	order := " ORDER BY j.id DESC"
	if filter.AttentionFirst {
		order = " ORDER BY j.ended_at IS NULL DESC, " + attention + ", j.id DESC"
	}
	inner := fmt.Sprintf("SELECT * FROM jobs j %s %s LIMIT %d OFFSET %d", where, order, pageSize(filter.Limit), max(filter.Offset, 0))
	// A plan made for no filter in particular would scan all finished jobs.
	rows, _ := q.Query(ctx, fmt.Sprintf(selectJobs, inner)+order, pgx.QueryExecModeCacheDescribe, where.args)
	jobs, err := pgx.CollectRows(rows, scanJob)
	return jobs, describe(err, "jobs")
}

const attention = `CASE WHEN j.ended_at IS NOT NULL THEN 5 WHEN j.health = 'hung' THEN 0 WHEN j.health = 'stalled' THEN 1
	WHEN j.state <> 'running' OR NOT j.watched THEN 4 WHEN j.health = 'unknown' THEN 2 ELSE 3 END`

// Count is the number of jobs that have not ended and are alike in these ways.
type Count struct {
	Cluster string
	State   wire.JobState
	Health  api.Health
	Watched bool
	Jobs    int
	Ranks   int
}

// CountLiveJobs counts the jobs that pass the filter and have not ended.
func CountLiveJobs(ctx context.Context, q postgres.Querier, filter JobFilter) ([]Count, error) {
	filter.Live = true
	where := filter.conditions()
	rows, _ := q.Query(ctx, "SELECT cluster, state, health, watched, count(*), sum(size) FROM jobs "+where.String()+
		" GROUP BY 1, 2, 3, 4", where.args)
	counts, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Count])
	return counts, describe(err, "the counts of jobs")
}

// describe names what was being read in an error, and passes nil through.
func describe(err error, format string, args ...any) error {
	what := fmt.Sprintf(format, args...)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pgx.ErrNoRows):
		return fmt.Errorf("%s: %w", what, ErrNotFound)
	default:
		return fmt.Errorf("read %s: %w", what, err)
	}
}
