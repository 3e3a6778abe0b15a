package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// hang is one real job, which the steps of TestHungJob follow from health to its end.
type hang struct {
	*solver
	server *rig.Server
	name   string
}

func TestHungJob(t *testing.T) {
	server := rig.Serve(t, "--stall-after", "3s", "--busy-after", "3s")
	tab := signedIn(t, server)
	tab.Sees("#jobs", "No jobs yet", "rankwatch run -- mpirun")
	h := &hang{server: server, name: "solver " + markup}
	h.solver = startSolver(t, server, h.name)

	for _, step := range []struct {
		name string
		run  func(*testing.T, *chromium.Tab)
	}{
		{"the list and the output follow the job", h.follow},
		{"a cell turns to stuck with no reload", h.turnsStuck},
		{"evidence", h.evidence},
		{"grid", h.grid},
		{"rank panel", h.panel},
		{"output", h.output},
		{"stacks", h.stacks},
		{"overview", h.overview},
		{"incidents", h.incidents},
		{"report", h.report},
		{"axe-core, in both themes", h.accessible},
		{"Firefox", h.inFirefox},
		{"without scripts", h.withoutScripts},
		{"phone and theme", h.phoneAndTheme},
		{"after it was killed", h.killed},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, tab.For(t)) }) {
			return
		}
	}
}

func (h *hang) follow(_ *testing.T, tab *chromium.Tab) {
	tab.Sees("#running", h.name) // the empty overview has updated itself
	tab.Click("#running a", "solver")
	tab.Click("main nav a", "Output")
	tab.Sees("#log", "mesh read")
	tab.Sees("#log", fmt.Sprintf("step %d:", strings.Count(h.Stdout(), "mesh read")/4+15))
	tab.Await(`log.scrollTop > 0 && log.scrollHeight - log.scrollTop - log.clientHeight < 2`)
	tab.Await(`(log.scrollTop = 0, true)`)
	tab.Sees("#log-paused", "Paused")
}

func (h *hang) turnsStuck(t *testing.T, tab *chromium.Tab) {
	tab.Click("main nav a", "Ranks")
	tab.Sees("#legend", "running 4")
	awaitCell(tab, 0, "s-running")
	tab.Sees("#heading", "step ", " a second")
	tab.Sees("#progress", "From the output of rank 0", "Reached")
	tab.Await(`document.querySelector("#chart-steps canvas") && /^[1-9]/.test(document.querySelector("#chart-steps output").textContent)`)
	tab.Await(`window.neverReloaded = true`)

	h.hang(t)
	awaitCell(tab, 0, "s-stuck")
	awaitCell(tab, 2, "s-silent")
	tab.Sees("#verdict", "Stalled", "Culprit Rank 2", "What to do", "Held up for")
	tab.Await(`window.neverReloaded && document.title.startsWith("Stalled: solver")`)
	wantNoInjection(t, tab)
}

func (h *hang) evidence(_ *testing.T, tab *chromium.Tab) {
	tab.Sees("#groups tr.culprit", "2 culprit silent")
	tab.Sees("#groups", "0-1,3", "MPI_Allreduce #", "solver.c:")
	tab.Sees("#arrivals", "MPI_COMM_WORLD", "3 of 4", "Not arrived 2")
	tab.Sees("#waits .culprit", "Rank 2")
}

func (h *hang) grid(_ *testing.T, tab *chromium.Tab) {
	tab.Keys("#grid", "c")
	tab.Sees("#tip", "Rank 2 · silent · culprit", "Node ")
	tab.Keys("#grid", kb.ArrowLeft)
	tab.Sees("#tip", "Rank 1 · stuck", "MPI_Allreduce")

	for _, mode := range []struct{ name, legend string }{
		{"call", "MPI_Allreduce 3"}, {"lag", "1 behind 1"}, {"output", "[0-9] (s|min)"}, {"cpu", "under 5%"}, {"memory", "MiB"}, {"state", "stuck 3"},
	} {
		tab.Set("#mode", mode.name)
		tab.Await("/" + mode.legend + `/.test(legend.innerText.replace(/\s+/g, " "))`)
	}

	tab.Click("#legend button", "silent")
	tab.Go(chromium.Value[string](tab, "location.href")) // the address has the pick
	tab.Painted()
	tab.Await(fmt.Sprintf(`(c => (c.drawImage(grid, 0, 0), c.getImageData(%s, 1, 1).data[3] < 100))(new OffscreenCanvas(99, 99).getContext("2d"))`, cellPoint(0)))
	awaitCell(tab, 2, "s-silent")
	tab.Click("#legend button", "silent")
	awaitCell(tab, 0, "s-stuck")

	tab.Click("[data-group]", "By node")
	tab.Await(`location.search === "?group=node" && grid.height > 144`) // two rows of two
	tab.Click("[data-group]", "By rank")
	tab.Await(`location.search === "" && grid.height < 144`)
}

