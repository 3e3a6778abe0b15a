package auth

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"
)

// Rule says which roles may use a route. A rule does not know whose job a
// request is about: package read checks that.
type Rule string

// The rules.
const (
	Public     Rule = "public"      // needs no credential, and has no principal
	ReadJob    Rule = "read-job"    // reads one job; a job's own token will do
	ReadJobs   Rule = "read-jobs"   // reads lists of jobs, limited by Principal.Owner
	ReadOutput Rule = "read-output" // reads one job's output and stacks, or a page that shows them
	ReadSite   Rule = "read-site"   // reads what spans users: nodes
	Scrape     Rule = "scrape"      // reads /metrics
	Act        Rule = "act"         // acknowledges and mutes
	OwnJob     Rule = "own-job"     // takes a job's stacks, or deletes its output
	Announce   Rule = "announce"    // speaks for the scheduler
	OpenJob    Rule = "open-job"    // trades a user's credential for a job's token
	Report     Rule = "report"      // writes to the job of the token
	KeepTokens Rule = "keep-tokens" // lists, makes and revokes tokens
	Administer Rule = "administer"
)

var passing = map[Rule][]Role{
	ReadJob:    {RoleAdmin, RoleViewer, RoleScheduler, RoleUser, RoleJob},
	ReadJobs:   {RoleAdmin, RoleViewer, RoleScheduler, RoleUser},
	ReadOutput: {RoleAdmin, RoleViewer, RoleUser, RoleJob},
	Scrape:     {RoleAdmin, RoleViewer, RoleScheduler, RoleMetrics},
	ReadSite:   {RoleAdmin, RoleViewer, RoleScheduler},
	Act:        {RoleAdmin, RoleScheduler, RoleUser},
	Announce:   {RoleAdmin, RoleScheduler},
	OpenJob:    {RoleAdmin, RoleUser},
	OwnJob:     {RoleAdmin, RoleUser},
	KeepTokens: {RoleAdmin, RoleUser},
	Report:     {RoleJob},
	Administer: {RoleAdmin},
}

// Roles lists who passes the rule. It is empty for Public.
func (r Rule) Roles() []Role { return passing[r] }

// Allows reports whether the role passes the rule.
func (r Rule) Allows(role Role) bool { return r == Public || slices.Contains(r.Roles(), role) }

// Route is one method and pattern of a router, with its rule or "" for none.
type Route struct {
	Method  string `json:"method"`
	Pattern string `json:"pattern"`
	Rule    Rule   `json:"rule"`
}

// Routes lists every route of a router, by pattern and then by method.
func Routes(router chi.Routes) []Route {
	var routes []Route
	// The walk fails only if this function does.
	_ = chi.Walk(router, func(method, pattern string, _ http.Handler, middlewares ...func(http.Handler) http.Handler) error {
		route := Route{Method: method, Pattern: pattern}
		for _, wrap := range middlewares {
			if g, ok := wrap(http.NotFoundHandler()).(*guard); ok {
				route.Rule = g.rule
			}
		}
		routes = append(routes, route)
		return nil
	})
	slices.SortFunc(routes, func(a, b Route) int {
		return cmp.Or(cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Method, b.Method))
	})
	return routes
}

// CheckRoutes fails if a route was mounted without Require.
func CheckRoutes(router chi.Routes) error {
	for _, route := range Routes(router) {
		if route.Rule == "" {
			return fmt.Errorf("route %s %s has no rule saying who may use it", route.Method, route.Pattern)
		}
	}
	return nil
}
