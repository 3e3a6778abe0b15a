package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/web/parts"
	"github.com/rankwatch/rankwatch/web/report"
)

// reportLines is how many distinct lines of output a report holds.
const reportLines = 40

func sendReport(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	ctx := r.Context()
	format, err := report.ParseFormat(cmp.Or(param(ctx, "format"), "html"))
	if err != nil {
		return api.Refuse(http.StatusBadRequest, "%v", err)
	}
	content, err := readReport(ctx, s)
	if err != nil {
		return err
	}
	extension := map[report.Format]string{report.HTML: "html", report.Markdown: "md"}[format]
	attachment(w, "text/"+string(format), fmt.Sprintf("job-%d-report.%s", s.Job.ID, extension))
	w.Header().Set("Content-Security-Policy", report.ContentPolicy())
	_ = content.Write(ctx, w, format) // the reader has gone
	return nil
}

func readReport(ctx context.Context, s *jobPage) (content report.Report, err error) {
	if err := s.look(ctx); err != nil {
		return content, err
	}
	content = report.Report{
		Name: s.name(), Facts: jobFacts(ctx, s), At: s.view.At, Past: s.pastNote(ctx),
		Verdict: s.view.Verdict, WastedCoreHours: s.wasted, States: s.view.States,
	}
	if content.Past == "" {
		content.Outcome = s.Outcome(s.view.Verdict)
	}
	if content.Nodes, err = s.Nodes(ctx); err != nil || !s.SeesOutput() {
		return content, err
	}
	out, err := s.Output(ctx, nil, "")
	if err != nil {
		return content, err
	}
	log, err := fold(ctx, s, out, true, reportLines)
	if len(log.folded) == 0 {
		log.note = "No output is stored."
	}
	content.Output, content.OutputNote = log.folded, strings.TrimSpace(cmp.Or(out.Removed, log.note)+" "+out.Uncaptured)
	if err == nil {
		content.Stacks, err = s.stacks(ctx)
	}
	return content, err
}

// jobFacts describes a job for its report and its page of details.
func jobFacts(ctx context.Context, s *jobPage) []report.Fact {
	job, ran := s.jobThen()
	return []report.Fact{
		{Label: "Id in the scheduler", Value: job.SchedulerID},
		{Label: "Id in rankwatch", Value: idText(job.ID)},
		{Label: "User", Value: job.User},
		{Label: "Account", Value: job.Account},
		{Label: "Cluster", Value: job.Cluster},
		{Label: "Partition", Value: job.Partition},
		{Label: "State", Value: job.Outcome},
		{Label: "Requeues", Value: idText(int64(job.Attempt))},
		{Label: "Launch", Value: strings.TrimPrefix(s.launchName(), "launch ")},
		{Label: "Ranks", Value: idText(int64(s.Launch.Size))},
		{Label: "Cores", Value: idText(int64(job.Cores))},
		{Label: "Nodes", Value: parts.Names(job.Nodes, 8)},
		{Label: "Started", Value: optionalMoment(ctx, job.StartedAt)},
		{Label: "Ended", Value: optionalMoment(ctx, job.EndedAt)},
		{Label: "Run time", Value: ran},
		{Label: "Time limit", Value: timeLimit(job)},
		{Label: "Command", Value: s.Launch.Command, Code: true},
	}
}

func optionalMoment(ctx context.Context, t *time.Time) string {
	if t == nil {
		return ""
	}
	return parts.Moment(ctx, *t)
}

func timeLimit(job api.Job) string {
	if job.TimeLimitS == 0 {
		return ""
	}
	return units.Span(units.Seconds(float64(job.TimeLimitS)))
}
