package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/output"
	"github.com/rankwatch/rankwatch/server/store"
	"github.com/rankwatch/rankwatch/web/parts"
	"github.com/rankwatch/rankwatch/web/report"
)

// reportLines is how many distinct lines of output a report holds.
const reportLines = 40

func (p *Pages) report(w http.ResponseWriter, r *http.Request, s *scene) error {
	ctx := r.Context()
	format, err := report.ParseFormat(cmp.Or(param(ctx, "format"), "html"))
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	content, err := p.readReport(ctx, s)
	if err != nil {
		return err
	}
	if format == report.Markdown {
		attachment(w, "text/markdown", fmt.Sprintf("job-%d-report.md", s.job.ID))
	} else {
		attachment(w, "text/html", fmt.Sprintf("job-%d-report.html", s.job.ID))
	}
	w.Header().Set("Content-Security-Policy", report.ContentPolicy())
	_ = content.Write(ctx, w, format) // the reader has gone
	return nil
}

func (p *Pages) readReport(ctx context.Context, s *scene) (content report.Report, err error) {
	if err := p.look(ctx, s); err != nil {
		return content, err
	}
	content = report.Report{
		Name: s.name(), Facts: jobFacts(s), At: s.view.At,
		Verdict: s.view.Verdict, WastedCoreHours: s.job.WastedCoreHours, States: s.view.States,
	}
	log, err1 := p.fold(ctx, s, output.Filter{LaunchID: s.launch.ID}, reportLines)
	removed, err2 := output.Removed(ctx, p.db, s.job.ID)
	content.Output, content.OutputNote = log.folded, log.note
	if removed != "" {
		content.OutputNote = removed
	} else if len(log.folded) == 0 {
		content.OutputNote = "No output is stored."
	}
	uncaptured, err5 := store.OutputNote(ctx, p.db, s.launch.ID)
	content.OutputNote = strings.TrimSpace(content.OutputNote + " " + uncaptured)
	var err3, err4 error
	content.Stacks, err3 = p.readTree(ctx, s)
	content.Nodes, err4 = p.readSoftware(ctx, s)
	return content, cmp.Or(err1, err2, err3, err4, err5)
}

// jobFacts describes a job for its report and its page of details.
func jobFacts(s *scene) []report.Fact {
	job := s.job
	return []report.Fact{
		{Label: "Id in the scheduler", Value: job.SchedulerID},
		{Label: "Id in rankwatch", Value: idText(job.ID)},
		{Label: "User", Value: job.User},
		{Label: "Account", Value: job.Account},
		{Label: "Cluster", Value: job.Cluster},
		{Label: "Partition", Value: job.Partition},
		{Label: "State", Value: outcome(job)},
		{Label: "Requeues", Value: idText(int64(job.Attempt))},
		{Label: "Ranks", Value: idText(int64(s.launch.Size))},
		{Label: "Cores", Value: idText(int64(job.Cores))},
		{Label: "Nodes", Value: parts.Names(job.Nodes, 8)},
		{Label: "Started", Value: optionalMoment(job.StartedAt)},
		{Label: "Ended", Value: optionalMoment(job.EndedAt)},
		{Label: "Run time", Value: runTime(job)},
		{Label: "Time limit", Value: timeLimit(job)},
		{Label: "Command", Value: s.launch.Command},
	}
}

func optionalMoment(t *time.Time) string {
	if t == nil {
		return ""
	}
	return parts.Moment(*t)
}

func timeLimit(job store.Job) string {
	if job.TimeLimitS == 0 {
		return ""
	}
	return units.Span(units.Seconds(float64(job.TimeLimitS)))
}
