package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// These keep the answer to a screen.
const (
	framesShown = 6
	linesShown  = 5
)

// Why draws the whole answer about a job: its verdict, the evidence in brief, and its page.
func Why(s terminal.Screen, job api.Job, d api.Diagnosis, launches []api.Launch, now time.Time) string {
	parts := account(s, job, d, now)
	others := slices.DeleteFunc(slices.Clone(launches), func(l api.Launch) bool { return l.ID == d.LaunchID || l.Health != api.Crashed && !l.Health.Alarming() })
	if len(others) > 0 {
		last := others[len(others)-1]
		parts = append(parts, s.Paragraph(fmt.Sprintf("Note: another of its launches is %s; see `rankwatch why id:%d --launch %d`.", last.Health, job.ID, last.ID)))
	}
	parts = append(parts, stack(d.Verdict)...)
	if len(d.Roles) > 0 && len(d.Roles[0].LastOutput) > 0 {
		role := d.Roles[0]
		role.LastOutput = role.LastOutput[max(0, len(role.LastOutput)-linesShown):]
		parts = append(parts, lastOutput(role))
	}
	return strings.Join(append(parts, terminal.Line(d.URL)+"\n"), "\n")
}

// stack has a paragraph if the verdict is of a crash with more than its own frame.
func stack(v api.Verdict) []string {
	if v.Crash == nil || len(v.Crash.Stack) < 2 || len(v.Roles) == 0 {
		return nil
	}
	frames := v.Crash.Stack
	frames = frames[max(0, slices.Index(frames, v.Crash.Site)-1):]
	text := fmt.Sprintf("Stack of rank %d:\n", v.Roles[0].Ranks.First())
	for _, frame := range frames[:min(len(frames), framesShown)] {
		text += "  " + terminal.Line(frame.String()) + "\n"
	}
	return []string{text}
}
