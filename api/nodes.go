package api

import "time"

// NodeTrouble is something that a node can cause.
type NodeTrouble string

// The troubles.
const (
	NodeLost     NodeTrouble = "lost"
	NodeInKernel NodeTrouble = "in_kernel"
	NodeSlow     NodeTrouble = "slow"
	NodeCrash    NodeTrouble = "crash"
)

// NodeTroubles lists them.
func NodeTroubles() []NodeTrouble { return []NodeTrouble{NodeLost, NodeInKernel, NodeSlow, NodeCrash} }

// Confidence is how sure it is that a node has more trouble than its jobs explain.
type Confidence string

// The confidences.
const (
	High   Confidence = "high"
	Medium Confidence = "medium"
	Low    Confidence = "low"
)

// SuspectNode is a host that has had trouble which a node can cause. The counts are of jobs.
type SuspectNode struct {
	Cluster   string `json:"cluster"`
	Name      string `json:"name"`
	JobsRun   int    `json:"jobs_run" doc:"All that were watched on it in the period."`
	Jobs      int    `json:"jobs" doc:"Those that had trouble."`
	Lost      int    `json:"lost"`
	InKernel  int    `json:"in_kernel"`
	Straggler int    `json:"straggler" doc:"It was slower than the job's other nodes."`
	Crash     int    `json:"crash" doc:"Counted only if several users had one there."`
	Culprit   int    `json:"culprit" doc:"Those of in_kernel and crash together."`
	Users     int    `json:"users"`

	Chance     float64    `json:"chance" doc:"Of some node of its cluster looking this bad if all are alike."`
	Confidence Confidence `json:"confidence" enum:"high,medium,low" doc:"High for a chance under 0.01, medium under 0.1."`

	LastAt       time.Time `json:"last_at,omitzero" required:"false"`
	LastJobID    int64     `json:"last_job_id"`
	LastLaunchID int64     `json:"last_launch_id,omitempty"`
}

// SuspectPage is a page of suspect nodes.
type SuspectPage struct {
	Nodes []SuspectNode `json:"nodes"`
	More
}

// NodeEvent is the last time that a job had one kind of trouble with a node.
type NodeEvent struct {
	At       time.Time   `json:"at"`
	Trouble  NodeTrouble `json:"trouble" enum:"lost,in_kernel,slow,crash"`
	Detail   string      `json:"detail"`
	JobID    int64       `json:"job_id"`
	LaunchID int64       `json:"launch_id,omitempty"`
	JobName  string      `json:"job_name"`
	User     string      `json:"user"`
}

// NodeRecord is a node with all that was counted against it.
type NodeRecord struct {
	SuspectNode
	Events []NodeEvent `json:"events" doc:"The newest first."`
	Drain  string      `json:"drain,omitempty" doc:"The scheduler's command that keeps new jobs off it."`
}
