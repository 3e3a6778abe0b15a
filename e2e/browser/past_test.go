package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/frames"
)

// refusingChat is a config file with a route whose service takes no message.
func refusingChat(t *testing.T) string {
	t.Helper()
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) }))
	t.Cleanup(chat.Close)
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, "server: {chat: [{name: ops, service: slack, url: %q}]}", chat.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return config
}

func TestAJobThatRecoversAndHangsAgain(t *testing.T) {
	server := rig.Serve(t, "--stall-after", "2s", "--busy-after", "2s", "--config", refusingChat(t))
	tab, s := signedIn(t, server), startSolver(t, server, "twice")
	tab.Go(s.page + "/output")
	tab.Sees("#log", "step 2:")
	s.hang(t)
	tab.Click("main nav a", "Stacks")
	tab.Sees("#tree", "read_mesh")
	tab.Click("main nav a", "Ranks")
	tab.Sees("#verdict", "could not be delivered to ops", "400")
	tab.Click("#verdict button", "Acknowledge")
	tab.Sees("#verdict", "acknowledged by")
	tab.Click("#verdict summary", "Mute")
	tab.Click("#verdict button", "For 1 hour")
	tab.Sees("#verdict", "Unmute")
	held := time.Now().Unix() + 1
	rig.Eventually(t, "a later second", func() (bool, any) { return time.Now().Unix() > held, nil })

	s.recover(t)
	tab.Sees("#verdict", "Nothing is holding this job up", "alerts are muted", "Unmute")
	tab.Audit("recovered")
	printed := regexp.MustCompile(`step \d+:`).FindAllString(s.Stdout(), -1)
	laterLine := printed[len(printed)-1] // a recovery is believed only after seconds
	t.Run("the present has none of the stall", func(t *testing.T) { showsTheRecovery(t, tab.For(t), s, laterLine) })
	t.Run("its past has nothing later", func(t *testing.T) { showsTheStall(t, tab.For(t), s, held, laterLine) })

	tab.Go(server.URL + "/incidents")
	tab.Sees("#incidents", "It recovered", "acknowledged by", "could not be delivered to ops")
	tab.Audit("incidents")

	tab.Go("about:blank")
	server.Kill(t)
	s.hang(t)
	time.Sleep(9 * time.Second) // the outage, which outlasts the 2 s after which the grid shows ranks as stuck
	down := time.Now().Unix() - 1
	server.Start(t)
	defer s.Stop() // which is quick only while there is a server
	defer tab.Go("about:blank")
	server.AwaitJob(t, "twice", func(job api.Job) bool { return job.Health == api.Stalled })
	tab.Go(fmt.Sprintf("%s?at=%d", s.page, down))
	tab.Sees("#verdict", "This is the past", "Unknown", "The server was down")
	tab.Audit("outage")

	tab.Click("#verdict a", "Show the latest")
	tab.Sees("#verdict", "Stalled", "muted until")
	tab.Click("#verdict button", "Unmute")
	tab.Sees("#verdict summary", "Mute")
	tab.Sees("#verdict", "could not be delivered to ops") // so it was sent, now that the mute is over
}

func showsTheRecovery(t *testing.T, tab *chromium.Tab, s *solver, laterLine string) {
	t.Helper()
	tab.Go(s.page + "/output")
	tab.Sees("#log", laterLine)
	if report := fetchLink(tab, `a[href*="format=markdown"]`); strings.Contains(report, "## Stacks") || strings.Contains(report, "This is the past") {
		t.Errorf("the report has the old stall in it:\n%s", report)
	}
	tab.Click("main nav a", "Stacks")
	tab.Sees("#stacks", "No stacks since the job recovered")
	tab.Audit("stacks")
	tab.Click("#stacks a", "the hold-up that it got over")
	tab.Sees("main", "This is the past", "The job recovered from this", "Was stalled", "read_mesh")
	tab.Audit("past-stacks")
}

func showsTheStall(t *testing.T, tab *chromium.Tab, s *solver, held int64, laterLine string) {
	t.Helper()
	for _, query := range []string{fmt.Sprint("at=", held), "incident=1"} {
		tab.Go(s.page + "?rank=2&" + query)
		tab.Sees("#verdict", "This is the past", "The job recovered from this", "Stalled", "Culprit Rank 2")
		tab.Sees("#legend", "stuck 3")
		lacks(tab, "#rank-output", laterLine)
		report := fetchLink(tab, `a[href*="format=markdown"]`)
		if top, _, _ := strings.Cut(report, "**"); !strings.Contains(top, "This is the past") || strings.Contains(report, laterLine) {
			t.Errorf("the report of %s is:\n%s", query, report)
		}
		tab.Click("main nav a", "Output")
		tab.Sees("main", "This is the past", "What was written later is left out")
		lacks(tab, "#log", laterLine)
	}
}

