package browser_test

import (
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/units"
)

// madeUpJobs are 100,000 finished jobs and 2,000 running ones, of which one in
// fifty has had an incident. They are rows only: their launches have ended and
// the scheduler vouches for them, so the judge leaves them as they are.
const madeUpJobs = `
	INSERT INTO jobs (cluster, scheduler, scheduler_id, owner, name, partition, state, started_at, ended_at, watched, confirmed_at, size, health)
	SELECT 'simulated', 'slurm', i, 'user' || i % 300, 'case-' || i, 'part' || i % 5,
	       CASE WHEN i > 100000 THEN 'running' ELSE 'completed' END, now() - interval '2 hours',
	       CASE WHEN i <= 100000 THEN now() - interval '1 hour' END, true, now(), 256,
	       CASE WHEN i % 50 = 0 THEN 'hung' ELSE 'ok' END
	FROM generate_series(1, 102000) i;
	INSERT INTO launches (job_id, key, size, health, ended_at, verdict, thumbnail)
	SELECT id, 'world', size, health, now(), '{"kind": "none", "summary": "A simulated verdict."}', decode(repeat('03', 256), 'hex') FROM jobs;
	INSERT INTO launch_nodes (launch_id, node, source) SELECT id, 'n' || id % 1000, 'probe' FROM launches;
	INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since, resolved_at, resolution)
	SELECT j.id, l.id, 'hung', 'deadlock', l.verdict, j.started_at, j.ended_at, CASE WHEN j.ended_at IS NOT NULL THEN 'ended' END
	FROM jobs j JOIN launches l ON l.job_id = j.id WHERE j.health = 'hung';
	UPDATE jobs j SET launch_id = l.id FROM launches l WHERE l.job_id = j.id;
	ANALYZE`

// BenchmarkOverview times the front page of a busy site: the server's answer
// to several filters, and the whole load in the browser.
func BenchmarkOverview(b *testing.B) {
	server := rig.Serve(b)
	if _, err := server.DB(b).Exec(b.Context(), madeUpJobs); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(0, "ns/op")
	for name, query := range map[string]string{"plain": "", "search": "?q=case-123", "no-match": "?q=nothing", "user": "?user=user7", "node": "?node=n7"} {
		var times []time.Duration
		for range 9 {
			start := time.Now()
			if _, err := server.Fetch("/"+query, "text/html"); err != nil {
				b.Fatal(err)
			}
			times = append(times, time.Since(start))
		}
		b.ReportMetric(milliseconds(median(times)), name+"-ms")
	}

	tab := chromium.Open(b)
	tab.Go(server.SignInLink(b))
	var loads []time.Duration
	for range 9 {
		tab.Go(server.URL)
		tab.Sees("#counts", "Hung 40", "OK 1,960")
		loads = append(loads, units.Seconds(chromium.Value[float64](tab, `performance.getEntriesByType("navigation")[0].loadEventEnd / 1000`)))
	}
	b.ReportMetric(milliseconds(median(loads)), "load-ms")
}
