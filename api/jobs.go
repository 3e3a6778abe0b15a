package api

import (
	"fmt"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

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
	EndReason   wire.EndReason `json:"end_reason,omitempty" enum:"time_limit,out_of_memory,node_failure,preempted"`
	CancelledBy string         `json:"cancelled_by,omitempty"`
	Outcome     string         `json:"outcome" db:"-" doc:"Its state, or how it ended, in words."`
	Health      Health         `json:"health"`
	Size        int            `json:"size"`
	Watched     bool           `json:"watched"`
	Confirmed   bool           `json:"confirmed"` // the scheduler has vouched for its owner and start
	CreatedAt   time.Time      `json:"created_at"`
	StartedAt   *time.Time     `json:"started_at,omitempty"`
	EndedAt     *time.Time     `json:"ended_at,omitempty"`

	// UnwatchedReason says why it, or a launch of it, ran unwatched, if the job said so.
	UnwatchedReason string `json:"unwatched_reason,omitempty"`
	IgnoredSettings string `json:"ignored_settings,omitempty"`

	LaunchID int64       `json:"launch_id,omitempty"` // 0 before the first launch
	Kind     Kind        `json:"kind"`
	Proved   bool        `json:"proved"`
	Culprits rankset.Set `json:"culprits"`
	Summary  string      `json:"summary"`
	Slow     string      `json:"slow,omitempty" doc:"The costliest finding about its speed, while it runs and is ok."`
	Progress *Progress   `json:"progress,omitempty"`
	// SecondsToSpare is negative for a job that is expected to reach its time limit first.
	SecondsToSpare *float64 `json:"seconds_to_spare,omitempty" db:"-" doc:"From the expected end to the time limit, if both are known."`
	Idle           bool     `json:"idle,omitempty" doc:"It is ok, and none of its ranks does anything."`
	Thumbnail      []byte   `json:"-"` // RankState values
	Attention      int64    `json:"-"` // the higher, the sooner it is listed
	// LastVerdict and LaunchEndedAt are what Outcome needs of that launch.
	LastVerdict   Verdict    `json:"-"`
	LaunchEndedAt *time.Time `json:"-"`

	// IncidentID and HeldSince are those of that launch's open incident, if any.
	IncidentID   int64      `json:"incident_id,omitempty"`
	HeldSince    *time.Time `json:"held_since,omitempty"`
	Acknowledged bool       `json:"acknowledged,omitempty"`
	Muted        bool       `json:"muted,omitempty"`
	// WastedCoreHours is the part of its allocation that launches held while they were held up.
	WastedCoreHours float64 `json:"wasted_core_hours"`
}

// JobURL is the address of a job's page on the server that people reach at base.
func JobURL(base string, id int64) string {
	return fmt.Sprintf("%s/jobs/%d", strings.TrimSuffix(base, "/"), id)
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

// JobPage is a page of jobs.
type JobPage struct {
	Jobs []Job `json:"jobs"`
	More
}

// HealthQuery names the jobs whose health is wanted.
type HealthQuery struct {
	IDs          []int64  `json:"ids,omitempty" maxItems:"2000" doc:"rankwatch's ids."`
	SchedulerIDs []string `json:"scheduler_ids,omitempty" maxItems:"2000"`
	Cluster      string   `json:"cluster,omitempty" doc:"The cluster that scheduler_ids belong to."`
}

// Healths answers a HealthQuery.
type Healths struct {
	Jobs    []Job    `json:"jobs"`
	Missing []string `json:"missing" doc:"The ids for which there is no job that the caller may see."`
}

// JobCount is the number of jobs that have not ended and are alike in these ways.
type JobCount struct {
	Cluster string        `json:"cluster"`
	State   wire.JobState `json:"state"`
	Health  Health        `json:"health"`
	Watched bool          `json:"watched"`
	Jobs    int           `json:"jobs"`
	Ranks   int           `json:"ranks"`
}

// JobCounts are all the counts that are not zero.
type JobCounts struct {
	Counts []JobCount `json:"counts"`
}
