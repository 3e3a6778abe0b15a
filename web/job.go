package web

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/a-h/templ"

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

func (p *Pages) findJob(ctx context.Context, at string) (*jobPage, error) {
	launchID, err1 := number(ctx, "launch")
	incidentID, err2 := number(ctx, "incident")
	second, err3 := whole("at", at)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	sel, err := p.read.Select(ctx, auth.From(ctx), read.Query{JobID: pathID(ctx), LaunchID: launchID, IncidentID: incidentID})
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
