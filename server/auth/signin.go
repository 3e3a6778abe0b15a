package auth

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-chi/chi/v5"

	"github.com/rankwatch/rankwatch/api"
)

// Routes of signing in and out, less Prefix.
const (
	PathSignIn   = "/signin"  // GET the page or a sign-in link; POST the fields token and next
	PathSignOut  = "/signout" // POST
	pathOIDC     = "/signin/oidc"
	pathCallback = "/signin/oidc/callback"
)

const maxSignInForm = 16 << 10

// SignInPage is what the sign-in page shows.
type SignInPage struct {
	Status  int    // to answer with
	Action  string // where the form posts its fields token and next
	Token   string // the token field's value; usually empty
	Next    string // the hidden field's value
	OIDC    string // link to the site's sign-in; empty if there is none
	Problem string // why the last try failed; may be empty
	// Onward leads to Next, for a browser whose try failed and whose earlier session holds.
	Onward string
}

type signIn struct {
	*Authenticator
	draw     func(http.ResponseWriter, *http.Request, SignInPage)
	provider atomic.Pointer[oidc.Provider] // nil until it is found
}

// DrawRefusals has draw answer the browsers that are turned away. Call it before serving.
func (a *Authenticator) DrawRefusals(draw func(http.ResponseWriter, *http.Request, error)) {
	a.drawRefusal = draw
}

// CameFrom is the address, less Prefix, of the page of ours that sent a form, or else the other given.
func (a *Authenticator) CameFrom(r *http.Request, otherwise string) string {
	from, err := url.Parse(r.Referer())
	if err != nil || from.Path == "" {
		return otherwise
	}
	return localPath(strings.TrimPrefix(from.RequestURI(), a.Prefix()))
}

// MountSignIn adds the routes for signing in and out; draw writes the page.
func (a *Authenticator) MountSignIn(router chi.Router, draw func(http.ResponseWriter, *http.Request, SignInPage)) {
	s := &signIn{Authenticator: a, draw: draw}
	router = router.With(a.Require(Public))
	router.Get(PathSignIn, s.followLink)
	router.Post(PathSignIn, s.submit)
	router.Post(PathSignOut, s.signOut)
	if a.config.OIDC.Issuer != "" {
		router.Get(pathOIDC, s.leaveForProvider)
		router.Get(pathCallback, s.returnFromProvider)
	}
}

func (s *signIn) followLink(w http.ResponseWriter, r *http.Request) {
	code, next := r.URL.Query().Get("code"), r.URL.Query().Get("next")
	switch {
	case r.URL.Query().Has("token"):
		s.fail(w, r, next, api.Refuse(http.StatusBadRequest, "a token is not taken from an address, which gets logged"))
	case !strings.HasPrefix(code, codePrefix):
		s.show(w, r, SignInPage{Status: http.StatusOK, Next: next})
	case strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site"):
		// A link on another site could sign a visitor in as someone else unawares,
		// so it only fills the form in.
		s.show(w, r, SignInPage{Status: http.StatusOK, Token: code, Next: next})
	default:
		s.withSecret(w, r, code, next)
	}
}

func (s *signIn) submit(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxSignInForm)
	s.withSecret(w, r, strings.TrimSpace(r.PostFormValue("token")), r.PostFormValue("next"))
}

// withSecret takes a token, or a link's code.
func (s *signIn) withSecret(w http.ResponseWriter, r *http.Request, secret, next string) {
	check := s.checkToken
	if strings.HasPrefix(secret, codePrefix) {
		check = s.spendLink
	}
	p, err := check(r.Context(), secret)
	if err == nil && !ReadJobs.Allows(p.Role) {
		err = api.Refuse(http.StatusForbidden, "a token of the role %s cannot sign a browser in", p.Role)
	}
	if err != nil {
		s.fail(w, r, next, err)
		return
	}
	s.welcome(w, r, p, next)
}

func (s *signIn) welcome(w http.ResponseWriter, r *http.Request, p Principal, next string) {
	if err := s.startSession(w, r, p); err != nil {
		s.fail(w, r, next, err)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Redirect(w, r, s.Prefix()+localPath(next), http.StatusSeeOther)
}

func (s *signIn) signOut(w http.ResponseWriter, r *http.Request) {
	if err := s.endSession(r); err != nil {
		s.fail(w, r, "", err)
		return
	}
	s.setCookie(w, r, sessionCookie, "", -time.Second)
	http.Redirect(w, r, s.Prefix()+PathSignIn, http.StatusSeeOther)
}

func (s *signIn) fail(w http.ResponseWriter, r *http.Request, next string, err error) {
	refusal := s.explain(r, err)
	page := SignInPage{Status: refusal.Status, Next: next, Problem: refusal.Detail}
	if _, err := s.identify(r); err == nil {
		page.Onward = s.Prefix() + localPath(next)
	}
	s.show(w, r, page)
}

func (s *signIn) show(w http.ResponseWriter, r *http.Request, page SignInPage) {
	page.Action = s.Prefix() + PathSignIn
	page.Next = localPath(page.Next)
	if s.config.OIDC.Issuer != "" {
		page.OIDC = s.Prefix() + pathOIDC + "?next=" + url.QueryEscape(page.Next)
	}
	w.Header().Set("Cache-Control", "no-store")
	s.draw(w, r, page)
}

// localPath returns next if it stays on this server, else the overview. Browsers
// read a backslash as a slash, and drop tabs and line breaks.
func localPath(next string) string {
	odd := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	if !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.ContainsFunc(next, odd) {
		return "/"
	}
	return next
}
