package browser_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// auditWideAndNarrow checks a page at both widths.
func auditWideAndNarrow(tab *chromium.Tab, name string) {
	tab.Audit(name)
	chromium.Do(tab, chromedp.EmulateViewport(390, 844))
	tab.Audit(name + "-phone")
	chromium.Do(tab, chromedp.EmulateViewport(1440, 1000))
}

func TestUsageAndNodesLeadToTheirJobs(t *testing.T) {
	server := rig.Serve(t)
	insert(t, server, `
		INSERT INTO jobs (cluster, scheduler, scheduler_id, name, owner, account, cores, watched, state, started_at, ended_at)
		SELECT 'big', 'slurm', n, 'run-' || n, 'user' || n % 7, CASE WHEN n = 5 THEN '`+markup+`' ELSE 'physics' END, 64 * (1 + n % 7), true, 'completed', at, at + '2 h'
		FROM generate_series(1, 600) n, LATERAL (SELECT now() - interval '3 h' - (600 - n) * (600 - n) * interval '1 min' AS at) t ORDER BY n;
		INSERT INTO launches (job_id, key, size, started_at, ended_at) SELECT id, '', 64, started_at, ended_at FROM jobs ORDER BY id;
		INSERT INTO launch_nodes (launch_id, node, source) SELECT id, 'n' || (id + i) % 20, 'probe' FROM launches, generate_series(0, 1) i;
		INSERT INTO incidents (job_id, launch_id, health, kind, verdict, held_since, opened_at, resolved_at, resolution)
		SELECT id, id, 'hung', 'deadlock', '{}', started_at, started_at, ended_at, 'ended' FROM launches WHERE id % 9 = 0;
		INSERT INTO node_marks (job_id, node, reason, at, launch_id, detail)
		SELECT id, 'n' || id % 20, 'lost', ended_at, id, 'It fell silent.' FROM launches WHERE id % 20 = 7 AND id > 440 OR id = 590`)
	tab := signedIn(t, server)
	tab.Click(".top nav a", "Usage")
	tab.Sees("#totals", "600 jobs", "66")
	auditWideAndNarrow(tab, "usage-by-user")
	tab.Click("#usage a", "Month")
	tab.Sees("#usage th", "Month")
	auditWideAndNarrow(tab, "usage-by-month")
	first := strings.Fields(tab.Text("#usage tbody tr"))
	tab.Click("#usage tbody a", "")
	tab.Await(fmt.Sprintf(`document.querySelectorAll("#finished tbody tr").length === Math.min(%s, 50)`, first[1]))
	tab.Go(server.URL + "/usage?by=account")
	if csv := fetchLink(tab, "a[download]"); !strings.Contains(csv, "physics,599,") {
		t.Errorf("the CSV is %s", csv)
	}
	wantNoInjection(t, tab)
	tab.Click("#usage tbody a", "injected")
	tab.Sees("#finished", "run-5")
	tab.Await(`document.querySelectorAll("#finished tbody tr").length === 1`)
	auditWideAndNarrow(tab, "jobs-of-account")

	tab.Click(".top nav a", "Nodes")
	tab.Sees("#nodes tbody tr", "n7", "Very likely at fault", "8 of")
	auditWideAndNarrow(tab, "suspects")
	tab.Click("#nodes tbody a", "n7")
	tab.Sees("#node", "scontrol update NodeName=n7 State=DRAIN")
	tab.Await(`document.querySelectorAll("#events tbody tr").length === 8`)
	auditWideAndNarrow(tab, "node")
	tab.Click("#events tbody a", "")
	tab.Sees("h1", "run-587")
}

func TestASlowJobsSummaryAndComparison(t *testing.T) {
	server := rig.Serve(t)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var job *simulated.Job
	for _, crowded := range []uint8{0, 50} {
		started := simulate(t, server, simulated.Spec{Name: fmt.Sprint("solver-", crowded), Ranks: 64, RanksPerNode: 32, Edit: func(node int, frame *wire.Frame) {
			for i := range frame.Ranks {
				frame.Ranks[i].Costs = wire.Costs{Seconds: 60, CPU: 100, Crowded: crowded, Files: crowded / 4 * uint8(node), Threads: 2, Cores: 1}
			}
		}})
		running.Go(func() { _ = started.Run(ctx) })
		job = started
	}
	tab := signedIn(t, server)
	tab.Go(fmt.Sprint(server.URL, "/jobs/", job.ID))
	tab.Sees("#verdict", "OK", "lose 50% of their time waiting for a core")
	tab.Audit("slow-job")
	tab.Click("#views a", "Summary")
	tab.Sees("#costs", "50%", "a core of its own", "12%", "file I/O")
	tab.Sees("#differences", "solver-0", "file io, shared cores", "MPI_Allreduce at solver.f90:88")
	auditWideAndNarrow(tab, "slow-summary")
	tab.Set("input[name=with]", "99")
	tab.Click("#comparison button", "")
	tab.Sees("#differences", "no job 99")
}
