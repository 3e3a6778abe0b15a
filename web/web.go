// Package web serves the dashboard. Each page is whole as the server sends it;
// scripts only keep it current and draw the grid. A page has a Go file that
// reads its data, and a templ file that shows it.
package web

import (
	"log/slog"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/rankwatch/rankwatch/server/act"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/web/static"
)

// Pages is the dashboard.
type Pages struct {
	auth   *auth.Authenticator
	read   *read.Reader
	act    *act.Actor
	assets *static.Assets
	log    *slog.Logger
}

// New returns the dashboard.
func New(guard *auth.Authenticator, reader *read.Reader, actor *act.Actor, log *slog.Logger) (*Pages, error) {
	assets, err := static.Load()
	return &Pages{guard, reader, actor, assets, log}, err
}

// Mount adds the dashboard's routes.
func (p *Pages) Mount(router chi.Router) {
	router = router.With(secureHeaders)
	router.With(p.auth.Require(auth.Public)).Get("/static/{version}/*", func(w http.ResponseWriter, r *http.Request) {
		p.assets.Serve(w, r, chi.URLParam(r, "version"), chi.URLParam(r, "*"))
	})
	p.auth.MountSignIn(router, p.signIn)
	router.NotFound(p.notFound)

	router = router.With(middleware.Compress(3, "text/html"))
	get := func(rule auth.Rule, pattern string, h handler) {
		router.With(p.auth.Require(rule)).Get(pattern, p.serve(h))
	}
	post := func(rule auth.Rule, pattern string, h handler) {
		router.With(p.auth.Require(rule), middleware.RequestSize(maxForm)).Post(pattern, p.serve(h))
	}

	get(auth.ReadJobs, "/", p.overview)
	get(auth.ReadOutput, "/jobs/{id}", p.onJob(p.ranks))
	get(auth.ReadOutput, "/jobs/{id}/live", p.onJob(p.live))
	get(auth.ReadOutput, "/jobs/{id}/ranks/{rank}", p.onJob(p.rank))
	get(auth.ReadOutput, "/jobs/{id}/timeline", p.onJob(p.timeline))
	get(auth.ReadOutput, "/jobs/{id}/output", p.onJob(p.output))
	get(auth.ReadOutput, "/jobs/{id}/output.txt", p.onJob(p.download))
	post(auth.OwnJob, "/jobs/{id}/output/delete", p.onJob(p.deleteOutput))
	get(auth.ReadOutput, "/jobs/{id}/stacks", p.onJob(p.stackTree))
	post(auth.OwnJob, "/jobs/{id}/stacks", p.onJob(p.takeStacks))
	get(auth.ReadOutput, "/jobs/{id}/time", p.onJob(p.profile))
	get(auth.ReadOutput, "/jobs/{id}/details", p.onJob(p.details))
	get(auth.ReadOutput, "/jobs/{id}/report", p.onJob(p.report))

	get(auth.ReadJobs, "/incidents", p.incidents)
	post(auth.Act, "/incidents/{id}", p.handleIncident)
	get(auth.ReadSite, "/nodes", p.nodes)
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
