package report

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/web/parts"
)

// rowsShown bounds each list, so that the report fits in a ticket.
const rowsShown = 40

// markup matches what Markdown could take for more than text. An underscore
// within a word, as in MPI_Allreduce, is safe and stays readable.
var markup = regexp.MustCompile("[\\\\`*\\[\\]<>|&~@]|\\b_+|_+\\b|^[-+#=]|://|(?i:www)\\.")

type document struct{ strings.Builder }

// line writes our own markup, with each value escaped.
func (d *document) line(format string, values ...string) {
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = markup.ReplaceAllStringFunc(terminal.Line(value), escape)
	}
	fmt.Fprintf(d, format+"\n", escaped...)
}

func escape(match string) string {
	if word, ok := strings.CutSuffix(match, "."); ok {
		return word + `\.`
	}
	return `\` + strings.Join(strings.Split(match, ""), `\`)
}

// code writes text in a fence that nothing in the text can close.
func (d *document) code(text string) {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	fmt.Fprintf(d, "\n%stext\n%s\n%s\n", fence, strings.TrimRight(terminal.Text(text), "\n"), fence)
}

func (r Report) markdown(ctx context.Context) string {
	d := &document{}
	d.line("# rankwatch report: %s", r.Name)
	if r.Past != "" {
		d.line("\n> %s", r.Past)
	}
	d.verdict(r)
	if r.Verdict.Crash != nil {
		d.postMortem(ctx, r.Verdict.Crash)
	}
	d.line("\n## Job\n")
	for _, fact := range append([]Fact{{Label: "As of", Value: parts.Moment(ctx, r.At)}}, r.Facts...) {
		if fact.Value != "" {
			d.line("- %s: %s", fact.Label, fact.Value)
		}
	}
	d.efficiency(r.Verdict)
	d.evidence(r.Verdict)
	d.output(r)
	if r.Stacks != nil {
		d.line("\n## Stacks\n\nTaken %s.", parts.Moment(ctx, r.Stacks.TakenAt))
		d.code(r.Stacks.Text(false))
	}
	d.software(r.Nodes)
	return d.String()
}

func (d *document) verdict(r Report) {
	v := r.Verdict
	health := parts.HealthWord(v.Health)
	if v.Proved {
		health += ", proved"
	}
	d.line("\n**%s. %s.** %s", health, parts.Headline(v.Health, v.Kind), v.Summary)
	if r.Outcome != "" && v.Crash == nil {
		d.line("\nThis launch is over: %s.", r.Outcome)
	}
	if v.NextStep != "" {
		d.line("\n**What to do:** %s", strings.ReplaceAll(v.NextStep, "`", `"`))
	}
	if len(v.Roles) > 0 || v.Health.Alarming() || len(v.Notes()) > 0 {
		d.line("")
	}
	for _, role := range head(v.Roles) {
		d.line("- Culprit: %s on %s %s", parts.Ranks(role.Ranks), parts.Names(role.Nodes, 8), role.Doing)
	}
	if v.Health.Alarming() {
		d.line("- Held up for: %s", units.Span(units.Seconds(v.HeldSeconds)))
	}
	if v.Health.Alarming() && r.WastedCoreHours > 0 {
		d.line("- Core-hours wasted: %s", parts.Hours(r.WastedCoreHours))
	}
	for _, finding := range head(v.Notes()) {
		d.line("- Note: %s", finding.Text)
	}
}

func (d *document) efficiency(v api.Verdict) {
	if v.Efficiency == nil {
		return
	}
	d.line("\n## Where the time goes\n\n%s: %s.\n", parts.Sampled(v.Efficiency), v.Efficiency.Time())
	for _, fact := range v.Efficiency.Facts() {
		if fact[1] != "" {
			d.line("- %s: %s", fact[0], fact[1])
		}
	}
	for _, f := range head(v.Costs()) {
		d.line("- Slow: %s %s", f.Text, strings.ReplaceAll(f.Advice, "`", `"`))
	}
}

func (d *document) postMortem(ctx context.Context, crash *api.PostMortem) {
	d.line("\n## Post-mortem\n")
	for _, fact := range append(parts.CrashFacts(ctx, crash), [2]string{"Victims", parts.Ranges(crash.Victims)}) {
		if fact[1] != "" {
			d.line("- %s: %s", fact[0], fact[1])
		}
	}
	var frames []string
	for _, frame := range crash.Stack {
		frames = append(frames, terminal.Line(frame.String()))
	}
	if len(frames) > 0 {
		d.code(strings.Join(frames, "\n"))
	}
}

// table writes a section of four columns, unless it has no rows.
func table[T any](d *document, title, heading string, rows []T, write func(T)) {
	if len(rows) > 0 {
		d.line("\n## " + title + "\n\n" + heading + "\n|---|---|---|---|")
	}
	for _, row := range head(rows) {
		write(row)
	}
	if len(rows) > rowsShown {
		d.line("\nAnd %s.", parts.Count(len(rows)-rowsShown, "more row"))
	}
}

func head[T any](rows []T) []T { return parts.First(rows, rowsShown) }
