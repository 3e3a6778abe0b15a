package api

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Incident is one period in which a launch was held up.
type Incident struct {
	ID             int64         `json:"id"`
	JobID          int64         `json:"job_id"`
	LaunchID       int64         `json:"launch_id"`
	JobName        string        `json:"job_name"`
	User           string        `json:"user"`
	Account        string        `json:"account,omitempty"`
	Cluster        string        `json:"cluster"`
	SchedulerID    string        `json:"scheduler_id"`
	Health         Health        `json:"health"`
	Kind           Kind          `json:"kind"`
	Verdict        Verdict       `json:"verdict"`
	HeldSince      time.Time     `json:"held_since"`
	OpenedAt       time.Time     `json:"opened_at"`
	JudgedAt       time.Time     `json:"-"` // the moment of Verdict
	ResolvedAt     *time.Time    `json:"resolved_at,omitempty"`
	Resolution     string        `json:"resolution,omitempty"` // "recovered" or "ended"
	AcknowledgedBy string        `json:"acknowledged_by,omitempty"`
	AcknowledgedAt *time.Time    `json:"acknowledged_at,omitempty"`
	MutedUntil     *time.Time    `json:"muted_until,omitempty" doc:"A mute holds for all of a job's incidents."`
	Undelivered    []Undelivered `json:"undelivered,omitempty"`
}

// Undelivered is an alert that a route has not taken.
type Undelivered struct {
	Route    string `json:"route"`
	Reason   string `json:"reason,omitempty" doc:"Left out for those who see only their own jobs."`
	Retrying bool   `json:"retrying"`
}

// IncidentPage is a page of incidents.
type IncidentPage struct {
	Incidents []Incident `json:"incidents"`
	More
}

// Mute says for how long to mute an incident.
type Mute struct {
	Seconds int64 `json:"seconds" minimum:"0" maximum:"31622400" doc:"From now, up to a year; 0 unmutes it."`
}

// PolicyAction is one entry of the policy's audit record.
type PolicyAction struct {
	ID          int64            `json:"id"`
	JobID       *int64           `json:"job_id" doc:"Null once retention has dropped the job."`
	IncidentID  *int64           `json:"incident_id"`
	Cluster     string           `json:"cluster"`
	Scheduler   wire.Scheduler   `json:"scheduler"`
	SchedulerID string           `json:"scheduler_id"`
	Attempt     int              `json:"attempt"`
	User        string           `json:"user"`
	Account     string           `json:"account,omitempty" doc:"Absent once retention has dropped the job."`
	Action      wire.Action      `json:"action" enum:"cancel,requeue"`
	DryRun      bool             `json:"dry_run"`
	State       wire.ActionState `json:"state" enum:"warned,withdrawn,dry_run,ordered,done,refused,failed"`
	Detail      string           `json:"detail" doc:"Why it was withdrawn or refused, or how it failed."`
	Poller      string           `json:"poller" doc:"Who took the order."`
	WarnedAt    time.Time        `json:"warned_at"`
	DueAt       time.Time        `json:"due_at"`
	SettledAt   *time.Time       `json:"settled_at"`
	Evidence    Verdict          `json:"evidence" doc:"The verdict, saved before the order was given."`
}

// ActionPage is a page of the policy's audit record.
type ActionPage struct {
	Actions []PolicyAction `json:"actions"`
	More
}

// ChatTest names the route to try.
type ChatTest struct {
	Route string `json:"route" doc:"Its name in the config file."`
	To    string `json:"to,omitempty" doc:"For an email route: a user's name, or an address."`
}
