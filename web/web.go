// Package web serves the dashboard. Each page is whole as the server sends it;
// scripts only keep it current and draw the grid. A page has a Go file that
// reads its data, and a templ file that shows it.
package web

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rankwatch/rankwatch/server/act"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/share"
	"github.com/rankwatch/rankwatch/web/static"
)

// Pages is the dashboard.
type Pages struct {
	auth  *auth.Authenticator
	read  *read.Reader
	act   *act.Actor
	log   *slog.Logger
	seats *share.Pool // of live pages
}

// New returns the dashboard.
func New(guard *auth.Authenticator, reader *read.Reader, actor *act.Actor, log *slog.Logger) *Pages {
	return &Pages{guard, reader, actor, log, share.New(livePages, livePagesOfEach)}
}

// Mount adds the dashboard's routes.
func (p *Pages) Mount(router chi.Router) {
	router = router.With(secureHeaders)
	router.With(p.auth.Require(auth.Public), middleware.Compress(6)).Get("/static/{version}/*", static.Serve)
	p.auth.MountSignIn(router, p.signIn)
	p.auth.DrawRefusals(p.refuse)
	router.NotFound(p.serve(notFound))

	router = router.With(middleware.Compress(3, "text/html"))
	get := func(rule auth.Rule, pattern string, h handler) {
		router.With(p.auth.Require(rule)).Get(pattern, p.serve(h))
	}
	post := func(rule auth.Rule, pattern string, h handler) {
		router.With(p.auth.Require(rule), middleware.RequestSize(maxForm)).Post(pattern, p.serve(h))
	}
	page := func(rule auth.Rule, pattern string, show func(context.Context) (templ.Component, error)) {
		get(rule, pattern, func(w http.ResponseWriter, r *http.Request) error {
			page, err := show(r.Context())
			if err != nil {
				return err
			}
			return render(w, r, http.StatusOK, page)
		})
	}
	ofJob := func(path string, show func(context.Context, *jobPage) (templ.Component, error)) {
		page(auth.ReadOutput, "/jobs/{id}"+path, func(ctx context.Context) (templ.Component, error) {
			s, err := p.findJob(ctx)
			if err != nil {
				return nil, err
			}
			return show(ctx, s)
		})
	}

	page(auth.ReadJobs, "/", p.overview)
	ofJob("", showRanks)
	ofJob("/ranks/{rank}", showPanel)
	ofJob("/timeline", showTimeline)
	ofJob("/summary", p.showSummary)
	ofJob("/output", showOutput)
	ofJob("/stacks", showStacks)
	ofJob("/time", showProfile)
	ofJob("/details", showDetails)
	get(auth.ReadOutput, "/jobs/{id}/live", p.onJob(p.live))
	get(auth.ReadOutput, "/jobs/{id}/output.txt", p.onJob(p.download))
	get(auth.ReadOutput, "/jobs/{id}/report", p.onJob(sendReport))
	post(auth.OwnJob, "/jobs/{id}/output/delete", p.onJob(p.deleteOutput))
	post(auth.OwnJob, "/jobs/{id}/stacks", p.onJob(p.takeStacks))

	page(auth.ReadJobs, "/incidents", p.incidents)
	post(auth.Act, "/incidents/{id}", p.handleIncident)
	page(auth.ReadSite, "/nodes", p.nodes)
	page(auth.ReadSite, "/nodes/{name}", p.node)
	page(auth.ReadJobs, "/usage", p.usage)
	get(auth.ReadJobs, "/usage.csv", p.downloadUsage)
	get(auth.KeepTokens, "/tokens", p.tokens)
	post(auth.KeepTokens, "/tokens", p.createToken)
	post(auth.KeepTokens, "/tokens/{id}/revoke", p.revokeToken)
}

const maxForm = 16 << 10

// contentPolicy allows the server's own files, and nothing inline.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func secureHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// With no-referrer, browsers would hide the Origin that forms are checked by.
		w.Header().Set("Referrer-Policy", "same-origin")
		next.ServeHTTP(w, r)
	})
}
