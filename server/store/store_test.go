package store_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/store"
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
			('small', 'sge', '70_2', 'd', '100%', '{}', 'hung', true, 'cancelled', now());
		INSERT INTO launch_nodes (launch_id, node, source) VALUES (1, 'n1', 'probe');
		INSERT INTO node_marks (job_id, node, reason) VALUES (1, 'n1', 'culprit'), (1, 'n1', 'lost'), (2, 'n1', 'culprit'), (3, 'n2', 'straggler')`)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func TestListJobs(t *testing.T) {
	db := site(t)
	for _, c := range []struct {
		filter store.JobFilter
		want   string
	}{
		{store.JobFilter{}, "dcba"},
		{store.JobFilter{AttentionFirst: true}, "acbd"},
		{store.JobFilter{Before: 4, Limit: 2}, "cb"},
		{store.JobFilter{Owner: "ann"}, "ca"},
		{store.JobFilter{Owner: "ann", User: "bob"}, ""},
		{store.JobFilter{Node: "n1"}, "ba"},
		{store.JobFilter{Health: api.Hung, Live: true}, "a"},
		{store.JobFilter{Search: "70"}, "db"},
		{store.JobFilter{Search: "%"}, "d"},
		{store.JobFilter{Search: "'\x00\xff"}, ""},
		{store.JobFilter{IDs: []int64{}}, ""},
	} {
		jobs, err := store.ListJobs(t.Context(), db, c.filter)
		got := ""
		for _, job := range jobs {
			got += job.Name
		}
		if err != nil || got != c.want {
			t.Errorf("%+v gave %q, %v; want %q", c.filter, got, err, c.want)
		}
	}
}

func TestFindJob(t *testing.T) {
	db := site(t)
	for ref, want := range map[string]string{"1": "a", "70_1": "b", "2": "c"} {
		if job, err := store.FindJob(t.Context(), db, ref, store.JobFilter{}); err != nil || job.Name != want {
			t.Errorf("%s gave %q, %v; want %q", ref, job.Name, err, want)
		}
	}
	for _, ref := range []string{"", "70_1", "99"} {
		if _, err := store.FindJob(t.Context(), db, ref, store.JobFilter{Owner: "ann"}); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("ann's %q gave %v", ref, err)
		}
	}
}

func TestAJobShowsItsIncident(t *testing.T) {
	ctx, db := t.Context(), site(t)
	if err := errors.Join(store.Acknowledge(ctx, db, 1, "eve"), store.Acknowledge(ctx, db, 1, "max"), store.Mute(ctx, db, 1, time.Hour)); err != nil {
		t.Fatal(err)
	}
	job, err := store.GetJob(ctx, db, 1)
	if err != nil || job.Kind != api.MissingRank || !job.Acknowledged || !job.Muted || math.Floor(job.WastedCoreHours) != 4 {
		t.Errorf("got %+v, %v", job, err)
	}
	if err := store.Mute(ctx, db, 1, 0); err != nil {
		t.Fatal(err)
	}
	if incident, err := store.GetIncident(ctx, db, 1); err != nil || incident.AcknowledgedBy != "eve" || incident.MutedUntil != nil {
		t.Errorf("got %+v, %v", incident, err)
	}
	if others, err := store.ListIncidents(ctx, db, store.IncidentFilter{Jobs: store.JobFilter{Owner: "bob"}}); err != nil || len(others) != 0 {
		t.Errorf("bob sees %+v, %v", others, err)
	}
	if err := store.Acknowledge(ctx, db, 9, "eve"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("an incident that does not exist gave %v", err)
	}
}

func TestSuspectNodes(t *testing.T) {
	nodes, err := store.SuspectNodes(t.Context(), site(t), time.Time{}, store.JobFilter{})
	if err != nil || len(nodes) != 2 {
		t.Fatalf("got %+v, %v", nodes, err)
	}
	if n := nodes[0]; n.Name != "n1" || n.Jobs != 2 || n.Culprit != 2 || n.Lost != 1 || n.Users != 2 {
		t.Errorf("the most suspect is %+v", n)
	}
}
