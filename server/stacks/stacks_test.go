package stacks

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	collector "github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/httpclient"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/ingest"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const adminToken = "an-admin-token-for-tests"

type replica struct {
	*Service
	url string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, db *pgxpool.Pool, patience time.Duration) replica {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	guard, err := auth.New(t.Context(), db, auth.Config{AdminToken: adminToken}, log)
	must(t, err)
	listener, intake := postgres.NewListener(db), ingest.New(db, guard, ingest.Config{}, log)
	service := New(db, guard, listener, log)
	service.patience = patience
	router := chi.NewRouter()
	intake.Mount(router)
	service.Mount(router)
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	for _, run := range []func(context.Context) error{listener.Run, intake.Run, service.Run} {
		background(t, func() { _ = run(t.Context()) })
	}
	return replica{service, server.URL}
}

func background(t *testing.T, work func()) {
	var group sync.WaitGroup
	group.Go(work)
	t.Cleanup(group.Wait)
}

func (r replica) link(job string) *uplink.Link {
	server := endpoint.Endpoint{URL: r.url, Token: adminToken, HTTP: http.DefaultClient}
	return uplink.New(server, wire.Hello{Job: wire.Job{Cluster: "c", Scheduler: wire.NoScheduler, Key: job, User: "ann"}})
}

// beat is one heartbeat of a simulated node with one rank, which counts as alive for an hour.
func beat(t *testing.T, link *uplink.Link, node string, rank int32) {
	t.Helper()
	encoded, err := wire.EncodeBatch(&wire.Batch{
		Node:    node,
		Rosters: []wire.Roster{{Launch: "world", Size: 3, Source: wire.FromProbe, Members: []wire.Member{{Rank: rank, PID: 1}}}},
		Frames:  []wire.Frame{{Launch: "world", Seq: 1, Interval: 15 * time.Minute, Ranks: []wire.Rank{{Rank: rank, State: wire.ProcRunning}}}},
	})
	must(t, err)
	_, err = link.SendBatch(t.Context(), encoded)
	must(t, err)
}

// obey answers a job's orders for a simulated node, whose ranks are all in one function.
func obey(t *testing.T, link *uplink.Link, node, function string, ranks ...int32) {
	background(t, func() {
		collector.EachOrder(t.Context(), link, func(order wire.Order) {
			report := wire.StackReport{Order: order.ID, Node: node}
			for _, rank := range ranks {
				thread := wire.ThreadStack{Samples: order.Samples, Frames: []wire.StackFrame{{Site: wire.Site{Function: function}}}}
				report.Stacks = append(report.Stacks, wire.Stack{Rank: rank, Threads: []wire.ThreadStack{thread}, Stdout: []byte("a\x00b")})
			}
			collector.Send(t.Context(), link, report)
		})
	})
}

func launchID(t *testing.T, db *pgxpool.Pool) (id int64) {
	t.Helper()
	must(t, db.QueryRow(t.Context(), `SELECT min(id) FROM launches`).Scan(&id))
	return id
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestAnyReplicaWillDo(t *testing.T) {
	db := pgtest.New(t)
	a, b := serve(t, db, time.Minute), serve(t, db, time.Minute)
	beat(t, a.link("job"), "n1", 0)
	beat(t, b.link("job"), "N2.cluster.test", 1)
	beat(t, b.link("job"), "n3", 2)
	_, err := db.Exec(t.Context(), `UPDATE latest_frames SET at = at - interval '1 day' WHERE node_id = (SELECT id FROM launch_nodes WHERE node = 'n3')`)
	must(t, err)
	obey(t, a.link("job"), "n1", "solve", 0, 2) // rank 2 is not its own
	obey(t, b.link("job"), "N2.cluster.test", "write", 1)
	launch := launchID(t, db)

	for range keptTrees + 2 {
		tree, err := b.Take(t.Context(), launch)
		must(t, err)
		wantText(t, tree.Text(false), "Stacks of 2 of 3", "rank 0\n│  solve", "rank 1\n   write", "rank 2 (n3): node lost", `a\x00b`)
	}

	var incident, requests, reports int64
	must(t, db.QueryRow(t.Context(), `
		INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since)
		SELECT job_id, id, 'stalled', 'silent', '{}', now() FROM launches RETURNING id`).Scan(&incident))
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		tree, err := OfIncident(t.Context(), db, incident)
		must(t, err)
		if tree != nil && tree.Ranks.String() == "0-1" {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("the incident has the stacks %+v", tree)
		}
	}
	must(t, db.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM stack_requests), (SELECT count(*) FROM stack_reports)`).Scan(&requests, &reports))
	if requests != keptTrees+1 || reports != 0 {
		t.Errorf("%d requests and %d reports are kept", requests, reports)
	}

	_, err = db.Exec(t.Context(), `UPDATE launches SET ended_at = now()`)
	must(t, err)
	if _, err := a.Take(t.Context(), launch); !errors.Is(err, ErrEnded) {
		t.Errorf("for an ended launch: %v", err)
	}
}

func TestASilentNodeIsNotWaitedForForEver(t *testing.T) {
	db := pgtest.New(t)
	s := serve(t, db, 100*time.Millisecond)
	beat(t, s.link("job"), "n1", 0)
	tree, err := s.Take(t.Context(), launchID(t, db))
	must(t, err)
	wantText(t, tree.Text(false), "rank 0 (n1): no answer in time", "ranks 1-2: never reported")
}

func TestAJobAnswersOnlyItsOwnOrders(t *testing.T) {
	db := pgtest.New(t)
	s := serve(t, db, time.Minute)
	own, other := s.link("job"), s.link("other")
	beat(t, own, "n1", 0)
	beat(t, other, "n1", 0)
	var order int64
	must(t, db.QueryRow(t.Context(), `INSERT INTO stack_requests (launch_id) VALUES ($1) RETURNING id`, launchID(t, db)).Scan(&order))
	must(t, s.postOrders(t.Context()))
	welcome, err := other.Hello(t.Context())
	must(t, err)
	if orders, _ := s.orders.after(welcome.JobID, 0); len(orders) > 0 {
		t.Errorf("another job is offered %+v", orders)
	}

	report := func(node string) []byte {
		body, err := wire.EncodeStacks(wire.StackReport{Order: order, Node: node})
		must(t, err)
		return body
	}
	for _, c := range []struct {
		name   string
		link   *uplink.Link
		body   []byte
		status int
	}{
		{"another job's", other, report("n1"), http.StatusNotFound},
		{"an unknown node's", own, report("n9\x00"), http.StatusNotFound},
		{"damaged", own, report("n1")[:20], http.StatusBadRequest},
		{"too large", own, make([]byte, wire.MaxStackReport+1), http.StatusRequestEntityTooLarge},
		{"good", own, report("n1"), 0},
		{"resent", own, report("n1"), 0},
	} {
		_, err := c.link.Do(t.Context(), uplink.Request{Method: http.MethodPost, Path: wire.PathStacks, Body: c.body})
		if httpclient.Status(err) != c.status || c.status == 0 && err != nil {
			t.Errorf("%s report: got %v, want status %d", c.name, err, c.status)
		}
	}
}