// TestALongSimulatedJob ran for five hours, of which only thinned history is left, and was killed in a hang.
func TestALongSimulatedJob(t *testing.T) {
	server := rig.Serve(t)
	// Its timeline has steps of 256 s, and the hang lies in what is left over after the last whole one.
	const ran, hungFor = 70*256*time.Second + 100*time.Second, 40 * time.Second
	job := simulate(t, server, simulated.Spec{Ranks: 4, History: ran, Interval: 10 * time.Second, Trouble: simulated.Skipped, Culprit: 1, TroubleAfter: -hungFor})
	server.AwaitJob(t, "simulated", func(job api.Job) bool { return job.Proved })
	if err := job.End(t.Context()); err != nil {
		t.Fatal(err)
	}
	server.AwaitJob(t, "simulated", func(job api.Job) bool { return job.EndedAt != nil && job.IncidentID == 0 })
	full, err := frames.Partitions(t.Context(), server.DB(t), frames.Full)
	for db, i := server.DB(t), 0; err == nil && i < len(full); i++ {
		err = full[i].Drop(t.Context(), db)
	}
	if err != nil || len(full) == 0 {
		t.Fatalf("thin %d partitions: %v", len(full), err)
	}

	tab, page := signedIn(t, server), fmt.Sprintf("%s/jobs/%d", server.URL, job.ID)
	tab.Go(page)
	tab.Sees("#timeline .legend", "running", "stuck")
	tab.Sees("#timeline header", "Drag along")
	lacks(tab, "#timeline .legend", "lost")
	tab.Audit("killed")
	tab.Set("#scrubber", fmt.Sprint(chromium.Value[int](tab, `Number(scrubber.min)`)+7229))
	tab.Sees("#verdict", "This is the past", "This launch ended", "All 4 ranks are running")
	tab.Sees("#heading", "running for 2 h 0 min")
	tab.Sees("#legend", "running 4")
	tab.Audit("replay")

	// The same hang, had it been proved 8 minutes before the end, and lasted from 9 before.
	insert(t, server, `
		UPDATE health_changes SET at = at - interval '8 min' WHERE proved;
		DELETE FROM health_changes WHERE NOT proved;
		UPDATE incidents SET held_since = (SELECT at FROM health_changes) - interval '1 min';
		UPDATE health_changes SET summary = regexp_replace(summary, 'waited \d+ s', 'waited 60 s');
		UPDATE jobs SET cores = 600`)
	var proved int64
	if err := server.DB(t).QueryRow(t.Context(), `SELECT ceil(extract(epoch FROM at)) FROM health_changes`).Scan(&proved); err != nil {
		t.Fatal(err)
	}
	tab.Go(fmt.Sprintf("%s?at=%d", page, proved+5*60))
	tab.Sees("#verdict", "proved", "waited 6 min", "Held up for 6 min", "Core-hours wasted 60.")
}

func TestAJobOfTwoLaunches(t *testing.T) {
	server := rig.Serve(t)
	next := filepath.Join(t.TempDir(), "next")
	_, page := runJob(t, server, "two", "sh", "-c", `
		mpirun.mpich -n 4 sh -c 'echo meshing; until [ -e "$0" ]; do sleep 0.1; done' "$0"
		mpirun.mpich -n 2 sh -c 'echo solving; exec sleep 600'`, next)
	tab := signedIn(t, server)
	tab.Go(page)
	tab.Sees("#moment", "4 ranks")
	tab.Await(`scrubber.max - scrubber.min > 2`)
	replaying := signedIn(t, server)
	replaying.Go(page)
	replaying.Painted()
	replaying.Set("#scrubber", fmt.Sprint(chromium.Value[int](replaying, `Number(scrubber.min)`)+2))
	replaying.Await(`/launch=\d+/.test(location.search)`)
	tab.Keys("#grid", "g3\r")
	tab.Sees("#rank-output", "meshing")

	if err := os.WriteFile(next, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	tab.Sees("#heading", "2 ranks", "Launch 2 of 2")
	tab.Sees("#panel", "This launch has no rank 3")
	tab.Await(`offline.hidden`)
	replaying.Sees("#heading", "4 ranks", "Launch 1 of 2")

	tab.Go(page + "/output?q=meshing")
	tab.Sees("main", "No line matches", "those of launch 2 of 2 alone")
	tab.Click("#heading summary", "Launch 2 of 2")
	tab.Audit("switch")
	tab.Click("#launch-switch a", "meshing")
	tab.Sees("#log-note", "4 matching lines", "launch 1 of 2")
	if name := chromium.Value[string](tab, `fetch(document.querySelector('a[href*="output.txt"]').href).then(r => r.headers.get("Content-Disposition"))`); !strings.Contains(name, "-launch-1-") {
		t.Errorf("the download is %s", name)
	}
}
