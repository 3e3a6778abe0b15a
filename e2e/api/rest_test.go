package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/rest"
)

// column follows a list to its end, two items at a time, and joins one field of each.
func (s *site) column(path, list, field string) string {
	s.t.Helper()
	var values []string
	for cursor := ""; ; {
		page := get[map[string]any](s, "%s&limit=2&cursor=%s", path, cursor)
		for _, item := range page[list].([]any) {
			values = append(values, fmt.Sprint(item.(map[string]any)[field]))
		}
		if cursor = page["next"].(string); cursor == "" {
			return strings.Join(values, " ")
		}
	}
}

func TestJobsArePagedAndFiltered(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(adminToken, "ann", "101", "melt").end()
	s.open(adminToken, "bob", "102_7", "freeze").stall(time.Minute)
	s.open(adminToken, "ann", "103", "boil")
	s.open(adminToken, "ann", "104", "remelt")
	for query, want := range map[string]string{
		"":                   "remelt boil freeze melt",
		"user=ann":           "remelt boil melt",
		"health=stalled":     "freeze",
		"state=cancelled":    "melt",
		"ended=false&q=MELT": "remelt",
		"node=n1":            "freeze",
		"scheduler_id=102_7": "freeze",
		"cluster=other":      "",
		"partition=%00%ff":   "",
	} {
		same(t, query, s.column("/jobs?"+query, "jobs", "name"), want)
	}

	first := get[api.JobPage](s, "/jobs?limit=2")
	s.open(adminToken, "ann", "105", "newer")
	same(t, "the next page, after a new job", get[api.JobPage](s, "/jobs?limit=2&cursor=%s", first.Next).Jobs[0].Name, "freeze")
	for _, job := range first.Jobs {
		contains(t, s.send(adminToken, "GET", fmt.Sprintf("/api/v1/jobs/%d/diagnosis", job.ID), nil).body,
			`"health":"unknown"`, `"culprits":""`, `"waiting":{}`, "No rank has reported")
	}
}

func TestSchedulerFindsTheJobThatItMeans(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(adminToken, "ann", "2", "wrapped").end()
	s.exec(`UPDATE jobs SET created_at = now() - interval '9 days', started_at = now() - interval '9 days', ended_at = now() - interval '8 days'`)
	s.open(adminToken, "ann", "9", "second")
	meant := s.open(adminToken, "ann", "2", "meant")
	s.exec(`UPDATE jobs SET confirmed_at = now() WHERE id = $1`, meant.JobID)
	s.open(adminToken, "bob", "2", "claimed")

	same(t, "by scheduler id", get[api.Job](s, "/jobs/find?cluster=big&scheduler_id=2").Name, "meant")
	same(t, "by our id", get[api.Job](s, "/jobs/find?job=4").Name, "claimed")
	same(t, "our id is no scheduler id", s.send(adminToken, "GET", "/api/v1/jobs/find?scheduler_id=4", nil).status, 404)
	same(t, "in another cluster", s.send(adminToken, "GET", "/api/v1/jobs/find?cluster=small&scheduler_id=2", nil).status, 404)

	query := api.HealthQuery{IDs: []int64{1, 77}, Cluster: "big", SchedulerIDs: []string{"9", "2", "", "no\x00ne"}}
	healths := call[api.Healths](s, s.token(auth.RoleScheduler, ""), "POST", "/api/v1/jobs/health", query)
	var names []string
	for _, job := range healths.Jobs {
		names = append(names, job.Name)
	}
	same(t, "many at once", [][]string{names, healths.Missing}, [][]string{{"wrapped", "second", "meant"}, {"77", "", "no\x00ne"}})
}

