package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/store"
	"github.com/rankwatch/rankwatch/web/parts"
)

// incidentsShown bounds the incidents that are read for one job.
const incidentsShown = 20

// scene is the job, launch and moment that a request is about.
type scene struct {
	job       store.Job
	launches  []store.Launch
	launch    store.Launch // zero before the job's first
	incidents []store.Incident

	// at is the moment being replayed, or zero for the latest.
	at time.Time
	// past is set when the page shows the kept evidence of an incident that is
	// over: because it was asked for, or because the launch ended in it.
	past *store.Incident

	// view is filled by look.
	view judge.View
}

type jobHandler func(http.ResponseWriter, *http.Request, *scene) error

// onJob finds the job in the path, if the visitor may see it.
func (p *Pages) onJob(h jobHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		s, err := p.findScene(r.Context(), pathID(r), r.URL.Query().Get("at"))
		if err != nil {
			return err
		}
		return h(w, r, s)
	}
}

func (p *Pages) findScene(ctx context.Context, jobID int64, at string) (*scene, error) {
	launchID, err1 := whole("launch", param(ctx, "launch"))
	incidentID, err2 := whole("incident", param(ctx, "incident"))
	second, err3 := whole("at", at)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	job, err := store.GetJob(ctx, p.db, jobID)
	if err != nil {
		return nil, err
	}
	if !auth.From(ctx).MaySee(job.User, job.ID) {
		return nil, fmt.Errorf("job %d: %w", jobID, store.ErrNotFound)
	}
	s := &scene{job: job}
	if s.launches, err = store.Launches(ctx, p.db, jobID); err != nil {
		return nil, err
	}
	if s.incidents, err = store.ListIncidents(ctx, p.db, store.IncidentFilter{JobID: jobID, Limit: incidentsShown}); err != nil {
		return nil, err
	}
	if incidentID != 0 {
		incident, err := store.GetIncident(ctx, p.db, incidentID)
		if err != nil || incident.JobID != jobID {
			return nil, cmp.Or(err, fmt.Errorf("incident %d: %w", incidentID, store.ErrNotFound))
		}
		launchID, s.past = incident.LaunchID, &incident
	}
	if err := s.chooseLaunch(launchID); err != nil {
		return nil, err
	}
	s.chooseMoment(second)
	return s, nil
}

func (s *scene) chooseLaunch(asked int64) error {
	id := cmp.Or(asked, s.job.LaunchID)
	i := slices.IndexFunc(s.launches, func(l store.Launch) bool { return l.ID == id })
	switch {
	case i >= 0:
		s.launch = s.launches[i]
	case asked != 0:
		return fmt.Errorf("launch %d of job %d: %w", asked, s.job.ID, store.ErrNotFound)
	case len(s.launches) > 0:
		s.launch = s.launches[len(s.launches)-1]
	}
	return nil
}

func (s *scene) chooseMoment(second int64) {
	if last := s.lastIncident(); s.past == nil && last != nil && last.Resolution == "ended" {
		s.past = last
	}
	switch {
	case second != 0:
		s.at, s.past = time.Unix(min(max(second, s.launch.StartedAt.Unix()), s.end().Unix()), 0), nil
	case s.past != nil && s.past.ResolvedAt == nil:
		s.past = nil
	case s.past != nil && s.past.Resolution != "ended":
		// The judge already shows a launch that ended in an incident as it was just before.
		s.at = s.past.HeldSince.Add(units.Seconds(s.past.Verdict.HeldSeconds))
	}
}

// lastIncident returns the launch's newest incident, or nil.
func (s *scene) lastIncident() *store.Incident {
	i := slices.IndexFunc(s.incidents, func(i store.Incident) bool { return i.LaunchID == s.launch.ID })
	if i < 0 {
		return nil
	}
	return &s.incidents[i]
}

// look reads the ranks and the verdict.
func (p *Pages) look(ctx context.Context, s *scene) (err error) {
	if !s.launched() {
		s.view = judge.View{At: time.Now(), Verdict: api.Verdict{Health: api.Unknown, Summary: "No rank has reported."}}
		return nil
	}
	if s.view, err = p.judge.View(ctx, s.launch.ID, s.at); err != nil {
		return err
	}
	// History has too little detail to reach the same verdict again.
	if s.past != nil && !s.at.IsZero() {
		s.view.Verdict = s.past.Verdict
	}
	return nil
}

func (s *scene) launched() bool { return s.launch.ID != 0 }

func (s *scene) running() bool { return s.launched() && s.launch.EndedAt == nil }

// end is the launch's latest moment.
func (s *scene) end() time.Time {
	if s.launch.EndedAt != nil {
		return *s.launch.EndedAt
	}
	return time.Now()
}

func (s *scene) name() string { return jobName(s.job.Name, s.job.ID) }

func (s *scene) title() string {
	if s.job.EndedAt == nil && s.job.Health.Alarming() {
		return parts.HealthWord(s.job.Health) + ": " + s.name()
	}
	return s.name()
}

// link leads to another of the job's pages, on the same launch and incident.
func (s *scene) link(ctx context.Context, page string, pairs ...string) string {
	kept := []string{"launch", param(ctx, "launch"), "incident", param(ctx, "incident")}
	return link(ctx, jobPath(s.job.ID)+page, append(kept, pairs...)...)
}

func (s *scene) rankLink(ctx context.Context) parts.RankLink {
	return func(rank int32) string { return s.link(ctx, "", "rank", strconv.Itoa(int(rank)), "at", s.replayed()) }
}

// replayed is the moment that the visitor chose, as it appears in addresses.
func (s *scene) replayed() string {
	if s.at.IsZero() || s.past != nil {
		return ""
	}
	return unix(s.at)
}

func unix(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }

// needLaunch refuses a request that makes no sense before the first launch.
func (s *scene) needLaunch() error {
	if !s.launched() {
		return refuse(http.StatusNotFound, "no rank of job %d has reported", s.job.ID)
	}
	return nil
}
