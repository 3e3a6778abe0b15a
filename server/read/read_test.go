package read_test

import (
	"errors"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
)

// site has job 1, "a", hung for an hour, and three more. The scheduler calls job 3 "2".
func site(t *testing.T) *pgxpool.Pool {
	t.Helper()
	db := pgtest.New(t)
	eventstest.Open(t, db, eventstest.Incident{Name: "a", User: "ann"})
	_, err := db.Exec(t.Context(), `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, name, owner, nodes, health, watched, state, ended_at) VALUES
			('big', 'slurm', '70_1', 'b', 'bob', '{n1,n2}', 'ok', true, 'running', NULL),
			('big', 'slurm', '2', 'c', 'ann', '{n2}', 'stalled', true, 'running', NULL),
			('small', 'sge', '70_2', 'd Ärger', '100%', '{}', 'hung', true, 'cancelled', now());
		INSERT INTO launch_nodes (launch_id, node, source) VALUES (1, 'n1', 'probe')`)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

var (
	admin = auth.Principal{Role: auth.RoleAdmin}
	ann   = auth.Principal{Role: auth.RoleUser, User: "ann"}
	bob   = auth.Principal{Role: auth.RoleUser, User: "bob"}
)

func TestListJobs(t *testing.T) {
	db := site(t)
	for _, c := range []struct {
		who    auth.Principal
		filter read.JobFilter
		page   read.Page
		want   string
	}{
		{admin, read.JobFilter{}, read.Page{}, "dcba"},
		{admin, read.JobFilter{Order: read.ByAttention}, read.Page{}, "acbd"},
		{admin, read.JobFilter{}, read.Page{Before: 4, Limit: 2}, "cb"},
		{ann, read.JobFilter{}, read.Page{}, "ca"},
		{ann, read.JobFilter{User: "bob"}, read.Page{}, ""},
		{admin, read.JobFilter{Node: "n1"}, read.Page{}, "ba"},
		{admin, read.JobFilter{Health: api.Hung, Live: true}, read.Page{}, "a"},
		{admin, read.JobFilter{Search: "70"}, read.Page{}, "db"},
		{admin, read.JobFilter{Search: "Slurm 70"}, read.Page{}, "b"},
		{admin, read.JobFilter{Search: "grid engine 70_2"}, read.Page{}, "d"},
		{admin, read.JobFilter{Search: "slurm:2"}, read.Page{}, "c"},
		{admin, read.JobFilter{Search: "job 2"}, read.Page{}, "b"},
		{admin, read.JobFilter{Search: "n2.site.example"}, read.Page{}, "cb"},
		{admin, read.JobFilter{Node: "N1.site.example"}, read.Page{}, "ba"},
		{admin, read.JobFilter{Search: "ärger"}, read.Page{}, "d"},
		{admin, read.JobFilter{Search: "ÄRGER"}, read.Page{}, "d"},
		{admin, read.JobFilter{Cluster: "small"}, read.Page{}, "d"},
		{admin, read.JobFilter{Search: "%"}, read.Page{}, "d"},
		{admin, read.JobFilter{Search: "'\x00\xff"}, read.Page{}, ""},
		{admin, read.JobFilter{IDs: []int64{}}, read.Page{}, ""},
		{auth.Principal{}, read.JobFilter{}, read.Page{}, ""},
		{auth.Principal{Role: auth.RoleJob, User: "ann", JobID: 3}, read.JobFilter{}, read.Page{}, "c"},
	} {
		jobs, _, err := read.New(db, nil).Jobs(t.Context(), c.who, c.filter, c.page)
		got := ""
		for _, job := range jobs {
			got += job.Name[:1]
		}
		if err != nil || got != c.want {
			t.Errorf("%+v gave %q, %v; want %q", c.filter, got, err, c.want)
		}
	}
}

func TestPagesOfJobsSkipAndRepeatNoneWhileOthersComeAndGo(t *testing.T) {
	db := pgtest.New(t)
	exec := func(sql string) {
		if _, err := db.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	// The later that one of the finished jobs was made, the earlier it ended.
	exec(`INSERT INTO jobs (cluster, scheduler, scheduler_id, name, owner, watched, health, ended_at)
		SELECT 'c', 'slurm', n, chr(96 + n), 'ann', true, CASE WHEN n = 2 THEN 'hung' ELSE 'ok' END, CASE WHEN n > 6 THEN now() - n * interval '1 min' END
		FROM generate_series(1, 11) n ORDER BY n`)
	list := func(filter read.JobFilter, between string) (names string) {
		for page := (read.Page{Limit: 2}); ; exec(between) {
			jobs, more, err := read.New(db, nil).Jobs(t.Context(), ann, filter, page)
			if err != nil {
				t.Fatal(err)
			}
			for _, job := range jobs {
				names, page.Before = names+job.Name, filter.Order.Key(job)
			}
			if !more {
				return names
			}
		}
	}
	if got := list(read.JobFilter{Finished: true, Order: read.LastEndedFirst}, `UPDATE jobs SET ended_at = now() WHERE name = 'a'`); got != "ghijk" {
		t.Errorf("the finished jobs are %s", got)
	}
	if got := list(read.JobFilter{Live: true, Order: read.ByAttention}, `UPDATE jobs SET ended_at = now() WHERE name = 'f'`); got != "bfedc" {
		t.Errorf("the live jobs are %s", got)
	}
}

func TestAMuteHoldsForTheJobsNextIncidentAndEndsThere(t *testing.T) {
	ctx, db := t.Context(), site(t)
	first := events.Change{JobID: 1, IncidentID: 1}
	if err := judge.Mute(ctx, db, first.IncidentID, time.Hour); err != nil {
		t.Fatal(err)
	}
	next := eventstest.Another(t, db, first)
	for _, muted := range []bool{true, false} {
		incident, err1 := read.New(db, nil).Incident(ctx, admin, next.IncidentID)
		job, err2 := read.New(db, nil).Job(ctx, admin, 1)
		if err := errors.Join(err1, err2, judge.Mute(ctx, db, next.IncidentID, 0)); err != nil || (incident.MutedUntil != nil) != muted || job.Muted != muted {
			t.Errorf("muted until %v, and the job %v, where %v is wanted: %v", incident.MutedUntil, job.Muted, muted, err)
		}
	}
}

func TestFindJob(t *testing.T) {
	db := site(t)
	for ref, want := range map[string]string{"1": "a", "70_1": "b", "2": "c"} {
		if job, err := read.New(db, nil).FindJob(t.Context(), admin, ref, read.JobFilter{}); err != nil || job.Name != want {
			t.Errorf("%s gave %q, %v; want %q", ref, job.Name, err, want)
		}
	}
	for _, ref := range []string{"", "70_1", "99"} {
		if _, err := read.New(db, nil).FindJob(t.Context(), ann, ref, read.JobFilter{}); !errors.Is(err, problem.ErrNotFound) {
			t.Errorf("ann's %q gave %v", ref, err)
		}
	}
}

func TestAJobShowsItsIncident(t *testing.T) {
	ctx, db := t.Context(), site(t)
	if err := errors.Join(judge.Acknowledge(ctx, db, 1, "eve"), judge.Acknowledge(ctx, db, 1, "max"), judge.Mute(ctx, db, 1, time.Hour)); err != nil {
		t.Fatal(err)
	}
	job, err := read.New(db, nil).Job(ctx, admin, 1)
	if err != nil || job.Kind != api.MissingRank || !job.Acknowledged || !job.Muted || math.Floor(job.WastedCoreHours) != 4 {
		t.Errorf("got %+v, %v", job, err)
	}
	if err := judge.Mute(ctx, db, 1, 0); err != nil {
		t.Fatal(err)
	}
	if incident, err := read.New(db, nil).Incident(ctx, admin, 1); err != nil || incident.AcknowledgedBy != "eve" || incident.MutedUntil != nil {
		t.Errorf("got %+v, %v", incident, err)
	}
	if others, _, err := read.New(db, nil).Incidents(ctx, bob, read.IncidentFilter{}, read.Page{}); err != nil || len(others) != 0 {
		t.Errorf("bob sees %+v, %v", others, err)
	}
	if err := judge.Acknowledge(ctx, db, 9, "eve"); !errors.Is(err, problem.ErrNotFound) {
		t.Errorf("an incident that does not exist gave %v", err)
	}
}

// A route's rule is not all that stands between a caller and a job.
func TestSelectChoosesALaunch(t *testing.T) {
	db := site(t)
	if _, err := db.Exec(t.Context(), `INSERT INTO launches (job_id, key) VALUES (1, 'later'), (2, 'first'), (2, 'last')`); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[read.Query]int64{
		{JobID: 1}:              1, // it speaks for the job
		{JobID: 1, LaunchID: 2}: 2,
		{JobID: 2}:              4, // none speaks for it yet
		{JobID: 3}:              0,
	} {
		s, err := read.New(db, nil).Select(t.Context(), admin, query)
		if err != nil {
			t.Fatal(err)
		}
		if s.Launch.ID != want {
			t.Errorf("%+v gives launch %d, want %d", query, s.Launch.ID, want)
		}
	}
}

func TestTheReaderItselfRefuses(t *testing.T) {
	ctx, r := t.Context(), read.New(site(t), nil)
	for _, who := range []auth.Principal{{}, bob, {Role: auth.RoleJob, User: "ann", JobID: 3}} {
		_, job := r.Select(ctx, who, read.Query{JobID: 1})
		_, incident := r.Incident(ctx, who, 1)
		log, err := r.Events(ctx, who, 0, 10)
		if !errors.Is(job, problem.ErrNotFound) || !errors.Is(incident, problem.ErrNotFound) || err != nil || log.Last == 0 || len(log.Events) > 0 {
			t.Errorf("%+v gets %v for the job, %v for its incident, and the events %+v, %v", who, job, incident, log, err)
		}
	}
	if _, err := r.Select(ctx, ann, read.Query{JobID: 3, LaunchID: 1}); !errors.Is(err, problem.ErrNotFound) {
		t.Errorf("another job's launch gives %v", err)
	}
	scheduler := auth.Principal{Role: auth.RoleScheduler}
	s, err := r.Select(ctx, scheduler, read.Query{JobID: 1})
	if err != nil {
		t.Fatal(err)
	}
	_, output := s.Output(ctx, nil, "")
	_, stacks := s.Stacks(ctx)
	_, kept := r.IncidentStacks(ctx, scheduler, 1)
	for _, err := range []error{output, stacks, kept} {
		if refusal := problem.Of(err); refusal == nil || refusal.Status != http.StatusForbidden {
			t.Errorf("a scheduler that asks for output or stacks gets %v", err)
		}
	}
}
