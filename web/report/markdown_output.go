package report

import (
	"fmt"
	"strings"
)

func (d *document) output(r Report) {
	if len(r.Output) == 0 && r.OutputNote == "" {
		return
	}
	d.line("\n## Last output")
	for _, role := range head(r.Verdict.Roles) {
		if len(role.LastOutput) > 0 {
			d.line("\nOf rank %s, a culprit:", fmt.Sprint(role.Ranks.First()))
			d.code(strings.Join(role.LastOutput, "\n"))
		}
	}
	var text strings.Builder
	for _, line := range r.Output {
		fmt.Fprintf(&text, "[%s] %s", line.Ranks.Brief(3), line.Text)
		if line.Absent != "" {
			fmt.Fprintf(&text, "    <- %s", line.Absent)
		}
		text.WriteByte('\n')
	}
	if text.Len() > 0 {
		d.line("\nEach line once, with the ranks that printed it:")
		d.code(text.String())
	}
	if r.OutputNote != "" {
		d.line("\n%s", r.OutputNote)
	}
}
