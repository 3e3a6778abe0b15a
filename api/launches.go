package api

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Launch is one MPI_COMM_WORLD of a job.
type Launch struct {
	ID        int64      `json:"id"`
	JobID     int64      `json:"job_id"`
	Key       string     `json:"key"` // the name that its collectors know it by
	Command   string     `json:"command"`
	Size      int        `json:"size"`
	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at,omitempty"`
	Health    Health     `json:"health"`
	// Trouble is the summary of the judge's last verdict, if that is alarming or a crash.
	Trouble string `json:"-"`
}

// LaunchPage is a page of launches.
type LaunchPage struct {
	Launches []Launch `json:"launches"`
	More
}

// LaunchNode is what one host runs in a launch.
type LaunchNode struct {
	Name     string            `json:"name"`
	Source   wire.Source       `json:"source"`
	Note     string            `json:"note,omitempty"`
	Library  string            `json:"library,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	// OutputNote says whose output is not captured, and why.
	OutputNote string `json:"output_note,omitempty"`
}

// JobNodes are the hosts that have reported in a launch.
type JobNodes struct {
	Nodes []LaunchNode `json:"nodes"`
}

// Seen is the part of an answer that says what was looked at, and when.
type Seen struct {
	JobID    int64     `json:"job_id"`
	LaunchID int64     `json:"launch_id,omitempty" doc:"Absent before the job's first launch."`
	At       time.Time `json:"at,omitzero" required:"false"`
}

// Diagnosis is the verdict on one launch of a job.
type Diagnosis struct {
	Seen
	Verdict
	Outcome string `json:"outcome,omitempty" doc:"How the launch ended, in words."`
	URL     string `json:"url" doc:"The job's page."`
}

// Grid is the state of every rank of a launch.
type Grid struct {
	Seen
	Size   int                    `json:"size"`
	States map[string]rankset.Set `json:"states" doc:"The ranks in each state that any is in."`
}
