package auth

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/problem"
)

// Require returns middleware that lets through only those whom the rule allows,
// and puts their Principal in the request's context. It refuses requests that
// another site caused, sends a browser that has not signed in to the sign-in
// page, and cancels a websocket's context once its credential is withdrawn.
func (a *Authenticator) Require(rule Rule) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return &guard{auth: a, rule: rule, next: next} }
}

// guard is a type of its own so that Routes can recognise it.
type guard struct {
	auth *Authenticator
	rule Rule
	next http.Handler
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	admitted := g.auth.epoch.Load()
	p, err := g.admit(r)
	if err != nil {
		g.auth.turnAway(w, r.WithContext(With(r.Context(), p)), err)
		return
	}
	ctx := With(r.Context(), p)
	if g.rule != Public {
		w.Header().Set("Cache-Control", "no-store")
		// A MUNGE credential can be checked only once.
		if _, once := mungeCredential(r); isWebsocket(r) && !once {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			go g.auth.cancelWhenWithdrawn(r.Clone(ctx), admitted, cancel)
		}
	}
	g.next.ServeHTTP(w, r.WithContext(ctx))
}

func (g *guard) admit(r *http.Request) (Principal, error) {
	// Browsers add cookies and proxy sign-ins by themselves, but never a token.
	if _, ok := bearer(r); !ok {
		if err := g.auth.checkSameOrigin(r); err != nil {
			return Principal{}, err
		}
	}
	if g.rule == Public {
		return Principal{}, nil
	}
	p, err := g.auth.identify(r)
	if err == nil && !g.rule.Allows(p.Role) {
		err = api.Refuse(http.StatusForbidden, "the role %s may not do this; it needs one of %v", p.Role, g.rule.Roles())
	}
	return g.auth.withAccounts(p), err
}

// identify finds who made the request. A credential that fails is final: the
// request does not fall back on another.
func (a *Authenticator) identify(r *http.Request) (Principal, error) {
	if token, ok := bearer(r); ok {
		return a.checkToken(r.Context(), token)
	}
	if credential, ok := mungeCredential(r); ok {
		return a.checkMunge(r.Context(), credential)
	}
	if a.fromProxy(r) {
		return a.checkProxy(r)
	}
	if cookie, err := r.Cookie(a.cookieName(sessionCookie)); err == nil {
		return a.checkSession(r.Context(), cookie.Value)
	}
	return Principal{}, api.Refuse(http.StatusUnauthorized, "a token is needed: send the header \"Authorization: Bearer TOKEN\", or sign in")
}

func bearer(r *http.Request) (string, bool) { return credential(r, "Bearer") }

func mungeCredential(r *http.Request) (string, bool) { return credential(r, wire.MungeScheme) }

func credential(r *http.Request, scheme string) (string, bool) {
	given, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(value), strings.EqualFold(given, scheme)
}

func (a *Authenticator) turnAway(w http.ResponseWriter, r *http.Request, err error) {
	refusal := a.explain(r, err)
	switch unknown := refusal.Status == http.StatusUnauthorized; {
	case unknown && wantsPage(r):
		next := r.URL.RequestURI()
		if r.Method != http.MethodGet {
			next = a.CameFrom(r, "/")
		}
		http.Redirect(w, r, a.Prefix()+PathSignIn+"?"+url.Values{"next": {next}}.Encode(), http.StatusSeeOther)
		return
	case unknown:
		w.Header().Set("WWW-Authenticate", `Bearer realm="rankwatch"`)
	case wantsPage(r) && a.drawRefusal != nil:
		a.drawRefusal(w, r, refusal)
		return
	}
	problem.Write(w, refusal.Status, refusal.Detail)
}

// wantsPage reports whether a person is looking at the answer in a browser.
func wantsPage(r *http.Request) bool {
	_, hasToken := bearer(r)
	return !hasToken && strings.Contains(r.Header.Get("Accept"), "text/html")
}
