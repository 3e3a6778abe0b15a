// Package status draws jobs and verdicts for a terminal.
package status

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	maxNameWidth = 28
	minSummary   = 24
	maxGroups    = 12
	maxRoles     = 3
)

func healthColour(health string) terminal.Colour {
	colours := map[api.Health]terminal.Colour{api.OK: terminal.Green, api.Stalled: terminal.Yellow, api.Hung: terminal.Red, api.Crashed: terminal.Magenta}
	return cmp.Or(colours[api.Health(health)], terminal.Faint)
}

// Jobs draws a table with a line for each job.
func Jobs(s terminal.Screen, jobs []api.Job, now time.Time) string {
	const healthColumn = 5
	rows := [][]string{{"ID", "SCHEDULER", "NAME", "USER", "STATE", "HEALTH", "RANKS", "TIME"}}
	for _, job := range jobs {
		rows = append(rows, []string{
			strconv.FormatInt(job.ID, 10), cmp.Or(job.SchedulerID, "-"), terminal.Shorten(terminal.Line(job.Name), maxNameWidth), job.User,
			string(job.State), healthWord(job), strconv.Itoa(job.Size), runTime(job, now),
		})
	}
	heading, _, _ := strings.Cut(terminal.Table(rows, nil), "\n")
	room := max(s.Width-utf8.RuneCountInString(heading)-len("0m00s  "), minSummary)
	rows[0] = append(rows[0], "VERDICT")
	for i, job := range jobs {
		summary := terminal.Line(job.Summary)
		switch {
		case job.Interruption() != "" && job.Health != api.Crashed:
			summary = terminal.Line(job.Outcome)
		case job.Health != api.OK, job.Idle:
		case job.Slow != "":
			summary = terminal.Line("Slow: " + job.Slow)
		case job.Progress != nil:
			summary = terminal.Line(job.Progress.Pace())
		default:
			summary = ""
		}
		if s.Width > 0 {
			summary = terminal.Shorten(summary, room)
		}
		rows[i+1] = append(rows[i+1], summary)
	}
	return terminal.Table(rows, func(column int, cell string) string {
		if column == healthColumn {
			return s.Paint(healthColour(cell), cell)
		}
		return cell
	})
}

func healthWord(job api.Job) string {
	switch {
	case job.State == wire.Pending:
		return "-"
	case !job.Watched:
		return "unwatched"
	default:
		return string(job.Health)
	}
}

func runTime(job api.Job, now time.Time) string {
	if job.StartedAt == nil {
		return "-"
	}
	return units.Terse(cmp.Or(job.EndedAt, &now).Sub(*job.StartedAt))
}

// account is the paragraphs with which every view of one job begins.
func account(s terminal.Screen, job api.Job, d api.Diagnosis, now time.Time) []string {
	parts := []string{title(s, job, now), headline(s, d)}
	if p := d.Progress; p != nil && d.Outcome == "" {
		parts = append(parts, s.Paragraph(strings.TrimSuffix("Progress: "+p.Pace()+"; "+job.Outlook(p, now), "; ")+"."))
	}
	for _, notice := range job.Notices() {
		parts = append(parts, s.Paragraph("Note: "+notice))
	}
	return append(parts, efficiency(s, d.Verdict)...)
}

// Outcome is a sentence to follow the summary, where that does not say how the launch ended.
func Outcome(d api.Diagnosis) string {
	if d.Outcome == "" || d.Ending != api.CutShort && !d.Health.Alarming() {
		return ""
	}
	return " Outcome: " + d.Outcome + "."
}

// Job draws a job's verdict, a grid of its ranks, and what they are doing.
func Job(s terminal.Screen, job api.Job, d api.Diagnosis, size int, states map[string]rankset.Set, now time.Time) string {
	parts, verdict := account(s, job, d, now), d.Verdict
	if size > 0 {
		parts = append(parts, grid(s, size, states, verdict.Culprits))
	}
	if len(verdict.Groups) > 0 {
		parts = append(parts, groups(verdict.Groups))
	}
	parts = append(parts, stack(verdict)...)
	for _, role := range verdict.Roles[:min(len(verdict.Roles), maxRoles)] {
		if len(role.LastOutput) > 0 {
			parts = append(parts, lastOutput(role))
		}
	}
	return strings.Join(append(parts, terminal.Line(d.URL)+"\n"), "\n")
}

func title(s terminal.Screen, job api.Job, now time.Time) string {
	facts := []string{job.User}
	if job.SchedulerID != "" {
		facts = append(facts, fmt.Sprintf("%s job %s on %s", job.Scheduler, job.SchedulerID, job.Cluster))
	}
	switch {
	case job.StartedAt == nil:
		facts = append(facts, string(job.State))
	case job.State == wire.Running:
		facts = append(facts, "running for "+runTime(job, now))
	default:
		facts = append(facts, fmt.Sprintf("%s after %s", cmp.Or(job.Interruption(), string(job.State)), runTime(job, now)))
	}
	return s.Paint(terminal.Bold, terminal.Line(fmt.Sprintf("Job %d %s", job.ID, job.Name))) + "  " + terminal.Line(strings.Join(facts, ", ")) + "\n"
}

func headline(s terminal.Screen, d api.Diagnosis) string {
	v := d.Verdict
	text := s.Paint(healthColour(string(v.Health)), terminal.Line(strings.ToUpper(string(v.Health))))
	if v.Proved {
		text += ", proved"
	}
	if v.Health.Alarming() {
		text += terminal.Line(fmt.Sprintf(": %s, for %s", strings.ReplaceAll(string(v.Kind), "_", " "), units.Terse(units.Seconds(v.HeldSeconds))))
	}
	if v.Ending != "" && d.Outcome != "" { // "OK" would say too much of a launch that failed
		text = s.Paint(terminal.Bold, terminal.Line(strings.ToUpper(d.Outcome[:1])+d.Outcome[1:]))
	}
	text += "\n" + s.Paragraph(v.Summary)
	if v.Health.Alarming() && d.Outcome != "" {
		text += s.Paragraph(strings.TrimSpace(Outcome(d)))
	}
	if v.NextStep != "" {
		text += s.Paragraph("Next: " + v.NextStep)
	}
	for _, finding := range v.Notes() {
		if !strings.Contains(v.Summary, finding.Text) {
			text += s.Paragraph("Note: " + finding.Text)
		}
	}
	return text
}

func groups(all []api.Group) string {
	rows := [][]string{{"RANKS", "STATE", "FOR", "DOING"}}
	for _, group := range all[:min(len(all), maxGroups)] {
		rows = append(rows, []string{group.Ranks.Brief(legendRanges), group.State.String(), units.Terse(units.Seconds(group.Seconds)), group.Text})
	}
	if len(all) > maxGroups {
		return terminal.Table(rows, nil) + fmt.Sprintf("and %d more groups\n", len(all)-maxGroups)
	}
	return terminal.Table(rows, nil)
}

func lastOutput(role api.Role) string {
	text := fmt.Sprintf("Last output of rank %d:\n", role.Ranks.First())
	for _, line := range role.LastOutput {
		text += "  | " + terminal.Line(line) + "\n"
	}
	return text
}
