package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Incident is one period in which a launch was held up.
type Incident struct {
	ID             int64       `json:"id"`
	JobID          int64       `json:"job_id"`
	LaunchID       int64       `json:"launch_id"`
	JobName        string      `json:"job_name"`
	User           string      `json:"user"`
	Cluster        string      `json:"cluster"`
	SchedulerID    string      `json:"scheduler_id"`
	Health         api.Health  `json:"health"`
	Kind           api.Kind    `json:"kind"`
	Verdict        api.Verdict `json:"verdict"`
	HeldSince      time.Time   `json:"held_since"`
	OpenedAt       time.Time   `json:"opened_at"`
	ResolvedAt     *time.Time  `json:"resolved_at,omitempty"`
	Resolution     string      `json:"resolution,omitempty"` // "recovered" or "ended"
	AcknowledgedBy string      `json:"acknowledged_by,omitempty"`
	AcknowledgedAt *time.Time  `json:"acknowledged_at,omitempty"`
	MutedUntil     *time.Time  `json:"muted_until,omitempty"`
}

// IncidentFilter picks incidents. A field left at its zero value lets all pass.
type IncidentFilter struct {
	Jobs     JobFilter // its order and paging are not used
	ID       int64
	JobID    int64
	Kind     api.Kind
	Open     bool
	Resolved bool
	Before   int64 // only ids below this one
	Limit    int
}

// ListIncidents returns the incidents that pass the filter, newest first.
func ListIncidents(ctx context.Context, q postgres.Querier, filter IncidentFilter) ([]Incident, error) {
	ofJobs := filter.Jobs.conditions()
	where := &conditions{args: ofJobs.args}
	addUnlessZero(where, "i.id = @incident", "incident", filter.ID)
	addUnlessZero(where, "i.job_id = @job", "job", filter.JobID)
	addUnlessZero(where, "i.kind = @kind", "kind", string(filter.Kind))
	addUnlessZero(where, "i.id < @before_incident", "before_incident", filter.Before)
	if filter.Open {
		where.add("i.resolved_at IS NULL", nil)
	}
	if filter.Resolved {
		where.add("i.resolved_at IS NOT NULL", nil)
	}
	rows, _ := q.Query(ctx, fmt.Sprintf(`
		SELECT i.id, i.job_id, i.launch_id, j.name, j.owner, j.cluster, j.scheduler_id, i.health, i.kind, i.verdict,
		       i.held_since, i.opened_at, i.resolved_at, coalesce(i.resolution, ''),
		       coalesce(i.acknowledged_by, ''), i.acknowledged_at, i.muted_until
		FROM incidents i JOIN (SELECT * FROM jobs %s) j ON j.id = i.job_id
		%s ORDER BY i.id DESC LIMIT %d`, ofJobs, where, pageSize(filter.Limit)), where.args)
	incidents, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Incident])
	return incidents, describe(err, "incidents")
}

// GetIncident returns one incident.
func GetIncident(ctx context.Context, q postgres.Querier, id int64) (Incident, error) {
	found, err := ListIncidents(ctx, q, IncidentFilter{ID: id, Limit: 1})
	if err != nil {
		return Incident{}, err
	}
	if len(found) == 0 || found[0].ID != id {
		return Incident{}, describe(pgx.ErrNoRows, "incident %d", id)
	}
	return found[0], nil
}

// Acknowledge records that someone is looking at an incident. The first to say so stays on it.
func Acknowledge(ctx context.Context, q postgres.Querier, id int64, by string) error {
	return updateIncident(ctx, q, id, `
		UPDATE incidents SET acknowledged_by = coalesce(acknowledged_by, $2), acknowledged_at = coalesce(acknowledged_at, now())
		WHERE id = $1`, by)
}

// Mute keeps an incident, and any other of its job, out of chat for a while. Zero unmutes it.
func Mute(ctx context.Context, q postgres.Querier, id int64, period time.Duration) error {
	return updateIncident(ctx, q, id, `
		UPDATE incidents SET muted_until = now() + nullif($2::interval, '0') WHERE id = $1`, period)
}

func updateIncident(ctx context.Context, q postgres.Querier, id int64, sql string, value any) error {
	tag, err := q.Exec(ctx, sql, id, value)
	if err != nil {
		return fmt.Errorf("update incident %d: %w", id, err)
	}
	if tag.RowsAffected() == 0 {
		return describe(pgx.ErrNoRows, "incident %d", id)
	}
	return nil
}
