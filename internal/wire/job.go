package wire

import "time"

// Scheduler names what started a job.
type Scheduler string

// NoScheduler is that of a job that `run` or `attach` made up. The others are
// listed in collectors/scheduler/all.
const NoScheduler Scheduler = "none"

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	Pending   JobState = "pending"
	Running   JobState = "running"
	Suspended JobState = "suspended"
	Completed JobState = "completed"
	Failed    JobState = "failed"
	Cancelled JobState = "cancelled"
	Ended     JobState = "ended" // how is not known
)

// Over reports whether the state is final.
func (s JobState) Over() bool { return s != Pending && s != Running && s != Suspended }

// EndReason is why a scheduler ended a job, where the state does not say.
type EndReason string

// The reasons.
const (
	TimeLimit   EndReason = "time_limit"
	MemoryLimit EndReason = "out_of_memory"
	NodeFailure EndReason = "node_failure"
	Preempted   EndReason = "preempted"
)

// Job is what a process inside a job can tell about that job.
type Job struct {
	Cluster   string    `json:"cluster"`
	Scheduler Scheduler `json:"scheduler"`
	// SchedulerID is the id as people write it: "1234", "1234_7" for an array
	// task under any scheduler. With no scheduler it is empty.
	SchedulerID string `json:"scheduler_id"`
	// Key is made up by `run` or `attach` for a job with no scheduler.
	Key string `json:"key,omitempty"`
	// Attempt counts requeues, from 0.
	Attempt int `json:"attempt"`
	// User is a claim. The server believes it only from an admin's token;
	// otherwise the credential says who the user is.
	User string `json:"user"`
	Name string `json:"name"`
	// Named is set when the user chose Name with `run --name`; it then wins
	// over the scheduler's name for the job.
	Named     bool   `json:"named,omitempty"`
	Account   string `json:"account,omitempty"`
	Partition string `json:"partition,omitempty"`
	// Age is how long the job is known to have run, at least. It is not a time
	// of day because node clocks disagree.
	Age time.Duration `json:"age_ns"`
	// These replace the server's thresholds when not zero.
	StallAfter time.Duration `json:"stall_after_ns,omitempty"`
	HungAfter  time.Duration `json:"hung_after_ns,omitempty"`
	BusyAfter  time.Duration `json:"busy_after_ns,omitempty"`
	// CountsSteps says that it has given a pattern for its steps.
	CountsSteps bool `json:"counts_steps,omitempty"`
	// NoMail says that its owner wants no mail about it.
	NoMail bool `json:"no_mail,omitempty"`
	// Ignored says which of the job's own settings could not be read.
	Ignored string `json:"ignored,omitempty"`
	// Unwatched says why no ranks will report. It is a clause, with no full stop.
	Unwatched string `json:"unwatched,omitempty"`
}

// Hello opens a job, or joins it if it is open already.
type Hello struct {
	Job     Job    `json:"job"`
	Version string `json:"version"` // of the rankwatch that sends it
}

// Welcome answers Hello.
type Welcome struct {
	JobID int64 `json:"job_id"`
	// Token lets its holder report on, and read, this job alone.
	Token string `json:"token"`
}

// End says that the command under `rankwatch run` has finished. That ends a job
// with no scheduler; a scheduler's job may go on to another launch.
type End struct {
	State    JobState `json:"state"` // Completed, Failed or Cancelled
	ExitCode int      `json:"exit_code"`
}

// Record is what a scheduler knows about one job.
type Record struct {
	Cluster     string    `json:"cluster"`
	Scheduler   Scheduler `json:"scheduler"`
	SchedulerID string    `json:"scheduler_id" minLength:"1"`
	Attempt     int       `json:"attempt,omitempty"`
	User        string    `json:"user" minLength:"1"`
	Name        string    `json:"name,omitempty"`
	Account     string    `json:"account,omitempty"`
	Partition   string    `json:"partition,omitempty"`
	State       JobState  `json:"state" enum:"pending,running,suspended,completed,failed,cancelled,ended"`
	InError     bool      `json:"in_error,omitempty" doc:"It is pending because it could not be started. Unless a collector has reported, its start is taken back."`
	Nodes       []string  `json:"nodes,omitempty"`
	Cores       int       `json:"cores,omitempty"`
	TimeLimitS  int64     `json:"time_limit_s,omitempty"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	EndedAt     time.Time `json:"ended_at,omitzero"`
	ExitCode    *int      `json:"exit_code,omitempty"`
	EndReason   EndReason `json:"end_reason,omitempty" enum:"time_limit,out_of_memory,node_failure,preempted"`
	CancelledBy string    `json:"cancelled_by,omitempty" doc:"The user who cancelled it."`
	MailTo      *string   `json:"mail_to,omitempty" doc:"The addresses that the job has given, with commas between; empty if none."`
}