func (h *hang) panel(t *testing.T, tab *chromium.Tab) {
	clickCell(t, tab, 1)
	tab.Sees("#panel", "Rank 1", "stuck", "Pid", "residual at solver.c:")
	tab.Sees("#rank-output", "mesh read")
	tab.Sees("#rank-calls", "MPI_Allreduce #")
	tab.Await(`document.querySelectorAll("#panel .uplot canvas").length === 3`)

	tab.Await(`document.activeElement === panel`)

	tab.Keys("#grid", "g3"+kb.Enter)
	tab.Sees("#panel h2", "Rank 3")
	tab.Keys("#grid", "g0"+kb.Enter)
	tab.Sees("#rank-messages", "MPI_Irecv from rank 2, tag 7, 800 bytes")

	tab.Click("#heading summary", "Report")
	tab.Keys("#heading summary", kb.Escape)
	tab.Await(`!document.querySelector(".menu[open]") && panel.checkVisibility()`)
	tab.Keys("#panel", kb.Escape)
	tab.Await(`!panel.checkVisibility() && document.activeElement === grid`)

	clickCell(t, tab, 1)
	tab.Sees("#panel h2", "Rank 1")
	tab.Set("#mode", "cpu")
	tab.Await(`(history.back(), true)`)
	tab.Await(`!panel.checkVisibility() && location.search === "?mode=cpu"`)
	tab.Set("#mode", "state")
}

func (h *hang) output(t *testing.T, tab *chromium.Tab) {
	tab.Click("main nav a", "Output")
	tab.Sees("#log", "mesh read")
	tab.Set("select[name=stream]", "stderr")
	tab.Sees("#log .stderr", markup+`\xff`)
	wantNoInjection(t, tab)
	tab.Click("main nav a", "Output")
	tab.Sees("#log", "mesh read")
	if text := fetchLink(tab, `a[href*="output.txt"]`); !strings.Contains(text, "[3] rank 3 of 4 is up\n") {
		t.Errorf("the download lacks rank 3's first line:\n%s", text)
	}

	tab.Click(".segments a", "Folded")
	tab.Sees("#log .odd", "0-1,3", "mesh read", "not printed by rank 2")

	tab.Keys("input[name=q]", "IS UP"+kb.Enter)
	tab.Sees("#log-note", "4 matching lines")
	tab.Sees("#log mark", "is up")
	tab.Click("#log a.who", "3")
	tab.Sees("#log", "rank 3 of 4 is up", "step 1:")
	if text := tab.Text("#log"); strings.Contains(text, "rank 0 of 4") {
		t.Errorf("rank 3's output holds rank 0's: %s", text)
	}
}

func (h *hang) stacks(_ *testing.T, tab *chromium.Tab) {
	tab.Click("main nav a", "Stacks")
	tab.Await(`window.beforeRequest = document.getElementById("take-stacks")`)
	tab.Click("#take-stacks", "")
	tab.Await(`!window.beforeRequest`)
	tab.Sees("#tree", "Stacks of 4 of 4 ranks", "ranks 0-1,3", "residual", "MPI_Allreduce")
	tab.Sees("#tree .culprit", "rank 2 culprit", "read_mesh")
	tab.Sees("#unflushed", "Rank 2", "waiting for the lock on the mesh")
	tab.Sees("#messages", "MPI_Irecv from rank 2, tag 7, 800 bytes")

	tab.Click("main nav a", "Details")
	tab.Sees("#software", "Open MPI", "the probe")
}

func (h *hang) overview(t *testing.T, tab *chromium.Tab) {
	tab.Click(".top nav a", "Jobs")
	tab.Sees("#attention", h.name, "Stalled", "Rank 2", "Held up for", "Core-hours wasted")
	tab.Await(`document.querySelector("#attention .cells .s-stuck")`)
	wantNoInjection(t, tab)

	tab.Set("select[name=health]", "ok")
	tab.Sees("#jobs", "No job matches")
	tab.Await(`location.search === "?health=ok"`)
	tab.Go(h.server.URL + "/?health=stalled&user=" + h.job.User)
	tab.Sees("#attention", h.name)
}

func (h *hang) incidents(t *testing.T, tab *chromium.Tab) {
	tab.Click(".top nav a", "Incidents")
	tab.Sees("#incidents", h.name, "Rank 2")
	tab.Keys("input[name=q]", "no such job"+kb.Enter)
	tab.Sees("#incidents", "No incident matches")
	tab.Go(h.server.URL + "/incidents?q=mpi_allreduce&show=open")
	tab.Click("#incidents button", "Acknowledge")
	tab.Sees("#incidents", "acknowledged by")
	tab.Await(`location.search === "?q=mpi_allreduce&show=open"`)

	tab.Click("#incidents a", "solver")
	tab.Painted()
	tab.Set("#mode", "call")
	tab.Click("[data-group]", "By node")
	const chosen = `location.search.includes("mode=call") && location.search.includes("group=node") && mode.value === "call"`
	tab.Click("main nav a", "Details")
	tab.Sees("#software", "Open MPI")
	tab.Click("main nav a", "Ranks")
	tab.Await(chosen)
	tab.Click("#verdict summary", "Mute")
	tab.Click("#verdict button", "For 1 hour")
	tab.Sees("#verdict", "acknowledged by", "muted until", "Unmute")
	tab.Await(chosen)

	tab.Go(h.server.URL + "/nodes/" + h.server.Verdict(t, h.job.ID).Roles[0].Nodes[0] + "?cluster=" + h.job.Cluster)
	tab.Sees("#node", "Nothing is counted against it")
	tab.Click("main a", "All jobs on it")
	tab.Sees("#attention", h.name, "acknowledged", "muted")
}

