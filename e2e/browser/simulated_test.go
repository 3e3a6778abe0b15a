package browser_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp/kb"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// TestSimulatedRanks covers what takes too many ranks, or too long, for a real job.
func TestSimulatedRanks(t *testing.T) {
	server := rig.Serve(t)
	spec := simulated.Spec{Ranks: 20_000, Trouble: simulated.Skipped, Culprit: 12_345, TroubleAfter: -time.Minute, Interval: 5 * time.Minute}
	job := simulate(t, server, spec)
	path := fmt.Sprintf("/jobs/%d", job.ID)
	server.AwaitJob(t, "simulated", func(job api.Job) bool { return job.Culprits.String() == "12345" })

	tab := signedIn(t, server)
	t.Run("the culprit stands out and the grid zooms", func(t *testing.T) { findCulprit(t, tab.For(t), server.URL+path) })
	t.Run("an enlarged culprit is whole, and opens", func(t *testing.T) { clickPin(t, tab.For(t), server) })
	t.Run("times are in the reader's zone", func(t *testing.T) { readInKathmandu(t, server) })
	t.Run("a recovered incident keeps its evidence", func(t *testing.T) { revisitIncident(t, tab.For(t), server) })
	t.Run("a job with no ranks says why", func(t *testing.T) { explainNoRanks(t, tab.For(t), server) })
	t.Run("output is paged, and a gap is marked", func(t *testing.T) { pageThroughOutput(t, tab.For(t), server) })
	t.Run("an earlier launch can be chosen", func(t *testing.T) { chooseLaunch(t, tab.For(t), server) })
	t.Run("long lists of jobs are paged", func(t *testing.T) { pageThroughJobs(t, tab.For(t), server) })
	t.Run("bad addresses are explained", func(t *testing.T) { refuseBadInput(t, server, path) })
}

func findCulprit(t *testing.T, tab *chromium.Tab, page string) {
	t.Helper()
	tab.Go(page)
	tab.Painted()
	// The culprit is as stuck as the others, so only its mark has this colour.
	const marked = `(() => {
		const copy = new OffscreenCanvas(grid.width, grid.height).getContext("2d");
		copy.drawImage(grid, 0, 0);
		const pixels = copy.getImageData(0, 0, grid.width, grid.height).data;
		return pixels.filter((red, i) => i % 4 === 0 && red === 0xc0 && pixels[i + 1] === 0x10).length > 500;
	})()`
	const scrolls = `(view => view.scrollHeight > view.clientHeight + 1)(document.getElementById("grid-view"))`
	tab.Await(marked + " && !" + scrolls)
	tab.Keys("#grid", "+++")
	tab.Await(marked + " && " + scrolls)
	tab.Go(chromium.Value[string](tab, "location.href")) // the address has the zoom
	tab.Await(marked + " && " + scrolls)
	tab.Keys("#grid", kb.End)
	tab.Sees("#tip", "Rank 19999")
	tab.Keys("#grid", "0")
	tab.Await(marked + " && !" + scrolls)
}

func clickPin(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	job := simulate(t, server, simulated.Spec{Name: "corner", Ranks: 6000, Trouble: simulated.Skipped, TroubleAfter: -time.Minute, Interval: 5 * time.Minute})
	server.AwaitJob(t, "corner", func(job api.Job) bool { return job.Culprits.String() == "0" })
	tab.Go(fmt.Sprintf("%s/jobs/%d", server.URL, job.ID))
	tab.Painted()
	// Rank 0's ring is 31 pixels across, so a whole one passes through these points.
	tab.Await(`(c => (c.drawImage(grid, 0, 0), [[15, 1], [1, 15], [15, 29], [29, 15]].every(([x, y]) => c.getImageData(x, y, 1, 1).data[0] === 0xc0)))(
		new OffscreenCanvas(99, 99).getContext("2d", {willReadFrequently: true}))`)
	tab.Audit("6000-ranks")
	pressCanvas(t, tab, "24, 22", 0)
}

