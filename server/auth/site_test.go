package auth

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const adminToken = "an-admin-token-for-tests"

var admin = Principal{Role: RoleAdmin}

// site is a server with sign-in, and a route that says who the caller is.
type site struct {
	*Authenticator
	t      testing.TB
	router chi.Router
	url    string
}

func newSite(t testing.TB, config Config) *site { return newSiteOn(t, pgtest.New(t), config) }

// newSiteOn reads a PublicURL that is only a path as a prefix on the site's own address.
func newSiteOn(t testing.TB, db *pgxpool.Pool, config Config) *site {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	s := &site{t: t, router: chi.NewRouter(), url: "http://" + server.Listener.Addr().String()}
	if strings.HasPrefix(config.PublicURL, "/") {
		s.url += config.PublicURL
		config.PublicURL = s.url
	}
	if config.AdminToken == "" {
		config.AdminToken = adminToken
	}
	var err error
	if s.Authenticator, err = New(t.Context(), db, config, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	s.recheck = time.Hour
	listener := postgres.NewListener(db)
	var running sync.WaitGroup
	running.Go(func() { _ = listener.Run(t.Context()) })
	running.Go(func() { _ = s.Run(t.Context(), listener) })
	t.Cleanup(running.Wait)
	s.MountSignIn(s.router, func(w http.ResponseWriter, _ *http.Request, page SignInPage) {
		w.WriteHeader(page.Status)
		_ = json.NewEncoder(w).Encode(page)
	})
	whoami := func(w http.ResponseWriter, r *http.Request) {
		p := From(r.Context())
		fmt.Fprint(w, strings.TrimSpace(fmt.Sprint(p.Role, " ", p.User, " ", strings.Join(p.Accounts, ","))))
	}
	s.router.With(s.Require(ReadJob)).Get("/", whoami)
	s.router.With(s.Require(ReadJob)).Get("/jobs/{id}", whoami)
	s.router.With(s.Require(Act)).Post("/act", whoami)
	server.Config.Handler = s.StripPrefix(s.router)
	server.Start()
	t.Cleanup(server.Close)
	return s
}

func (s *site) token(by Principal, request api.TokenRequest) (api.Token, string) {
	s.t.Helper()
	request.Name = "for a test"
	token, secret, err := s.CreateToken(s.t.Context(), by, request)
	if err != nil {
		s.t.Fatal(err)
	}
	return token, secret
}

func (s *site) holder(token string) Principal {
	s.t.Helper()
	p, err := s.checkToken(s.t.Context(), token)
	if err != nil {
		s.t.Fatal(err)
	}
	return p
}

func (s *site) exec(sql string) {
	s.t.Helper()
	if _, err := s.db.Exec(s.t.Context(), sql); err != nil {
		s.t.Fatal(err)
	}
}

// visitor keeps cookies and follows redirects, as a browser does.
type visitor struct {
	*http.Client
	t testing.TB
}

func newVisitor(t testing.TB) visitor {
	jar, _ := cookiejar.New(nil)
	return visitor{&http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, t}
}

// stay returns the same visitor, who no longer follows redirects.
func (v visitor) stay() visitor {
	client := *v.Client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return visitor{&client, v.t}
}

type answer struct {
	t      testing.TB
	status int
	body   string
	header http.Header
	url    string // after redirects
}

// send takes headers as names and values in turn.
func (v visitor) send(method, url, form string, headers ...string) answer {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, url, strings.NewReader(form))
	if err != nil {
		v.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := v.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{v.t, response.StatusCode, string(body), response.Header, response.Request.URL.String()}
}

func (v visitor) get(url string, headers ...string) answer {
	v.t.Helper()
	return v.send(http.MethodGet, url, "", headers...)
}

func (s *site) as(token string) answer {
	s.t.Helper()
	return newVisitor(s.t).get(s.url+"/", "Authorization", "Bearer "+token)
}

func (a answer) want(status int, text string) answer {
	a.t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		a.t.Errorf("%s answered %d %s; want %d with %q", a.url, a.status, a.body, status, text)
	}
	return a
}

func TestPrefixMayOrMayNotHaveBeenStripped(t *testing.T) {
	s := newSite(t, Config{PublicURL: "/hpc/rankwatch"})
	browser := newVisitor(t)
	for _, url := range []string{s.url, s.url + "/jobs/7", strings.TrimSuffix(s.url, "/hpc/rankwatch") + "/jobs/7"} {
		browser.get(url, "Authorization", "Bearer "+adminToken).want(200, "admin")
	}
	page := browser.get(s.url+"/jobs/7?rank=2", "Accept", "text/html")
	page.want(200, `"Action":"/hpc/rankwatch/signin","Token":"","Next":"/jobs/7?rank=2"`)
	landed := browser.send("POST", s.url+"/signin", "next=/jobs/7&token="+adminToken).want(200, "admin")
	if landed.url != s.url+"/jobs/7" {
		t.Errorf("signing in led to %s", landed.url)
	}
}

func TestRouteWithNoRuleIsFound(t *testing.T) {
	s := newSite(t, Config{})
	if err := CheckRoutes(s.router); err != nil {
		t.Fatal(err)
	}
	s.router.Route("/extra", func(r chi.Router) {
		r.With(s.Require(Public)).Get("/page", http.NotFound)
		r.Post("/page", http.NotFound)
	})
	if err := CheckRoutes(s.router); err == nil || !strings.Contains(err.Error(), "POST /extra/page") {
		t.Errorf("got %v", err)
	}
}

func TestNobodySeesNothing(t *testing.T) {
	var nobody Principal
	if nobody.MaySee("", "", 0) || nobody.Owner() == "" || Rule("mistyped").Allows(RoleAdmin) {
		t.Error("a zero principal, or an unknown rule, lets something through")
	}
}