func (h *hang) report(t *testing.T, tab *chromium.Tab) {
	wanted := []string{"Rank 2", "MPI_Allreduce #", "not printed by rank 2", "read_mesh", "waiting for the lock on the mesh", "MPI_Irecv from rank 2", "Open MPI"}
	tab.Go(h.page)
	markdown := fetchLink(tab, `a[href*="format=markdown"]`)
	for _, text := range wanted {
		if !strings.Contains(markdown, text) {
			t.Errorf("the Markdown report lacks %q:\n%s", text, markdown)
		}
	}

	command := h.server.Command(t, "report", fmt.Sprint(h.job.ID))
	if status := command.Wait(); status != 0 {
		t.Fatalf("report ended with status %d: %s", status, command.Stderr())
	}
	file := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(file, []byte(command.Stdout()), 0o600); err != nil {
		t.Fatal(err)
	}
	tab.Go("file://" + file)
	tab.Sees("main", append(wanted, h.name)...)
	tab.Await(`getComputedStyle(document.body).margin === "0px" && performance.getEntriesByType("resource").length === 0`)
	wantNoInjection(t, tab)
}

func (h *hang) withoutScripts(_ *testing.T, tab *chromium.Tab) {
	chromium.Call(tab, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	defer chromium.Call(tab, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{})
	tab.Go(h.page + "?rank=2")
	tab.Sees("main", "Culprit Rank 2", "MPI_Allreduce #", "stuck 3")
	tab.Sees("#panel", "Rank 2", "mesh read")
	tab.Await(`document.querySelector("noscript .cells .s-silent")`)
}

func (h *hang) phoneAndTheme(t *testing.T, tab *chromium.Tab) {
	const width = 360
	chromium.Do(tab, chromedp.EmulateViewport(width, 740))
	defer chromium.Do(tab, chromedp.ResetViewport())
	for _, page := range []string{
		h.server.URL, h.server.URL + "/incidents", h.server.URL + "/nodes", h.server.URL + "/tokens",
		h.page + "/output", h.page + "/stacks", h.page + "/time", h.page + "/details", h.page + "?rank=1", h.page,
	} {
		tab.Go(page)
		if got := chromium.Value[int](tab, `document.documentElement.scrollWidth`); got > width {
			t.Errorf("%s is %d pixels wide on a phone of %d", page, got, width)
		}
	}

	awaitCell(tab, 2, "s-silent")
	tab.Click("#theme", "")
	tab.Await(`document.documentElement.dataset.theme === "dark"`)
	awaitCell(tab, 2, "s-silent")
	tab.Go(h.page)
	tab.Await(`getComputedStyle(document.body).backgroundColor === "rgb(15, 18, 23)"`)
}

func (h *hang) killed(t *testing.T, tab *chromium.Tab) {
	h.Stop()
	h.server.AwaitJob(t, h.name, func(job api.Job) bool { return job.EndedAt != nil })
	tab.Sees("#verdict", "This is the past", "while it was held up", "Culprit Rank 2")
	awaitCell(tab, 0, "s-stuck")
	tab.Await(`document.querySelector("#timeline .s-running") && document.querySelector("#timeline .s-stuck")`)

	// Somewhere along the timeline every rank was running.
	first := chromium.Value[int](tab, `Number(scrubber.min)`)
	for second := first + 1; !strings.Contains(tab.Text("#legend"), "running 4"); second++ {
		if second > chromium.Value[int](tab, `Number(scrubber.max)`) {
			t.Fatal("no moment of the replay shows four running ranks")
		}
		tab.Set("#scrubber", fmt.Sprint(second))
		tab.Sees("#moment", "as of "+time.Unix(int64(second), 0).Format(time.TimeOnly))
	}
	awaitCell(tab, 2, "s-running")
	tab.Click("#timeline a", "Back to the latest")
	awaitCell(tab, 2, "s-silent")

	tab.Click("main nav a", "Time spent")
	tab.Sees(".profile", "MPI_Allreduce residual at solver.c:", "outside MPI", "%")
	tab.Go(h.server.URL + "/?q=SOLVER")
	tab.Sees("#finished", h.name)
}
