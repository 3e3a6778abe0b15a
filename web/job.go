package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/parts"
)

const incidentsShown = 20

// jobPage is what each of a job's pages starts from.
type jobPage struct {
	*read.Selection
	launches  []api.Launch   // oldest first
	incidents []api.Incident // the job's newest
	view      read.View      // filled by look
}

// onJob finds the job in the path, if the visitor may see it.
func (p *Pages) onJob(h func(http.ResponseWriter, *http.Request, *jobPage) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		s, err := p.findJob(r.Context(), param(r.Context(), "at"))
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

func (p *Pages) findJob(ctx context.Context, at string) (*jobPage, error) {
	launchID, err1 := number(ctx, "launch")
	incidentID, err2 := number(ctx, "incident")
	second, err3 := whole("at", at)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	id, err := p.jobID(ctx)
	if err != nil {
		return nil, err
	}
	sel, err := p.read.Select(ctx, auth.From(ctx), read.Query{JobID: id, LaunchID: launchID, IncidentID: incidentID})
	if err != nil {
		return nil, err
	}
	if second != 0 {
		sel = sel.Replay(time.Unix(min(max(second, sel.Launch.StartedAt.Unix()), sel.End().Unix()), 0))
	}
	launches, err := sel.Launches(ctx)
	if err != nil {
		return nil, err
	}
	incidents, _, err := p.read.Incidents(ctx, auth.From(ctx), read.IncidentFilter{JobID: sel.Job.ID}, read.Page{Limit: incidentsShown})
	return &jobPage{Selection: sel, launches: launches, incidents: incidents}, err
}

func showDetails(ctx context.Context, s *jobPage) (templ.Component, error) {
	nodes, err := s.Nodes(ctx)
	return detailsPage(s, nodes), err
}

// look reads the ranks and the verdict.
func (s *jobPage) look(ctx context.Context) (err error) {
	s.view, err = s.View(ctx)
	s.view.At = cmp.Or(s.view.At, time.Now())
	return err
}

// otherCrash is the last of the job's other launches that crashed, or nil.
func (s *jobPage) otherCrash() *api.Launch {
	for _, launch := range slices.Backward(s.launches) {
		if launch.Health == api.Crashed && launch.ID != s.Launch.ID {
			return &launch
		}
	}
	return nil
}

func (s *jobPage) name() string { return jobName(s.Job.Name, s.Job.ID) }

func (s *jobPage) title() string {
	if s.Job.EndedAt == nil && s.Job.Health.Alarming() {
		return parts.HealthWord(s.Job.Health) + ": " + s.name()
	}
	return s.name()
}

// link leads to another of the job's pages, on the same launch and incident.
func (s *jobPage) link(ctx context.Context, page string, pairs ...string) string {
	kept := []string{"launch", param(ctx, "launch"), "incident", param(ctx, "incident")}
	return link(ctx, jobPath(s.Job.ID)+page, append(kept, pairs...)...)
}

func (s *jobPage) rankLink(ctx context.Context) parts.RankLink {
	return func(rank int32) string { return s.link(ctx, "", "rank", strconv.Itoa(int(rank)), "at", s.replayed()) }
}

// replayed is the moment that the visitor chose, as it appears in addresses.
func (s *jobPage) replayed() string {
	if s.At.IsZero() || s.Past != nil {
		return ""
	}
	return unix(s.At)
}

func unix(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }
