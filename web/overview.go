package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/store"
	"github.com/rankwatch/rankwatch/web/parts"
)

// rowsPerPage is the length of a list.
const rowsPerPage = 50

// overview is the front page. Its two lists are paged apart: by page for the
// jobs that have not ended, and by before for those that have.
type overview struct {
	byHealth  map[api.Health]int // of running jobs that are watched
	live      int
	alarms    []store.Job
	calm      []store.Job
	finished  []store.Job
	page      int64
	moreLive  bool
	moreEnded bool
	filtered  bool
}

func (p *Pages) overview(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	filter, err := jobFilter(ctx)
	if err != nil {
		return err
	}
	o := &overview{filtered: slices.ContainsFunc(filterNames(), func(name string) bool { return param(ctx, name) != "" })}
	if o.page, err = whole("page", param(ctx, "page")); err != nil {
		return err
	}
	before, err := whole("before", param(ctx, "before"))
	if err != nil {
		return err
	}
	if err := p.countJobs(ctx, o, filter); err != nil {
		return err
	}
	if before == 0 {
		if err := p.listLive(ctx, o, filter); err != nil {
			return err
		}
	}
	if o.page == 0 {
		filter.Finished, filter.Before = true, before
		if o.finished, o.moreEnded, err = p.listJobs(ctx, filter); err != nil {
			return err
		}
	}
	return render(w, r, http.StatusOK, overviewPage(o))
}

func filterNames() []string { return []string{"q", "user", "partition", "node", "state", "health"} }

func jobStates() []string {
	return []string{"pending", "running", "suspended", "completed", "failed", "cancelled", "ended"}
}

func healths() []string { return []string{"hung", "stalled", "unknown", "ok"} }

func jobFilter(ctx context.Context) (store.JobFilter, error) {
	value := func(name string) string { return strings.TrimSpace(param(ctx, name)) }
	filter := store.JobFilter{
		Owner:  auth.From(ctx).Owner(),
		Search: value("q"), User: value("user"), Partition: value("partition"), Node: value("node"),
		State: wire.JobState(value("state")), Health: api.Health(value("health")),
	}
	return filter, cmp.Or(oneOf("state", value("state"), jobStates()), oneOf("health", value("health"), healths()))
}

// oneOf refuses a value that is neither empty nor allowed.
func oneOf(name, value string, allowed []string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return refuse(http.StatusBadRequest, "%s must be one of %s, not %q", name, strings.Join(allowed, ", "), value)
}

// countJobs ignores the chosen health, so that the counts can switch between healths.
func (p *Pages) countJobs(ctx context.Context, o *overview, filter store.JobFilter) error {
	filter.Health = ""
	counts, err := store.CountLiveJobs(ctx, p.db, filter)
	o.byHealth = map[api.Health]int{}
	for _, count := range counts {
		o.live += count.Jobs
		if count.Watched && count.State == wire.Running {
			o.byHealth[count.Health] += count.Jobs
		}
	}
	return err
}

func (p *Pages) listLive(ctx context.Context, o *overview, filter store.JobFilter) error {
	const lastPage = 1 << 20 // keeps the offset from overflowing
	filter.Live, filter.AttentionFirst, filter.Offset = true, true, int(min(o.page, lastPage))*rowsPerPage
	jobs, more, err := p.listJobs(ctx, filter)
	o.moreLive = more
	for _, job := range jobs {
		if job.Health.Alarming() {
			o.alarms = append(o.alarms, job)
		} else {
			o.calm = append(o.calm, job)
		}
	}
	return err
}

func (p *Pages) listJobs(ctx context.Context, filter store.JobFilter) (jobs []store.Job, more bool, err error) {
	filter.Limit = rowsPerPage + 1
	jobs, err = store.ListJobs(ctx, p.db, filter)
	jobs, more = onePage(jobs)
	return jobs, more, err
}

// onePage cuts a list that was asked for with one row to spare.
func onePage[T any](rows []T) (page []T, more bool) {
	return rows[:min(len(rows), rowsPerPage)], len(rows) > rowsPerPage
}

func (o *overview) empty() bool { return len(o.alarms)+len(o.calm)+len(o.finished) == 0 }

func (o *overview) title() string {
	if held := o.byHealth[api.Hung] + o.byHealth[api.Stalled]; held > 0 {
		return parts.Count(held, "job") + " held up"
	}
	return "Jobs"
}

func jobPath(id int64) string { return "/jobs/" + strconv.FormatInt(id, 10) }

func jobName(name string, id int64) string {
	return cmp.Or(terminal.Line(name), "job "+strconv.FormatInt(id, 10))
}

// jobNumber is the id that people know a job by.
func jobNumber(job store.Job) string {
	if title := all.Info(job.Scheduler).Title; title != "" {
		return title + " " + job.SchedulerID
	}
	return "job " + strconv.FormatInt(job.ID, 10)
}

// runTime is how long a job has run, or ran.
func runTime(job store.Job) string {
	switch {
	case job.StartedAt == nil:
		return ""
	case job.EndedAt == nil:
		return units.Span(time.Since(*job.StartedAt))
	default:
		return units.Span(job.EndedAt.Sub(*job.StartedAt))
	}
}

// outcome is a job's state, with its exit status if that says more.
func outcome(job store.Job) string {
	if job.ExitCode != nil && *job.ExitCode != 0 {
		return string(job.State) + " (status " + strconv.Itoa(*job.ExitCode) + ")"
	}
	return string(job.State)
}

func ago(t time.Time) string { return units.Span(time.Since(t)) + " ago" }
