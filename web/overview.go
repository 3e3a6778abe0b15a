package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const rowsPerPage = 50

// overview is the front page. Its two lists are paged apart: by after for the
// jobs that have not ended, and by before for those that have.
type overview struct {
	byHealth  map[api.Health]int // of running jobs that are watched
	alarms    []api.Job
	calm      []api.Job
	finished  []api.Job
	moreAfter int64 // the key of the last live job, if others follow
	moreEnded bool
}

func (p *Pages) overview(ctx context.Context) (templ.Component, error) {
	filter, err1 := jobFilter(ctx)
	after, err2 := number(ctx, "after")
	before, err3 := number(ctx, "before")
	err := cmp.Or(err1, err2, err3)
	if err != nil {
		return nil, err
	}
	o := &overview{}
	if err := p.countJobs(ctx, o, filter); err != nil {
		return nil, err
	}
	if before == 0 {
		if err := p.listLive(ctx, o, filter, after); err != nil {
			return nil, err
		}
	}
	if after == 0 {
		filter.Finished, filter.Order = true, read.LastEndedFirst
		o.finished, o.moreEnded, err = p.read.Jobs(ctx, auth.From(ctx), filter, read.Page{Before: before, Limit: rowsPerPage})
	}
	return overviewPage(o), err
}

// sharedFilters are those that the lists of jobs and of incidents both have.
func sharedFilters() []string {
	return []string{"q", "user", "account", "cluster", "partition", "node", "program", "since", "until"}
}

// listLink leads to one of those lists, and from the other keeps its filters.
func listLink(ctx context.Context, path, other string) string {
	if visitOf(ctx).path != other {
		return link(ctx, path)
	}
	return link(ctx, path, carried(ctx, sharedFilters()...)...)
}

func filtered(ctx context.Context) bool {
	return slices.ContainsFunc(append(sharedFilters(), "state", "health"), func(name string) bool { return param(ctx, name) != "" })
}

// healths has the worst first.
func healths() []string {
	all := words(api.AllHealths())
	slices.Reverse(all)
	return all
}

func words[Word ~string](all []Word) (texts []string) {
	for _, word := range all {
		texts = append(texts, string(word))
	}
	return texts
}

func jobFilter(ctx context.Context) (read.JobFilter, error) {
	value := func(name string) string { return strings.TrimSpace(param(ctx, name)) }
	period, err := read.ParsePeriod(value("since"), value("until"))
	filter := read.JobFilter{
		Account: value("account"), Program: value("program"), Period: period,
		Search: value("q"), User: value("user"), Cluster: value("cluster"), Partition: value("partition"), Node: value("node"),
		State: wire.JobState(value("state")), Health: api.Health(value("health")),
		Watched: value("health") != "", // the others are shown with no health, and no tile counts them
	}
	return filter, cmp.Or(err, oneOf("state", value("state"), words(wire.JobStates())...), oneOf("health", value("health"), healths()...))
}

// oneOf refuses a value that is neither empty nor allowed.
func oneOf(name, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return api.Refuse(http.StatusBadRequest, "%s must be one of %s, not %q", name, strings.Join(allowed, ", "), value)
}

// countJobs ignores the chosen health, so that the counts can switch between healths.
func (p *Pages) countJobs(ctx context.Context, o *overview, filter read.JobFilter) error {
	filter.Health = ""
	counts, err := p.read.CountLiveJobs(ctx, auth.From(ctx), filter)
	o.byHealth = map[api.Health]int{}
	for _, count := range counts {
		if count.Watched && count.State == wire.Running {
			o.byHealth[count.Health] += count.Jobs
		}
	}
	return err
}

func (p *Pages) listLive(ctx context.Context, o *overview, filter read.JobFilter, after int64) error {
	filter.Live, filter.Order = true, read.ByAttention
	jobs, more, err := p.read.Jobs(ctx, auth.From(ctx), filter, read.Page{Before: after, Limit: rowsPerPage})
	if more {
		o.moreAfter = filter.Order.Key(jobs[len(jobs)-1])
	}
	for _, job := range jobs {
		if job.Health.Alarming() {
			o.alarms = append(o.alarms, job)
		} else {
			o.calm = append(o.calm, job)
		}
	}
	return err
}

func (o *overview) title() string {
	if held := o.byHealth[api.Hung] + o.byHealth[api.Stalled]; held > 0 {
		return parts.Count(held, "job") + " held up"
	}
	return "Jobs"
}

func jobPath(id int64) string { return "/jobs/" + idText(id) }

func jobName(name string, id int64) string {
	return cmp.Or(terminal.Line(name), "job "+idText(id))
}

// jobNumber is the id that people know a job by.
func jobNumber(job api.Job) string {
	if title := all.Info(job.Scheduler).Title; title != "" {
		return title + " " + job.SchedulerID
	}
	return "job " + idText(job.ID)
}

func runTime(job api.Job) string {
	if job.StartedAt == nil {
		return ""
	}
	return lasted(*job.StartedAt, job.EndedAt)
}

// lasted is the time from a start to its end, or until now.
func lasted(start time.Time, end *time.Time) string {
	return units.Span(cmp.Or(end, new(time.Now())).Sub(start))
}

func ago(t time.Time) string { return lasted(t, nil) + " ago" }
