package status

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

const (
	costsShown    = 4
	maxValueWidth = 32
)

// efficiency has no paragraph for a launch with no summary. Costs are left out while there is worse to tell.
func efficiency(s terminal.Screen, v api.Verdict) []string {
	e := v.Efficiency
	if e == nil {
		return nil
	}
	var facts []string
	for _, fact := range e.Facts() {
		if fact[1] != "" {
			facts = append(facts, fact[0]+": "+fact[1]+".")
		}
	}
	parts := []string{s.Paragraph("Time: "+e.Time()+".") + s.Paragraph(strings.Join(facts, " "))}
	costs := v.Costs()
	for _, f := range costs[:min(len(costs), costsShown)] {
		if v.Health == api.OK || v.Health == api.Unknown {
			parts = append(parts, s.Paragraph("Slow: "+f.Text+" "+f.Advice))
		}
	}
	return parts
}

// Comparison draws one that has another run.
func Comparison(c api.Comparison) string {
	rows := [][]string{{"WHAT", fmt.Sprint("JOB ", c.JobID), fmt.Sprint("JOB ", c.Other.JobID), "CHANGE"}}
	for _, row := range c.Rows {
		change := ""
		if row.Differs {
			change = cmp.Or(row.Change, "differs")
		}
		rows = append(rows, []string{row.What, brief(row.This, row.Other), brief(row.Other, row.This), change})
	}
	return terminal.Table(rows, nil)
}

// brief shortens a long value, to the part at which it begins to differ from the other.
func brief(value, other string) string {
	words, others := strings.Fields(value), strings.Fields(other)
	same := 0
	for same < min(len(words), len(others))-1 && words[same] == others[same] {
		same++
	}
	if same > 1 && value != other && max(len(value), len(other)) > maxValueWidth {
		value = "… " + strings.Join(words[same-1:], " ")
	}
	return terminal.Shorten(terminal.Line(value), maxValueWidth)
}
