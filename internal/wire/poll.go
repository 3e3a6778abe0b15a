package wire

import "time"

// Listing is all the jobs that a scheduler holds at one moment, and those that
// have ended since the last listing.
type Listing struct {
	Cluster   string    `json:"cluster"`
	Scheduler Scheduler `json:"scheduler"`
	Jobs      []Record  `json:"jobs"`
}

// Receipt answers a Listing.
type Receipt struct {
	// Refused says why some jobs were left out; the rest were stored.
	Refused         []string      `json:"refused,omitempty"`
	Actions         []ActionOrder `json:"actions,omitempty"`
	AddressesWanted []string      `json:"addresses_wanted,omitempty" doc:"The jobs whose mail_to the next listing should have."`
}

// Action is what the policy does to a hung job.
type Action string

// The actions.
const (
	Cancel  Action = "cancel"
	Requeue Action = "requeue"
)

// ActionOrder asks a poller to act on one run of a job, and on no other with that id.
type ActionOrder struct {
	ID          int64     `json:"id"`
	Action      Action    `json:"action" enum:"cancel,requeue"`
	SchedulerID string    `json:"scheduler_id"`
	Attempt     int       `json:"attempt"`
	User        string    `json:"user"`
	StartedAt   time.Time `json:"started_at"`
}

// ActionState is how far an action has come.
type ActionState string

// The states of an action. A poller reports one of the last three.
const (
	ActionWarned    ActionState = "warned"    // people have been told, and the clock runs
	ActionWithdrawn ActionState = "withdrawn" // the job stopped qualifying first
	ActionDryRun    ActionState = "dry_run"   // it would have been ordered
	ActionOrdered   ActionState = "ordered"
	ActionDone      ActionState = "done"
	ActionRefused   ActionState = "refused" // the scheduler's job is not that run
	ActionFailed    ActionState = "failed"
)

// Outcome is a poller's report on an ActionOrder.
type Outcome struct {
	State  ActionState `json:"state" enum:"done,refused,failed"`
	Detail string      `json:"detail,omitempty"`
}