func TestBadRequestIsAProblemThatNamesItsCause(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.open(adminToken, "ann", "11", "melt").beat(0)
	for _, c := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"GET /jobs?heath=hung", "", 422, "heath"},
		{"GET /jobs?health=wedged", "", 422, "stalled"},
		{"GET /jobs?limit=0", "", 422, "limit"},
		{"GET /jobs?cursor=abc", "", 422, "cursor"},
		{"GET /jobs/abc", "", 422, "path.id"},
		{"GET /jobs/99/diagnosis", "", 404, "job 99"},
		{"GET /jobs/find", "", 422, "scheduler_id"},
		{"GET /jobs/find?scheduler_id=%00%ff", "", 404, "job"},
		{"GET /jobs/1/diagnosis?launch=9", "", 404, "launch 9"},
		{"GET /jobs/1/diagnosis?at=yesterday", "", 422, "query.at"},
		{"GET /jobs/1/ranks?ranks=3-", "", 422, "ranks"},
		{"GET /jobs/1/ranks/4", "", 404, "rank 4"},
		{"GET /jobs/1/output?rank=4", "", 404, "rank 4"},
		{"GET /jobs/1/output?rank=4294967296", "", 422, "rank"},
		{"GET /jobs/1/output?stream=stdin", "", 422, "stream"},
		{"GET /nothing", "", 404, "/api/v1/docs"},
		{"POST /nothing", "", 404, "/api/v1/docs"},
		{"GET /incidents/1/mute", "", 405, "GET"},
		{"DELETE /jobs/1", "", 405, "DELETE"},
		{"POST /jobs/health", `{"ids": [`, 400, "body"},
		{"POST /jobs/health", `{"id": [1]}`, 422, "body.id"},
		{"POST /jobs/health", strings.Repeat(" ", 2<<20), 413, "large"},
		{"POST /incidents/1/mute", `{"seconds": -1}`, 422, "seconds"},
		{"POST /tokens", `{"name": "x"}`, 422, "user"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		got := s.send(adminToken, method, api.Root+path, []byte(c.body))
		var problem struct {
			Title  string
			Status int
		}
		_ = json.Unmarshal([]byte(got.body), &problem)
		isProblem := got.header.Get("Content-Type") == "application/problem+json" && problem.Title != "" && problem.Status == got.status
		if !isProblem || got.status != c.status || !strings.Contains(got.body, c.cause) {
			t.Errorf("%s: got %d %s %s; want %d naming %q", c.request, got.status, got.header.Get("Content-Type"), got.body, c.status, c.cause)
		}
	}
}

func TestStalledJobInDetail(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(adminToken, "ann", "11", "melt")
	job.stall(time.Minute)

	var diagnosis api.Diagnosis
	rig.Eventually(t, "the verdict", func() (bool, any) {
		job.beat(time.Minute)
		diagnosis = get[api.Diagnosis](s, "/jobs/1/diagnosis")
		timeline := get[api.Timeline](s, "/jobs/1/timeline").Moments
		return diagnosis.Health == api.Stalled && len(timeline) > 0 && timeline[len(timeline)-1].States["stopped"].String() == "2", timeline
	})
	same(t, "verdict", fmt.Sprint(diagnosis.Kind, diagnosis.Culprits, diagnosis.Waiting), "missing_rank2 map[MPI_Allreduce:0-1,3]")
	same(t, "grid", fmt.Sprint(get[api.Grid](s, "/jobs/1/grid").States), "map[stopped:2 stuck:0-1,3]")
	for query, want := range map[string]string{
		"": "100 101 102 103", "state=stuck": "100 101 103", "ranks=1-2&host=n1": "101 102", "call=MPI_Bcast": "",
	} {
		same(t, "ranks with "+query, s.column("/jobs/1/ranks?"+query, "ranks", "pid"), want)
	}
	rank := get[api.RankDetail](s, "/jobs/1/ranks/2")
	same(t, "rank 2", fmt.Sprint(rank.Host, " ", rank.Process, rank.Communicators), "n1 stopped[{MPI_COMM_WORLD 4 2 6 []}]")
	same(t, "its memory", get[api.Heartbeats](s, "/jobs/1/ranks/2/heartbeats").Heartbeats[0].MemoryMiB, uint32(64))
	group := get[api.Profile](s, "/jobs/1/profile").Groups[0]
	if group.Heartbeats == 0 || len(group.Places) == 0 {
		t.Errorf("the profile's first group is %+v", group)
	}
	same(t, "library", get[api.JobNodes](s, "/jobs/1/nodes").Nodes[0].Library, "MPICH 4.0.2")
	contains(t, s.column("/jobs/1/history?", "changes", "health"), "stalled")
	same(t, "counts", get[api.JobCounts](s, "/jobs/counts").Counts[0].Ranks, 4)

	job.launch = "second"
	job.beat(0)
	same(t, "launches", s.column("/jobs/1/launches?", "launches", "command"), "./first ./second")
	same(t, "the least healthy launch speaks", get[api.Diagnosis](s, "/jobs/1/diagnosis").LaunchID, diagnosis.LaunchID)
	second := get[api.LaunchPage](s, "/jobs/1/launches").Launches[1].ID
	same(t, "the other launch", get[api.Diagnosis](s, "/jobs/1/diagnosis?launch=%d", second).Culprits.String(), "")
}

func TestIncidentsAndSuspectNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ann := s.token(auth.RoleUser, "ann")
	path := fmt.Sprint("/api/v1/incidents/", s.open(ann, "ann", "11", "melt").stall(time.Minute))
	s.open(adminToken, "bob", "12", "boil").stall(time.Minute)
	same(t, "open", s.column("/incidents?state=open&kind=missing_rank", "incidents", "job_name"), "boil melt")
	same(t, "resolved", s.column("/incidents?state=resolved", "incidents", "job_name"), "")

	for _, token := range []string{ann, adminToken} {
		same(t, "acknowledged by", call[api.Incident](s, token, "POST", path+"/acknowledge", nil).AcknowledgedBy, "ann")
	}
	for _, seconds := range []int64{3600, 0} {
		call[api.Incident](s, ann, "POST", path+"/mute", api.Mute{Seconds: seconds})
		same(t, fmt.Sprint("muted for ", seconds), get[api.Job](s, "/jobs/1").Muted, seconds > 0)
	}

	s.exec(`DELETE FROM node_marks`)
	s.exec(`INSERT INTO node_marks (job_id, node, reason, at) VALUES
		(1, 'n7', 'lost', now()), (2, 'n7', 'slow', now()), (2, 'n8', 'lost', now()), (2, 'n9', 'lost', now() - interval '3 days')`)
	contains(t, s.column("/nodes/suspects?", "nodes", "name"), "n7 ", "n8 n9")
	if recent := s.column("/nodes/suspects?days=1", "nodes", "name"); strings.Contains(recent, "n9") {
		t.Errorf("the last day's are %s", recent)
	}
	if own := s.send(ann, "GET", "/api/v1/nodes/suspects", nil).body; strings.Contains(own, "n8") {
		t.Errorf("ann sees a node of bob's job: %s", own)
	}
}

func TestOutputComesBackExactly(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	job := s.open(adminToken, "ann", "11", "melt")
	const odd = "\x00\xff<script>\x1b[31m\n"
	job.write(0, wire.Stdout, 0, "start\nhal")
	job.write(1, wire.Stdout, 0, "start\n")
	job.write(1, wire.Stderr, 0, odd)
	job.write(0, wire.Stdout, 0, "ves\n")
	text := func(query string) answer {
		return s.send(adminToken, "GET", "/api/v1/jobs/1/output?"+query, nil, "Accept", "text/plain")
	}
	same(t, "rank 0", text("rank=0").body, "start\nhalves\n")
	same(t, "a silent rank", text("rank=3&stream=stdout").body, "")
	same(t, "merged", text("").body, "[0] start\n[1] start\n[1 stderr] "+odd+"[0] halves\n")
	got := text("rank=1&stream=stderr")
	same(t, "odd bytes", []string{got.body, got.header.Get("Content-Type"), got.header.Get("X-Content-Type-Options")},
		[]string{odd, "text/plain; charset=utf-8", "nosniff"})

	same(t, "paged", s.column("/jobs/1/output?", "pieces", "rank"), "0 1 1 0")
	page := get[api.OutputPage](s, "/jobs/1/output?newest=true&limit=2")
	same(t, "odd bytes in JSON", string(page.Pieces[0].Bytes()), odd)
	job.write(1, wire.Stdout, 500, "later\n")
	later := get[api.OutputPage](s, "/jobs/1/output?cursor=%s", page.Resume).Pieces
	same(t, "resumed", fmt.Sprint(len(later), later[0].Gap, later[0].Text), "1 500later\n")
	same(t, "search", s.column("/jobs/1/output/search?q=HALVES", "lines", "text"), "halves")
	same(t, "folded", get[api.Folded](s, "/jobs/1/output/folded?stream=stdout").Lines[0].Ranks.String(), "0-1")

	job.end()
	same(t, "incomplete", text("rank=0").header.Get(rest.IncompleteHeader), "true")
	s.exec(`UPDATE output_usage SET expired = true`)
	same(t, "expired", text("rank=0").status, http.StatusGone)
}
