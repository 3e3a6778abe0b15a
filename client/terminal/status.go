package terminal

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rankwatch/rankwatch/collectors/rankset"
	"github.com/rankwatch/rankwatch/collectors/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/store"
)

const (
	maxNameWidth = 28
	minSummary   = 24
	maxGroups    = 12
	maxRoles     = 3
)

func healthColour(health string) colour {
	switch diagnose.Health(health) {
	case diagnose.OK:
		return green
	case diagnose.Stalled:
		return yellow
	case diagnose.Hung:
		return red
	default:
		return faint
	}
}

// Jobs draws a table with a line for each job.
func (s Screen) Jobs(jobs []store.Job, now time.Time) string {
	const healthColumn = 5
	rows := [][]string{{"ID", "SCHEDULER", "NAME", "USER", "STATE", "HEALTH", "RANKS", "TIME"}}
	for _, job := range jobs {
		rows = append(rows, []string{
			strconv.FormatInt(job.ID, 10), cmp.Or(job.SchedulerID, "-"), shorten(Line(job.Name), maxNameWidth), job.User,
			string(job.State), healthWord(job), strconv.Itoa(job.Size), runTime(job, now),
		})
	}
	heading, _, _ := strings.Cut(Table(rows, nil), "\n")
	room := max(s.Width-utf8.RuneCountInString(heading)-len("0m00s  "), minSummary)
	rows[0] = append(rows[0], "VERDICT")
	for i, job := range jobs {
		summary := Line(job.Summary)
		if job.Health == diagnose.OK {
			summary = ""
		} else if s.Width > 0 {
			summary = shorten(summary, room)
		}
		rows[i+1] = append(rows[i+1], summary)
	}
	return Table(rows, func(column int, cell string) string {
		if column == healthColumn {
			return s.paint(healthColour(cell), cell)
		}
		return cell
	})
}

func healthWord(job store.Job) string {
	switch {
	case job.State == wire.Pending:
		return "-"
	case !job.Watched:
		return "unwatched"
	default:
		return string(job.Health)
	}
}

func runTime(job store.Job, now time.Time) string {
	if job.StartedAt == nil {
		return "-"
	}
	return lasted(cmp.Or(job.EndedAt, &now).Sub(*job.StartedAt).Seconds())
}

// lasted writes a length of time in its two largest units.
func lasted(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch n := max(int(seconds), 0); {
	case n < minute:
		return fmt.Sprintf("%ds", n)
	case n < hour:
		return fmt.Sprintf("%dm%02ds", n/minute, n%minute)
	case n < day:
		return fmt.Sprintf("%dh%02dm", n/hour, n%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", n/day, n%day/hour)
	}
}

// Job draws a job's verdict, a grid of its ranks, and what they are doing.
func (s Screen) Job(job store.Job, verdict diagnose.Verdict, size int, states map[string]rankset.Set, now time.Time) string {
	parts := []string{s.title(job, now), s.verdict(verdict)}
	if size > 0 {
		parts = append(parts, s.grid(size, states, verdict.Culprits))
	}
	if len(verdict.Groups) > 0 {
		parts = append(parts, groups(verdict.Groups))
	}
	for _, role := range verdict.Roles[:min(len(verdict.Roles), maxRoles)] {
		if len(role.LastOutput) > 0 {
			parts = append(parts, lastOutput(role))
		}
	}
	return strings.Join(parts, "\n")
}

func (s Screen) title(job store.Job, now time.Time) string {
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
		facts = append(facts, fmt.Sprintf("%s after %s", job.State, runTime(job, now)))
	}
	return s.paint(bold, Line(fmt.Sprintf("Job %d %s", job.ID, job.Name))) + "  " + Line(strings.Join(facts, ", ")) + "\n"
}

func (s Screen) verdict(v diagnose.Verdict) string {
	text := s.paint(healthColour(string(v.Health)), Line(strings.ToUpper(string(v.Health))))
	if v.Proved {
		text += ", proved"
	}
	if v.Health.Alarming() {
		text += Line(fmt.Sprintf(": %s, for %s", strings.ReplaceAll(string(v.Kind), "_", " "), lasted(v.HeldSeconds)))
	}
	text += "\n" + s.paragraph(v.Summary)
	if v.NextStep != "" {
		text += s.paragraph("Next: " + v.NextStep)
	}
	for _, finding := range v.Findings {
		if !strings.Contains(v.Summary, finding.Text) {
			text += s.paragraph("Note: " + finding.Text)
		}
	}
	return text
}

func groups(all []diagnose.Group) string {
	rows := [][]string{{"RANKS", "STATE", "FOR", "DOING"}}
	for _, group := range all[:min(len(all), maxGroups)] {
		rows = append(rows, []string{group.Ranks.Brief(legendRanges), group.State.String(), lasted(group.Seconds), group.Text})
	}
	if len(all) > maxGroups {
		return Table(rows, nil) + fmt.Sprintf("and %d more groups\n", len(all)-maxGroups)
	}
	return Table(rows, nil)
}

func lastOutput(role diagnose.Role) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Last output of rank %d:\n", role.Ranks.First())
	for _, line := range role.LastOutput {
		text.WriteString("  | " + Line(line) + "\n")
	}
	return text.String()
}
