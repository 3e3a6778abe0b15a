package auth

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/rankwatch/rankwatch/api"
)

func (a *Authenticator) setPublicURL(text string) (err error) {
	if text == "" {
		a.public = &url.URL{}
		return nil
	}
	if a.public, err = ParseWebURL(text); err != nil {
		return err
	}
	return a.origins.AddTrustedOrigin(a.publicOrigin())
}

func (a *Authenticator) publicOrigin() string { return a.public.Scheme + "://" + a.public.Host }

// Prefix is the path under which browsers see the server: "" or "/rankwatch".
// Routes are mounted without it; links and redirects start with it.
func (a *Authenticator) Prefix() string { return a.public.Path }

// StripPrefix lets a router serve requests with or without Prefix, so that it
// does not matter whether the proxy removes it, and collectors can come direct.
func (a *Authenticator) StripPrefix(router http.Handler) http.Handler {
	prefix := a.Prefix()
	if prefix == "" {
		return router
	}
	stripped := http.StripPrefix(prefix, router)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == prefix:
			http.Redirect(w, r, prefix+"/", http.StatusFound)
		case strings.HasPrefix(r.URL.Path, prefix+"/"):
			stripped.ServeHTTP(w, r)
		default:
			router.ServeHTTP(w, r)
		}
	})
}

// CheckOrigin reports whether a websocket may be opened: by one of our own
// pages, or by a program, which sends no Origin or else a token of its own.
// Require has applied it already; it is exported for websocket.Upgrader, whose
// default refuses our pages when a proxy rewrites Host.
func (a *Authenticator) CheckOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if _, ok := bearer(r); ok || origin == "" {
		return true
	}
	if a.public.Host != "" && strings.EqualFold(origin, a.publicOrigin()) {
		return true
	}
	u, err := url.Parse(origin)
	if err != nil || a.secure(r) && u.Scheme != "https" {
		return false
	}
	return strings.EqualFold(u.Host, r.Host)
}

// secure reports whether the browser reaches us over TLS.
func (a *Authenticator) secure(r *http.Request) bool {
	return r.TLS != nil || a.public.Scheme == "https"
}

func isWebsocket(r *http.Request) bool { return r.Header.Get("Sec-WebSocket-Key") != "" }

// checkSameOrigin refuses what another site makes a browser send: a request that
// changes something, or a websocket.
func (a *Authenticator) checkSameOrigin(r *http.Request) error {
	if a.origins.Check(r) != nil || isWebsocket(r) && !a.CheckOrigin(r) {
		return api.Refuse(http.StatusForbidden,
			"the request came from another site (%q); if that is this server's own address, set --public-url to it", r.Header.Get("Origin"))
	}
	return nil
}
