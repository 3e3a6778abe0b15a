package events

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/rankwatch/rankwatch/api"
)

// maxName keeps a job's name from crowding out the verdict.
const maxName = 80

func text(e Event, note string) string {
	job := e.Job.Title()
	switch e.Type {
	case JobStarted:
		return job + " started."
	case JobEnded, JobOutcome:
		return fmt.Sprintf("%s is over: %s.", job, api.Job{State: e.Job.State, EndReason: e.Job.EndReason}.OutcomeWith(nil, api.Verdict{}))
	case LaunchCrashed:
		return job + " crashed. " + Defuse(e.Crash.Summary)
	case PolicyNotice:
		return job + " " + Defuse(note+" "+e.Incident.Summary)
	case IncidentResolved:
		held := e.At.Sub(e.Incident.HeldSince).Round(time.Second)
		if e.Incident.Resolution == "recovered" {
			return fmt.Sprintf("%s is moving again after %s.", job, held)
		}
		return fmt.Sprintf("%s ended while %s, after being held up for %s.", job, e.Incident.Health, held)
	default:
		return fmt.Sprintf("%s is %s. %s", job, e.Incident.Health, Defuse(e.Incident.Summary))
	}
}

// Title names the job for chat: `Job 1234 "wrf" (ann, on big)`.
func (j Job) Title() string {
	id := j.SchedulerID
	if id == "" {
		id = fmt.Sprint(j.ID)
	}
	name := j.Name
	if runes := []rune(name); len(runes) > maxName {
		name = string(runes[:maxName]) + "…"
	}
	where := j.User
	if j.Cluster != "" {
		where += ", on " + j.Cluster
	}
	return Defuse(fmt.Sprintf(`Job %s "%s" (%s)`, id, name, where))
}

// Defuse makes a user's text safe to post as it stands, whatever reads it: one
// line, in which no chat service finds a mention or a disguised link. The
// characters that would start one give way to ones that look like them.
func Defuse(s string) string {
	s = strings.Map(func(r rune) rune {
		switch {
		case r == '@':
			return '＠'
		case r == '<':
			return '‹'
		case r == '>':
			return '›'
		case r == '`':
			return '\''
		case unicode.IsControl(r), unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			return ' '
		}
		return r
	}, s)
	return strings.ReplaceAll(s, "](", "] (")
}