func readInKathmandu(t *testing.T, server *rig.Server) {
	t.Helper()
	id, page := quietJob(t, server)
	insert(t, server, `UPDATE jobs SET started_at = '2020-03-04 10:00:00Z' WHERE id = $1`, id)
	tab := chromium.Open(t)
	chromium.Call(tab, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kathmandu"})
	tab.Go(server.SignInLink(t) + "&next=" + strings.TrimPrefix(page, server.URL) + "/details")
	tab.Sees("#job", "2020-03-04 15:45:00 +0545")
	if report := fetchLink(tab, `a[href*="format=markdown"]`); !strings.Contains(report, "15:45:00 +0545") {
		t.Errorf("the report is in another zone:\n%s", report)
	}
}

func revisitIncident(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	spec := simulated.Spec{Name: "simulated pause", Ranks: 4, Trouble: simulated.Stopped, Culprit: 1, TroubleAfter: -time.Minute}
	job := simulate(t, server, spec)
	beatUntil := func(selector, text string) {
		rig.Eventually(t, selector+" to show "+text, func() (bool, any) {
			err := job.Beat(t.Context())
			return strings.Contains(tab.Text(selector), text), err
		})
	}
	tab.Go(server.URL + "/incidents")
	beatUntil("#incidents", spec.Name)
	job.TroubleAfter(time.Hour)
	beatUntil("#incidents", "It recovered")

	tab.Click("#incidents a", spec.Name)
	tab.Sees("#verdict", "recovered from this", "Culprit Rank 1")
	tab.Sees("#waits", "Rank 1 stopped")
	tab.Click("#verdict a", "Show the latest")
	beatUntil("#legend", "running 4")
}

func explainNoRanks(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	var id int64
	err := server.DB(t).QueryRow(t.Context(),
		`INSERT INTO jobs (cluster, scheduler, scheduler_id, owner) VALUES ('c', 'slurm', '77', 'u') RETURNING id`).Scan(&id)
	if err != nil {
		t.Fatal(err)
	}
	for _, view := range []struct{ path, text string }{
		{"", "rankwatch attach --slurm 77"}, {"/output", "No output"}, {"/stacks", "No stacks"}, {"/time", "No heartbeats"}, {"/details", "No node has reported"},
	} {
		tab.Go(fmt.Sprintf("%s/jobs/%d%s", server.URL, id, view.path))
		tab.Sees("main", view.text)
	}
	if report := fetchLink(tab, `a[href*="format=markdown"]`); !strings.Contains(report, "No rank has reported") {
		t.Errorf("the report of a job with no ranks is:\n%s", report)
	}
}

func refuseBadInput(t *testing.T, server *rig.Server, job string) {
	t.Helper()
	for path, want := range map[string]string{
		"/?health=bad":                "health must be one of",
		"/?after=-1":                  "after must be a whole number",
		"/nodes?days=2":               "days must be one of",
		"/jobs/999":                   "job 999: not found",
		"/nowhere":                    "there is nothing at /nowhere",
		job + "?rank=20000":           "there is no rank 20000",
		job + "?launch=999":           "launch 999 of job",
		job + "?incident=999":         "incident 999: not found",
		job + "?at=noon":              "at must be a whole number",
		job + "/output?stream=stdin":  "stream must be one of",
		job + "/output.txt?rank=x":    "rank must be a whole number",
		job + "/time?last=1y":         "last must be one of",
		job + "/report?format=pdf":    "is not a format of the report",
		job + "/ranks/99999999999999": "there is no rank",
	} {
		if body, err := server.Fetch(path, "*/*"); err == nil || !strings.Contains(err.Error()+string(body), want) {
			t.Errorf("%s: got the error %v, want one with %q", path, err, want)
		}
	}
	for _, path := range []string{
		"/?q=%00%ff%25&after=9223372036854775807", job + "?at=1&mode=x", job + "?at=9223372036854775807&rank=0", job + "/output?q=%00%ff",
		job + "/output?line=9223372036854775807", job + "/output?before=9223372036854775807", job + "/output?line=1", "/incidents?q=%00%ff",
	} {
		if _, err := server.Fetch(path, "text/html"); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
