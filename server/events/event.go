// Package events is the log of what happened to jobs and incidents. An event is
// written in the transaction that caused it; the feed and chat read it afterwards.
package events

import (
	"fmt"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Type is what happened.
type Type string

// The types of event.
const (
	JobStarted Type = "job.started"
	JobEnded   Type = "job.ended"
	// JobOutcome follows JobEnded if the scheduler's reason came later.
	JobOutcome       Type = "job.outcome"
	LaunchCrashed    Type = "launch.crashed"
	IncidentOpened   Type = "incident.opened"
	IncidentChanged  Type = "incident.changed"
	IncidentResolved Type = "incident.resolved"
	// PolicyNotice says what the hang policy will do, or has done, about an incident.
	PolicyNotice Type = "policy.notice"
	// CursorExpired is never stored. The feed sends it to a reader who asks for
	// events that are no longer kept.
	CursorExpired Type = "feed.cursor_expired"
)

// Severity is how much an event matters. All events about an incident have the
// incident's, so a reader who saw it open also sees it resolve.
type Severity string

// The severities, from the least.
const (
	Info     Severity = "info"     // a job started, ended or crashed
	Warning  Severity = "warning"  // stalled
	Critical Severity = "critical" // hung
)

func (s Severity) level() int { return slices.Index([]Severity{Info, Warning, Critical}, s) }

// Event is one entry of the log.
type Event struct {
	ID       int64     `json:"id"`
	Type     Type      `json:"type"`
	At       time.Time `json:"at"`
	Severity Severity  `json:"severity"`
	Job      Job       `json:"job"`
	Incident *Incident `json:"incident,omitempty"`
	Crash    *Crash    `json:"crash,omitempty"`
	// Text is ready for chat: it pings nobody and holds none of the job's output.
	Text string `json:"text"`
	// URL is the job's page. It is filled in on the way out, not stored.
	URL string `json:"url,omitempty"`
}

// Job is a job as it stood at the event.
type Job struct {
	ID          int64          `json:"id"`
	Name        string         `json:"name"`
	User        string         `json:"user"`
	Account     string         `json:"account,omitempty"`
	Cluster     string         `json:"cluster"`
	Scheduler   wire.Scheduler `json:"scheduler"`
	SchedulerID string         `json:"scheduler_id"`
	Partition   string         `json:"partition"`
	State       wire.JobState  `json:"state"`
	EndReason   wire.EndReason `json:"end_reason,omitempty"`
	Health      api.Health     `json:"health"`
	Size        int            `json:"size"`
}

// Crash is the gist of a launch's post-mortem.
type Crash struct {
	LaunchID int64       `json:"launch_id"`
	Cause    api.Cause   `json:"cause"`
	Culprits rankset.Set `json:"culprits"`
	Summary  string      `json:"summary"`
	NextStep string      `json:"next_step,omitempty"`
}

// NextStep is that of the event's incident or crash, if any.
func (e Event) NextStep() string {
	switch {
	case e.Crash != nil:
		return e.Crash.NextStep
	case e.Incident != nil && e.Type != IncidentResolved:
		return e.Incident.NextStep
	}
	return ""
}

// Incident is an incident as it stood at the event.
type Incident struct {
	ID         int64       `json:"id"`
	LaunchID   int64       `json:"launch_id"`
	Health     api.Health  `json:"health"`
	Kind       api.Kind    `json:"kind"`
	Proved     bool        `json:"proved"`
	Culprits   rankset.Set `json:"culprits"`
	Summary    string      `json:"summary"`
	NextStep   string      `json:"next_step,omitempty"`
	HeldSince  time.Time   `json:"held_since"`
	Resolution string      `json:"resolution,omitempty"`
	Muted      bool        `json:"muted"`
}

// Linked returns the event with the URL of its job's page on the server at base.
func (e Event) Linked(base string) Event {
	if e.Job.ID != 0 {
		e.URL = api.JobURL(base, e.Job.ID)
	}
	if e.Crash != nil { // the job may have gone on to another
		e.URL += fmt.Sprint("?launch=", e.Crash.LaunchID)
	}
	return e
}
