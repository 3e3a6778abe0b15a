package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/units"
)

// Efficiency sums up a launch so far. Its six shares are of the ranks' time, and add up to 1.
type Efficiency struct {
	Seconds    float64 `json:"seconds" doc:"For which the launch has been sampled."`
	Heartbeats int64   `json:"heartbeats" doc:"How many were counted."`
	Runtime    string  `json:"runtime" doc:"MPI or torch.distributed."`

	Useful  float64 `json:"useful" doc:"At work, outside the runtime's calls."`
	InCalls float64 `json:"in_calls" doc:"Waiting or communicating in the runtime."`
	InFiles float64 `json:"in_files"`
	Starved float64 `json:"starved" doc:"Waiting for a core, or swapping."`
	Asleep  float64 `json:"asleep"`
	Unseen  float64 `json:"unseen" doc:"Running, in a rank whose calls are not visible."`

	LoadBalance float64 `json:"load_balance,omitempty" doc:"The ranks' mean time outside calls, over the busiest's."`
	CPU         float64 `json:"cpu" doc:"Cores that a rank uses, on average."`

	PeakMiB  uint32 `json:"peak_mib" doc:"What the ranks held together, on the fullest node."`
	PeakNode string `json:"peak_node"`
	LimitMiB uint32 `json:"limit_mib,omitempty" doc:"The job's request or limit on that node."`

	StepsPerSecond float64 `json:"steps_per_second,omitempty"`
	StepUnit       string  `json:"step_unit,omitempty"`

	Places []ProfilePlace `json:"places,omitempty" doc:"The calls that take the most time, the largest first."`
}

// TimeShare is a part of the ranks' time.
type TimeShare struct {
	Label string
	Share float64
}

// Shares lists all six, always in one order.
func (e *Efficiency) Shares() []TimeShare {
	return []TimeShare{
		{"Useful work", e.Useful}, {"In " + e.Runtime, e.InCalls}, {"File I/O", e.InFiles},
		{"Waiting for a core or swap", e.Starved}, {"Asleep", e.Asleep}, {"Running, with calls not visible", e.Unseen},
	}
}

// Tells reports whether one of Shares is worth telling. No useful work at all is.
func (e *Efficiency) Tells(i int) bool {
	return e.Shares()[i].Share >= 0.005 || i == 0 && e.Unseen == 0
}

// Time is "62% useful work, 38% in MPI".
func (e *Efficiency) Time() string {
	var words []string
	for i, part := range e.Shares() {
		if e.Tells(i) {
			words = append(words, Percent(part.Share)+" "+strings.ToLower(part.Label[:1])+part.Label[1:])
		}
	}
	return strings.Join(words, ", ")
}

// Facts are the rest in words, each after its label. One that is not known is empty.
func (e *Efficiency) Facts() [][2]string {
	memory, balance, rate := units.Mebibytes(e.PeakMiB), "", Rate(e.StepsPerSecond)
	if e.LimitMiB > 0 {
		memory += fmt.Sprintf(" of %s (%s)", units.Mebibytes(e.LimitMiB), Percent(float64(e.PeakMiB)/float64(e.LimitMiB)))
	}
	if e.LoadBalance > 0 {
		balance = Percent(e.LoadBalance)
	}
	if rate != "" && e.StepUnit != "step" {
		rate += " (" + e.StepUnit + ")"
	}
	return [][2]string{{"Load balance", balance}, {"Peak memory of a node", memory}, {"CPU use of a rank", Percent(e.CPU)}, {"Mean rate while stepping", rate}}
}

// Percent is a share as a whole number: "38%".
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// The kinds of finding that say why a launch is slow.
const (
	SharedCores  FindingKind = "shared_cores"
	BusyCores    FindingKind = "busy_cores"
	IdleCores    FindingKind = "idle_cores"
	Straggler    FindingKind = "straggler"
	SlowNode     FindingKind = "slow_node"
	Imbalance    FindingKind = "imbalance"
	Swapping     FindingKind = "swapping"
	MemoryGrowth FindingKind = "memory_growth"
	FileIO       FindingKind = "file_io"
	Slowdown     FindingKind = "slowdown"
)

// IsCost reports whether a finding says why a launch is slow, which all with advice do.
func (f Finding) IsCost() bool { return f.Advice != "" }

// Costs are those findings, the largest share first. Only a verdict with a summary has any.
func (v Verdict) Costs() []Finding {
	return slices.DeleteFunc(slices.Clone(v.Findings), func(f Finding) bool { return !f.IsCost() })
}

// Notes are the other findings.
func (v Verdict) Notes() []Finding {
	return slices.DeleteFunc(slices.Clone(v.Findings), Finding.IsCost)
}

// Beside are the findings to show with the verdict. Costs are left out while there is worse to tell.
func (v Verdict) Beside() []Finding {
	if v.Health != OK {
		return v.Notes()
	}
	return v.Findings
}

// WithEfficiency returns the verdict with a summary and its costs, in place of any that it has.
func (v Verdict) WithEfficiency(e *Efficiency, costs []Finding) Verdict {
	v.Efficiency, v.Findings = e, append(v.Notes(), costs...)
	return v
}

// Comparison sets a launch beside another.
type Comparison struct {
	JobID    int64        `json:"job_id"`
	LaunchID int64        `json:"launch_id"`
	Other    *OtherRun    `json:"other,omitempty" doc:"Absent if the user has no earlier run of the program."`
	Rows     []Difference `json:"rows" doc:"What differs comes first."`
}

// OtherRun is the launch that another is compared with.
type OtherRun struct {
	JobID     int64     `json:"job_id"`
	LaunchID  int64     `json:"launch_id"`
	Name      string    `json:"name"`
	StartedAt time.Time `json:"started_at"`
}

// Difference is one thing about two launches, in words.
type Difference struct {
	What    string `json:"what"`
	This    string `json:"this"`
	Other   string `json:"other"`
	Differs bool   `json:"differs" doc:"By more than sampling explains."`
	Change  string `json:"change,omitempty" doc:"Such as: 35% slower."`
}
