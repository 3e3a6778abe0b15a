package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const incidentsShown, launchesShown = 20, 200

// jobPage is what each of a job's pages starts from.
type jobPage struct {
	*read.Selection
	launches  read.Siblings
	incidents []api.Incident // the job's newest

	// These are filled by look.
	view   read.View
	hold   *api.Incident // the one that a past moment lies in
	wasted float64       // core-hours, by the moment
}

// onJob finds the job in the path, if the visitor may see it.
func (p *Pages) onJob(h func(http.ResponseWriter, *http.Request, *jobPage) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		s, err := p.findJob(r.Context())
		if err != nil {
			return err
		}
		return h(w, r, s)
	}
}

// jobID reads the id in the path: ours, or one such as slurm:1234, in the query's cluster if it has one.
func (p *Pages) jobID(ctx context.Context) (int64, error) {
	ref, _ := url.PathUnescape(chi.URLParamFromCtx(ctx, "id")) // then it names no job
	if !strings.Contains(ref, ":") {
		return pathID(ctx), nil
	}
	job, err := p.read.FindJob(ctx, auth.From(ctx), ref, read.JobFilter{Cluster: param(ctx, "cluster")})
	return job.ID, err
}

func (p *Pages) findJob(ctx context.Context) (*jobPage, error) {
	launchID, err1 := number(ctx, "launch")
	incidentID, err2 := number(ctx, "incident")
	second, err3 := number(ctx, "at")
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	id, err := p.jobID(ctx)
	if err != nil {
		return nil, err
	}
	query := read.Query{JobID: id, LaunchID: launchID, IncidentID: incidentID}
	if second != 0 {
		query.At = time.Unix(min(second, time.Now().Unix()), 0)
	}
	sel, err := p.read.Select(ctx, auth.From(ctx), query)
	if err != nil {
		return nil, err
	}
	launches, err := sel.Siblings(ctx, launchesOffered)
	if err != nil {
		return nil, err
	}
	incidents, _, err := p.read.Incidents(ctx, auth.From(ctx), read.IncidentFilter{JobID: sel.Job.ID}, read.Page{Limit: incidentsShown})
	return &jobPage{Selection: sel, launches: launches, incidents: incidents}, err
}

func showDetails(ctx context.Context, s *jobPage) (templ.Component, error) {
	nodes, err := s.Nodes(ctx)
	launches, errLaunches := s.LastLaunches(ctx, launchesShown)
	return detailsPage(s, nodes, launches), cmp.Or(err, errLaunches, s.lookIfPast(ctx))
}

// look reads the ranks and the verdict.
func (s *jobPage) look(ctx context.Context) error {
	var err1, err2, err3 error
	s.view, err1 = s.View(ctx)
	s.view.At = cmp.Or(s.view.At, time.Now())
	s.hold, err2 = s.Hold(ctx)
	s.wasted, err3 = s.WastedCoreHours(ctx)
	return cmp.Or(err1, err2, err3)
}

// lookIfPast is for the pages that need no ranks. The present's verdict is stored with its launch.
func (s *jobPage) lookIfPast(ctx context.Context) error {
	if s.At.IsZero() {
		return nil
	}
	return s.look(ctx)
}

// pastNote says that what is shown is the past, and what has come of it. It is empty for the latest.
// A report keeps it, so it has no "ago".
func (s *jobPage) pastNote(ctx context.Context) string {
	if s.At.IsZero() && s.Past == nil {
		return ""
	}
	note := "This is the past, as it stood at " + parts.Moment(ctx, cmp.Or(s.At, s.view.At)) + "."
	switch {
	case s.hold != nil && s.hold.Resolution == "recovered":
		note += " The job recovered from this at " + parts.Moment(ctx, *s.hold.ResolvedAt) + "."
	case s.hold != nil && s.hold.Resolution == "ended":
		note += " This launch ended at " + parts.Moment(ctx, *s.hold.ResolvedAt) + ", while it was held up. " +
			parts.Capital(s.Job.LaunchOutcome(s.Launch.EndedAt, s.hold.Verdict)) + "."
	case s.hold != nil:
		note += " The job has not recovered."
	case !s.Running():
		note += " This launch ended at " + parts.Moment(ctx, s.End()) + "."
	}
	return note
}

// jobThen is the job as it stood at the moment, and for how long it had run.
func (s *jobPage) jobThen() (job api.Job, ran string) {
	job = s.Job
	if s.At.IsZero() || job.StartedAt == nil {
		return job, runTime(job)
	}
	job.State, job.Outcome, job.EndedAt = wire.Running, string(wire.Running), nil
	return job, lasted(*job.StartedAt, &s.At)
}

// launchName is "launch 2 of 3", or empty for a job's only one.
func (s *jobPage) launchName() string {
	if s.launches.Count < 2 {
		return ""
	}
	return fmt.Sprintf("launch %d of %d", s.launches.Number, s.launches.Count)
}

// openIncident is the one that the launch is in, unless the past is shown, or nil.
func (s *jobPage) openIncident() *api.Incident {
	i := slices.IndexFunc(s.incidents, func(i api.Incident) bool { return i.LaunchID == s.Launch.ID && i.ResolvedAt == nil })
	if i < 0 || !s.At.IsZero() {
		return nil
	}
	return &s.incidents[i]
}

// incidentsThen leaves out those that were still to come.
func (s *jobPage) incidentsThen() []api.Incident {
	return slices.DeleteFunc(slices.Clone(s.incidents), func(i api.Incident) bool { return !s.At.IsZero() && i.HeldSince.After(s.At) })
}

func (s *jobPage) name() string { return jobName(s.Job.Name, s.Job.ID) }

func (s *jobPage) title() string {
	if s.At.IsZero() && s.Job.EndedAt == nil && s.Job.Health.Alarming() {
		return parts.HealthWord(s.Job.Health) + ": " + s.name()
	}
	return s.name()
}
