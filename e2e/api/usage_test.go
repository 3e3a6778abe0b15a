package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func (s *site) announce(id, user, account string, state wire.JobState, started time.Time) api.Job {
	return call[api.Job](s, adminToken, http.MethodPost, "/api/v1/scheduler/jobs", wire.Record{
		Cluster: "big", Scheduler: "slurm", SchedulerID: id, User: user, Account: account, State: state, Cores: 10, StartedAt: started,
	})
}

func TestUsageAsJSONAndCSV(t *testing.T) {
	t.Parallel()
	s, started := newSite(t), time.Now().Add(-time.Hour)
	for i, account := range []string{"physics", `=HYPERLINK("x")`, " @sum", "a,\"b\"\n", "x;-1"} {
		s.announce(fmt.Sprint(i), "ann", account, wire.Running, started)
	}
	if total := get[api.Usage](s, "/usage?by=account").Total; total.Jobs != 5 || int(total.CoreHours/5) != 10 {
		t.Errorf("the running jobs add up to %+v", total)
	}
	for _, path := range []string{"/api/v1/usage?by=account", "/usage.csv?by=account"} {
		got := s.send(adminToken, "GET", path, nil, "Accept", "text/csv")
		contains(t, got.header.Get("Content-Type")+got.body, "text/csv", "key,jobs,core_hours,wasted_core_hours", "\nphysics,1,10.",
			"\n\"'=HYPERLINK(\"\"x\"\")\",1", "\n' @sum,1", "\n\"a,\"\"b\"\"\n\",1", "\nx;'-1,1")
	}
	for query, want := range map[string]int{"account=physics": 1, "since=30m": 5, "until=30m": 5, "until=2h": 0, "since=2020-01&until=2020-02-15": 0} {
		same(t, query, len(get[api.JobPage](s, "/jobs?%s", query).Jobs), want)
		same(t, query, get[api.Usage](s, "/usage?%s", query).Total.Jobs, want)
	}
	for query, want := range map[string]string{"by=node": "by", "since=yesterday": "since: expected a time such as", "since=2030-02&until=2030-01": "is not before"} {
		got := s.send(adminToken, "GET", "/api/v1/usage?"+query, nil)
		contains(t, fmt.Sprint(got.status, got.body), "422", want)
	}

	used := func() float64 { return get[api.Usage](s, "/usage?account=physics").Total.CoreHours }
	s.announce("0", "ann", "", wire.Suspended, started)
	suspended := used()
	same(t, "what it has used, later in its suspension", used(), suspended)
	if s.announce("0", "ann", "", wire.Running, started); used() <= suspended {
		t.Error("it uses nothing once it is resumed")
	}
}

func TestALeadSeesTheAccountsJobsAndTheirOutputOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, pgtest.New(t), server.Config{Auth: auth.Config{Leads: []auth.Lead{
		{Users: []string{"lea"}, Accounts: []string{"physics"}}, {Users: []string{"max"}, Accounts: []string{"physics"}, Output: true},
	}}})
	anns := s.open(adminToken, "ann", "11", "anns")
	s.open(adminToken, "bob", "12", private)
	s.exec(`UPDATE jobs SET account = 'physics' WHERE owner = 'ann'`)
	anns.write(1, wire.Stdout, 0, printed+"\n")
	anns.spreadOutput()
	lea, most := s.token(auth.RoleUser, "lea"), s.token(auth.RoleUser, "max")

	quoting := 0
	for _, route := range auth.Routes(s.router) {
		if !strings.Contains(route.Pattern, "{id}") && route.Method != http.MethodGet || strings.Contains(route.Pattern, "token") || strings.HasSuffix(route.Pattern, "/live") {
			continue
		}
		path := strings.NewReplacer("{id}", "1", "{rank}", "1", "{name}", "n1").Replace(route.Pattern)
		if route.Method != http.MethodGet {
			kind, body := "application/json", any(api.Mute{})
			if !strings.HasPrefix(path, "/api") {
				kind, body = "application/x-www-form-urlencoded", []byte("acknowledge=yes")
			}
			same(t, route.Method+" "+path, s.send(most, route.Method, path, body, "Content-Type", kind).status, http.StatusForbidden)
			continue
		}
		got := s.send(lea, route.Method, path, nil)
		if strings.Contains(got.body, printed) || strings.Contains(got.body, private) || got.status >= 500 {
			t.Errorf("%s gives the lead %d %.2000s", path, got.status, got.body)
		}
		if strings.Contains(s.send(most, route.Method, path, nil).body, printed) {
			quoting++
		}
	}
	if quoting < 8 {
		t.Errorf("only %d routes show output to a lead who may read it", quoting)
	}
	for _, path := range []string{"/", "/jobs/1", "/jobs/1/ranks/1", "/jobs/1/summary", "/jobs/1/report", "/incidents", "/usage", "/api/v1/jobs", "/api/v1/actions"} {
		got := s.send(lea, "GET", path, nil)
		if got.status != http.StatusOK || !strings.Contains(got.body, "ann") && path != "/jobs/1/ranks/1" {
			t.Errorf("%s gives the lead %d %.500s", path, got.status, got.body)
		}
	}
	awaitOutput(t, s.command(lea, "alerts", "--after", "0"), "anns")
}

func TestComparisonFindsTheEarlierRunOfTheSameUserAndProgram(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for i, user := range []string{"ann", "ann", "bob", "ann"} {
		s.open(adminToken, user, fmt.Sprint(10+i), "run").beat(0)
	}
	s.exec(`UPDATE launches SET program = CASE job_id WHEN 2 THEN 'other' ELSE 'same' END`)
	same(t, "the earlier run", get[api.Comparison](s, "/jobs/4/comparison").Other.JobID, int64(1))
	same(t, "the chosen run", get[api.Comparison](s, "/jobs/4/comparison?with=3").Other.JobID, int64(3))
	ann := s.token(auth.RoleUser, "ann")
	same(t, "another's", s.send(ann, "GET", "/api/v1/jobs/4/comparison?with=3", nil).status, http.StatusNotFound)
	contains(t, s.send(ann, "GET", "/jobs/4/summary?with=12", nil).body, "You can see no job 12")
	contains(t, finish(t, s.command(ann, "compare", "13"), 0), "JOB 4", "JOB 1", "MPICH 4.0.2")
	contains(t, finish(t, s.command(ann, "compare", "10"), 1), "no earlier run")

	s.exec(`UPDATE launches SET program = NULL`)
	same(t, "the earlier run of a command", get[api.Comparison](s, "/jobs/4/comparison").Other.JobID, int64(2))
}
