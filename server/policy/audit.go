package policy

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres"
)

// Action is one entry of the audit record.
type Action struct {
	ID          int64            `json:"id"`
	JobID       *int64           `json:"job_id" doc:"Null once retention has dropped the job."`
	IncidentID  *int64           `json:"incident_id"`
	Cluster     string           `json:"cluster"`
	Scheduler   wire.Scheduler   `json:"scheduler"`
	SchedulerID string           `json:"scheduler_id"`
	Attempt     int              `json:"attempt"`
	User        string           `json:"user"`
	Action      wire.Action      `json:"action" enum:"cancel,requeue"`
	DryRun      bool             `json:"dry_run"`
	State       wire.ActionState `json:"state" enum:"warned,withdrawn,dry_run,ordered,done,refused,failed"`
	Detail      string           `json:"detail" doc:"Why it was withdrawn or refused, or how it failed."`
	Poller      string           `json:"poller" doc:"Who took the order."`
	WarnedAt    time.Time        `json:"warned_at"`
	DueAt       time.Time        `json:"due_at"`
	SettledAt   *time.Time       `json:"settled_at"`
	Evidence    api.Verdict      `json:"evidence" doc:"The verdict, saved before the order was given."`
}

// AuditFilter chooses entries. Zero values choose all.
type AuditFilter struct {
	Owner  string
	JobID  int64
	Before int64 // only entries with a lower id
	Limit  int
}

// Audit lists actions, newest first.
func Audit(ctx context.Context, q postgres.Querier, filter AuditFilter) ([]Action, error) {
	rows, _ := q.Query(ctx, `
		SELECT id, job_id, incident_id, cluster, scheduler, scheduler_id, attempt, owner, action, dry_run,
		       state, detail, ordered_to, warned_at, due_at, settled_at, evidence
		FROM actions
		WHERE $1 IN ('', owner) AND ($2::bigint = 0 OR job_id = $2) AND ($3::bigint = 0 OR id < $3)
		ORDER BY id DESC LIMIT nullif($4, 0)`,
		filter.Owner, filter.JobID, filter.Before, filter.Limit)
	actions, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Action])
	if err != nil {
		return nil, fmt.Errorf("list the policy's actions: %w", err)
	}
	return actions, nil
}
