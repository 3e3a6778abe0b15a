package servers

import (
	"context"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// balancer sends collectors' requests to the live servers in turn.
func balancer(t testing.TB, servers ...*rig.Server) string {
	var turn atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			s := servers[turn.Add(1)%int64(len(servers))]
			if s.Exited() || strings.HasSuffix(r.In.URL.Path, "hello") { // each server has an admin token of its own
				s = servers[0]
			}
			r.SetURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(s.URL, "http://")})
		},
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestKillingOneServerRepeatsAndLosesNothing(t *testing.T) { killOneServer(t) }

// BenchmarkTakeover is the time from the kill until the survivor has announced every hang.
func BenchmarkTakeover(b *testing.B) {
	var longest time.Duration
	for b.Loop() {
		longest = max(longest, killOneServer(b))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest.Seconds(), "s-longest")
}

func killOneServer(t testing.TB) (takeover time.Duration) {
	database := pgtest.URL(t)
	survivor := rig.Serve(t, "--database-url", database)
	victim := rig.Serve(t, "--database-url", database)
	db, err := pgxpool.New(t.Context(), database)
	must(t, err)
	defer db.Close()
	await := func(what, sql string, want int64) {
		t.Helper()
		rig.Eventually(t, what, func() (bool, any) {
			var got int64
			must(t, db.QueryRow(t.Context(), sql).Scan(&got))
			return got == want, got
		})
	}

	client := simulated.NewServer(balancer(t, survivor, victim), survivor.Token)
	defer client.Close()
	ctx, stop := context.WithCancel(t.Context())
	var running errgroup.Group
	defer func() { stop(); must(t, running.Wait()) }()
	var jobs []*simulated.Job
	for range 9 {
		job, err := client.Open(ctx, simulated.Spec{
			Ranks: 8, RanksPerNode: 4, LinesPerSecond: 20, Trouble: simulated.Skipped, TroubleAfter: time.Hour,
		})
		must(t, err)
		jobs = append(jobs, job)
		running.Go(func() error { return job.Run(ctx) })
	}
	await("both servers to judge", `SELECT count(DISTINCT judge) FROM job_leases`, 2)

	// Three jobs hang before the kill, three during it, and three never.
	for _, job := range jobs[:3] {
		job.TroubleAfter(-time.Minute)
	}
	await("the first incidents", `SELECT count(*) FROM incidents`, 3)
	for _, job := range jobs[3:6] {
		job.TroubleAfter(-time.Minute)
	}
	killed := time.Now()
	victim.Kill(t)
	await("the takeover", `SELECT max(jobs) FROM (SELECT count(*) AS jobs FROM job_leases GROUP BY judge UNION SELECT 0) held`, 9)
	await("six hung jobs", `SELECT count(*) FROM jobs WHERE health = 'hung'`, 6)
	takeover = time.Since(killed)
	await("three healthy jobs", `SELECT count(*) FROM jobs WHERE health = 'ok'`, 3)
	await("one alert for each hang", `SELECT count(*) FROM events WHERE body->>'type' = 'incident.opened'`, 6)
	await("no recovery", `SELECT count(*) FROM incidents WHERE resolved_at IS NOT NULL`, 0)
	await("every frame once", `
		SELECT count(*) FROM (SELECT FROM frames GROUP BY node_id HAVING count(*) <> max(seq) OR count(DISTINCT seq) <> max(seq)) faulty`, 0)
	await("every line once", `
		SELECT count(*) FROM (SELECT FROM output GROUP BY launch_id, rank HAVING sum(length(data)) <> max(start + length(data))) faulty`, 0)
	if text := survivor.Output(t, jobs[8].ID, 5, "stdout"); !strings.HasPrefix(text, "step ") {
		t.Errorf("rank 5 printed %.80q", text)
	}
	return takeover
}
