package browser_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// The long lists here are rows put straight into the database, beside a simulated job.

func insert(t *testing.T, server *rig.Server, sql string, args ...any) {
	t.Helper()
	if _, err := server.DB(t).Exec(t.Context(), sql, args...); err != nil {
		t.Fatal(err)
	}
}

func quietJob(t *testing.T, server *rig.Server) (id int64, page string) {
	t.Helper()
	job := simulate(t, server, simulated.Spec{Name: "quiet", Ranks: 2, Interval: 5 * time.Minute})
	return job.ID, fmt.Sprintf("%s/jobs/%d", server.URL, job.ID)
}

func pageThroughOutput(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	id, page := quietJob(t, server)
	// Each line has 10 bytes, and lines 790 to 794 are lost.
	insert(t, server, `
		INSERT INTO output (job_id, launch_id, start, at, rank, stream, last, data)
		SELECT job_id, id, 10 * n, now(), 0, 1, false, convert_to('line ' || to_char(n, 'FM0000') || e'\n', 'UTF8')
		FROM launches, generate_series(0, 799) n WHERE job_id = $1 AND n NOT BETWEEN 790 AND 794 ORDER BY n`, id)
	tab.Go(page + "/output")
	tab.Sees("#log .marker", "Gap: 50 B")
	tab.Await(`(marker => marker.previousElementSibling.innerText.includes("line 0789") && marker.nextElementSibling.innerText.includes("line 0795"))(
		document.querySelector("#log .marker"))`)
	tab.Click("#log a", "Earlier output")
	tab.Sees("#log", "line 0000")
	tab.Click("#log-note a", "Back to the latest")
	tab.Sees("#log", "line 0799")

	// Rank 1 has written more than one search reads.
	insert(t, server, `
		INSERT INTO output (job_id, launch_id, start, at, rank, stream, last, data)
		SELECT job_id, id, 32000 * n, now(), 1, 1, false, convert_to(CASE n WHEN 1700 THEN e'needle\n' ELSE repeat(repeat('x', 999) || e'\n', 32) END, 'UTF8')
		FROM launches, generate_series(0, 1700) n WHERE job_id = $1 ORDER BY n`, id)
	tab.Go(page + "/output?q=needle")
	tab.Sees("main", "No match so far", "there is more to search")
	lacks(tab, "main", "No line matches")
	tab.Click("#log a", "Search further")
	tab.Sees("#log mark", "needle")
}

func chooseLaunch(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	id, page := quietJob(t, server)
	insert(t, server, `
		INSERT INTO launches (job_id, key, command, size, started_at, ended_at)
		VALUES ($1, 'earlier', './mesher', 3, now() - interval '2 minutes', now() - interval '1 minute')`, id)
	tab.Go(page)
	tab.Click("#heading summary", "Launch 1 of 2")
	tab.Click("#heading a", "All 2 launches")
	tab.Sees("#launches", "./simulated-solver", "./mesher")
	tab.Click("#launches a", "./mesher")
	tab.Sees("#heading", "3 ranks")
	tab.Sees("#verdict", "This launch ran for", "The job goes on")
}

func pageThroughJobs(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	insert(t, server, `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, owner, name, state, started_at, ended_at)
		SELECT 'c', 'slurm', 1000 + n, 'pager', 'sweep-' || to_char(n, 'FM000'),
		       CASE WHEN n <= 60 THEN 'completed' ELSE 'running' END, now(), CASE WHEN n <= 60 THEN now() END
		FROM generate_series(1, 120) n ORDER BY n`)
	tab.Go(server.URL + "/?user=pager")
	tab.Sees("#jobs", "sweep-120", "sweep-060")
	next := chromium.Value[string](tab, `document.querySelector("#jobs nav a").href`)
	insert(t, server, `DELETE FROM jobs WHERE name = 'sweep-100'`) // which moves none to the page before
	tab.Go(next)
	tab.Sees("#jobs", "First", "sweep-070", "sweep-061")
	tab.Click("#jobs a", "First")
	tab.Sees("#jobs", "sweep-120")
	tab.Click("#jobs a", "Older")
	tab.Sees("#jobs", "sweep-001", "Newest")
	tab.Await(`new URLSearchParams(location.search).get("user") === "pager" && !jobs.innerText.includes("sweep-060")`)

	// None of them is watched, so the tile neither counts nor opens them.
	tab.Click("#counts a", "Unknown")
	tab.Sees("#jobs", "No job matches")
	tab.Sees("#counts .tone-unknown", "Unknown 0")

	insert(t, server, `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, owner, name, nodes, state, started_at, ended_at)
		VALUES ('annex', 'slurm', '10302', 'pager', 'Ärger', '{gpu7}', 'completed', now() - interval '2 hours', now() - interval '1 hour')`)
	for _, query := range []string{"cluster=annex", "q=Slurm+10302", "q=gpu7.site.example", "q=%C3%A4rger"} {
		tab.Go(server.URL + "/?" + query)
		tab.Sees("#finished", "Ärger", "annex")
		tab.Await(`!jobs.innerText.includes("sweep")`)
	}
	tab.Go(server.URL + "/?user=pager") // it was made last, and ended first
	tab.Await(`finished.innerText.includes("sweep-060") && !finished.innerText.includes("Ärger")`)
	tab.Go(server.URL + "/jobs/slurm:10302")
	tab.Sees("h1", "Ärger")
}
