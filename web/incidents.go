package web

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (p *Pages) incidents(ctx context.Context) (templ.Component, error) {
	show := param(ctx, "show")
	jobs, err1 := jobFilter(ctx)
	before, err2 := number(ctx, "before")
	if err := cmp.Or(err1, err2, oneOf("show", show, "open", "resolved")); err != nil {
		return nil, err
	}
	found, more, err := p.read.Incidents(ctx, auth.From(ctx), read.IncidentFilter{Jobs: jobs, State: show}, read.Page{Before: before, Limit: rowsPerPage})
	return incidentsPage(found, more), err
}

// handleIncident acknowledges an incident or, if the form has a period, mutes it.
func (p *Pages) handleIncident(w http.ResponseWriter, r *http.Request) error {
	ctx, who := r.Context(), auth.From(r.Context())
	incident, err := p.read.Incident(ctx, who, pathID(ctx))
	if err != nil {
		return err
	}
	switch mute := r.PostFormValue("mute"); {
	case mute != "":
		period, parseErr := time.ParseDuration(mute)
		if parseErr != nil || period < 0 {
			return api.Refuse(http.StatusBadRequest, "mute must be a period such as 8h, not %q", mute)
		}
		_, err = p.act.Mute(ctx, who, incident.ID, period)
	case r.PostFormValue("acknowledge") != "":
		_, err = p.act.Acknowledge(ctx, who, incident.ID)
	default:
		err = api.Refuse(http.StatusBadRequest, "the form has neither acknowledge nor mute")
	}
	if err != nil {
		return err
	}
	http.Redirect(w, r, link(ctx, p.auth.CameFrom(r, "/incidents")), http.StatusSeeOther)
	return nil
}

func undeliveredText(alert api.Undelivered) string {
	text := "An alert could not be delivered to " + alert.Route
	if alert.Reason != "" {
		text += ": " + terminal.Line(alert.Reason)
	}
	if alert.Retrying {
		return text + ". It will be tried again."
	}
	return text + "."
}
