package web

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/store"
)

func (p *Pages) incidents(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	show := param(ctx, "show")
	jobs, err1 := jobFilter(ctx)
	before, err2 := whole("before", param(ctx, "before"))
	if err := cmp.Or(err1, err2, oneOf("show", show, []string{"open", "resolved"})); err != nil {
		return err
	}
	found, err := store.ListIncidents(ctx, p.db, store.IncidentFilter{
		Jobs: jobs, Open: show == "open", Resolved: show == "resolved", Before: before, Limit: rowsPerPage + 1,
	})
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, incidentsPage(onePage(found)))
}

// handleIncident acknowledges an incident or, if the form has a period, mutes it.
func (p *Pages) handleIncident(w http.ResponseWriter, r *http.Request) error {
	ctx, who := r.Context(), auth.From(r.Context())
	incident, err := store.GetIncident(ctx, p.db, pathID(r))
	if err != nil {
		return err
	}
	if !who.MaySee(incident.User, incident.JobID) {
		return fmt.Errorf("incident %d: %w", incident.ID, store.ErrNotFound)
	}
	switch mute := r.PostFormValue("mute"); {
	case mute != "":
		period, parseErr := time.ParseDuration(mute)
		if parseErr != nil || period < 0 {
			return refuse(http.StatusBadRequest, "mute must be a period such as 8h, not %q", mute)
		}
		err = store.Mute(ctx, p.db, incident.ID, period)
	case r.PostFormValue("acknowledge") != "":
		err = store.Acknowledge(ctx, p.db, incident.ID, who.Name())
	default:
		err = refuse(http.StatusBadRequest, "the form has neither acknowledge nor mute")
	}
	if err != nil {
		return err
	}
	back := "/incidents"
	if r.PostFormValue("from") == "job" {
		back = jobPath(incident.JobID)
	}
	http.Redirect(w, r, link(ctx, back), http.StatusSeeOther)
	return nil
}

func muted(incident store.Incident) bool {
	return incident.MutedUntil != nil && incident.MutedUntil.After(time.Now())
}

// lasted is how long an incident's job was, or has been, held up.
func lasted(incident store.Incident) time.Duration {
	if incident.ResolvedAt == nil {
		return time.Since(incident.HeldSince)
	}
	return incident.ResolvedAt.Sub(incident.HeldSince)
}
