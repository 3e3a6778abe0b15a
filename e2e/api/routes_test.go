package api_test

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
)

const (
	// private is in the name and the output of ann's job, and nowhere else.
	private = "seen-by-ann-alone"
	// printed is in its output alone.
	printed = "what-ann-printed"
)

// caller is someone who tries every route.
type caller struct {
	name     string
	role     auth.Role
	token    string
	cookie   string
	outsider bool // may not see ann's job
}

// mayPass says again what each rule means, so that a change to one is made twice.
func mayPass(rule auth.Rule, role auth.Role) bool {
	roles := map[auth.Rule]string{
		auth.ReadJob:    "admin viewer scheduler user job",
		auth.ReadJobs:   "admin viewer scheduler user",
		auth.ReadOutput: "admin viewer user job",
		auth.Scrape:     "admin viewer scheduler metrics",
		auth.OwnJob:     "admin user",
		auth.ReadSite:   "admin viewer scheduler",
		auth.Act:        "admin scheduler user",
		auth.Announce:   "admin scheduler",
		auth.OpenJob:    "admin user",
		auth.KeepTokens: "admin user",
		auth.Report:     "job",
		auth.Administer: "admin",
	}
	return slices.Contains(strings.Fields(roles[rule]), string(role))
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The first of every kind of id is ann's: token, job, launch and incident.
	s.token(auth.RoleUser, "ann")
	ann, bob := s.token(auth.RoleUser, "ann"), s.token(auth.RoleUser, "bob")
	anns := s.open(ann, "ann", "11", private)
	anns.write(1, wire.Stdout, 0, private+"\n")
	anns.spreadOutput()
	callers := []caller{
		{name: "nobody", outsider: true},
		{name: "a wrong token", token: "wrong", outsider: true},
		{name: "the admin", role: auth.RoleAdmin, token: adminToken},
		{name: "a viewer", role: auth.RoleViewer, token: s.token(auth.RoleViewer, "")},
		{name: "the scheduler", role: auth.RoleScheduler, token: s.token(auth.RoleScheduler, "")},
		{name: "Prometheus", role: auth.RoleMetrics, token: s.token(auth.RoleMetrics, ""), outsider: true},
		{name: "ann", role: auth.RoleUser, token: ann},
		{name: "her job", role: auth.RoleJob, token: anns.Token},
		{name: "her other job", role: auth.RoleJob, token: s.open(ann, "ann", "12", "other").Token, outsider: true},
		{name: "bob", role: auth.RoleUser, token: bob, outsider: true},
		{name: "bob's browser", role: auth.RoleUser, cookie: s.signIn(bob), outsider: true},
		{name: "bob's job", role: auth.RoleJob, token: s.open(bob, "bob", "13", "other").Token, outsider: true},
	}

	routes := auth.Routes(s.router)
	if len(routes) < 50 {
		t.Fatalf("found only %d routes", len(routes))
	}
	open := regexp.MustCompile(`^/(healthz$|static/|signin|signout$)`)
	var walks sync.WaitGroup
	for _, route := range routes {
		if route.Rule == "" || (route.Rule == auth.Public) != open.MatchString(route.Pattern) {
			t.Errorf("%s %s has the rule %q", route.Method, route.Pattern, route.Rule)
		}
		changes := route.Method != http.MethodGet && route.Pattern != "/api/v1/jobs/health" && route.Pattern != "/api/v1/sign-in-links"
		if changes && mayPass(route.Rule, auth.RoleViewer) {
			t.Errorf("a viewer may %s %s", route.Method, route.Pattern)
		}
	}
	// Deleting comes last, or there would be no output left to leak.
	for _, deleting := range []bool{false, true} {
		for _, c := range callers {
			walks.Go(func() {
				for _, route := range routes {
					if route.Rule != auth.Public && deleting == (route.Rule == auth.OwnJob && strings.Contains(route.Pattern, "output")) {
						s.checkRoute(route, c)
					}
				}
			})
		}
		walks.Wait()
	}
}

// signIn returns the cookie of a browser that has pasted the token.
func (s *site) signIn(token string) string {
	return s.send("", "POST", "/signin", []byte("token="+token), "Content-Type", "application/x-www-form-urlencoded").header.Get("Set-Cookie")
}

func (s *site) checkRoute(route auth.Route, c caller) {
	allowed, aboutAnns := mayPass(route.Rule, c.role), strings.Contains(route.Pattern, "{")
	patience := rig.Patience
	if allowed && (!c.outsider || route.Rule == auth.Report) {
		patience = time.Second // Some routes wait for a collector, or for orders.
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	path := regexp.MustCompile(`\{[^}]*\}|\*`).ReplaceAllString(route.Pattern, "1")
	query, body := requestFor(route)
	got, err := s.try(ctx, c.token, route.Method, path+query, body, "Cookie", c.cookie)

	var wrong bool
	switch {
	case err != nil:
		wrong = !errors.Is(err, context.DeadlineExceeded) || patience == rig.Patience
	case c.role == "":
		wrong = got.status != http.StatusUnauthorized
	case !allowed, c.cookie != "" && route.Pattern == "/api/v1/sign-in-links":
		wrong = got.status != http.StatusForbidden
	case c.outsider && aboutAnns:
		wrong = got.status != http.StatusNotFound
	default:
		wrong = got.status == http.StatusUnauthorized || got.status == http.StatusForbidden || got.status == http.StatusInternalServerError
	}
	if wrong || c.outsider && strings.Contains(got.body, private) || c.role == auth.RoleScheduler && strings.Contains(got.body, printed) {
		s.t.Errorf("%s %s (%s) gave %s %d, %v: %.300s", route.Method, path, route.Rule, c.name, got.status, err, got.body)
	}
}

// requestFor is what a route needs in order to get as far as looking for ann's job.
func requestFor(route auth.Route) (query string, body any) {
	switch route.Pattern {
	case "/api/v1/jobs/find":
		return "?scheduler_id=11", nil
	case "/api/v1/jobs/health":
		return "", map[string]any{"ids": []int{1}, "scheduler_ids": []string{"11"}}
	case "/api/v1/jobs/{id}/output/search":
		return "?q=e", nil
	case "/api/v1/incidents/{id}/mute":
		return "", map[string]int{"seconds": 1}
	case "/", "/incidents", "/api/v1/jobs", "/api/v1/incidents":
		return "?user=ann", nil
	}
	if route.Method == http.MethodGet {
		return "", nil
	}
	return "", struct{}{}
}

func TestAnothersJobLooksLikeNoJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	bob := s.token(auth.RoleUser, "bob")
	paths := []string{"/api/v1/jobs/1", "/api/v1/jobs/find?job=1", "/api/v1/incidents/1"}
	var before []string
	for _, path := range paths {
		before = append(before, s.send(bob, "GET", path, nil).body)
	}
	anns := s.open(adminToken, "ann", "11", private)
	anns.write(0, wire.Stdout, 0, private)
	anns.stall(time.Minute)
	for i, path := range paths {
		same(t, path, s.send(bob, "GET", path, nil).body, before[i])
	}

	// Claiming her name and her job's id gets bob a job of his own, and none of her launches.
	claimed := s.open(bob, "ann", "11", "claimed")
	contains(t, s.send(claimed.Token, "GET", "/api/v1/jobs/find?job=11", nil).body, `"user":"bob"`)
	got := s.send(claimed.Token, "GET", "/api/v1/jobs/2/output?launch=1", nil)
	same(t, "her launch through his job", got.status, http.StatusNotFound)
}
