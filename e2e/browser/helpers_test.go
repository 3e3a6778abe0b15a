// Package browser_test drives the dashboard in Chromium and Firefox, on real hung jobs.
package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/bench/simulated"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// markup would run a script, or add an element, if it were ever taken for HTML.
const markup = `<img id=injected src=x onerror=alert(1)>`

// solver is testdata/solver.c, running on four ranks.
type solver struct {
	*rig.Process
	job  api.Job
	page string
	lock string
}

func startSolver(t *testing.T, server *rig.Server, name string) *solver {
	t.Helper()
	s := &solver{lock: filepath.Join(t.TempDir(), "lock")}
	program := append(rig.OpenMPI.Compile(t, rig.Path("e2e", "browser", "testdata", "solver.c")), s.lock, "\x1b[31m"+markup+"\xff")
	launch := append([]string{"env", "OMPI_MCA_mpi_yield_when_idle=1"}, rig.OpenMPI.Launch(4, program...)...)
	s.Process = server.Run(t, name, launch...)
	s.job = server.AwaitJob(t, name, nil)
	s.page = fmt.Sprintf("%s/jobs/%d", server.URL, s.job.ID)
	return s
}

func (s *solver) hang(t *testing.T) {
	t.Helper()
	if err := os.WriteFile(s.lock, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func (s *solver) recover(t *testing.T) {
	t.Helper()
	if err := os.Remove(s.lock); err != nil {
		t.Fatal(err)
	}
}

// simulate opens a job of simulated ranks, and sends its history and one heartbeat.
func simulate(t *testing.T, server *rig.Server, spec simulated.Spec) *simulated.Job {
	t.Helper()
	job, err := simulated.NewServer(server.URL, server.Token).Open(t.Context(), spec)
	if err == nil {
		err = job.Beat(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return job
}

// runJob starts a command under watch, and returns its page.
func runJob(t *testing.T, server *rig.Server, name string, command ...string) (*rig.Process, string) {
	t.Helper()
	process := server.Run(t, name, command...)
	return process, fmt.Sprintf("%s/jobs/%d", server.URL, server.AwaitJob(t, name, nil).ID)
}

// lacks fails the test if what matches a selector shows a text.
func lacks(tab *chromium.Tab, selector, text string) {
	tab.T.Helper()
	if shown := tab.Text(selector); shown == "" || strings.Contains(shown, text) {
		tab.T.Errorf("%s should show something, and not %q: %.2000s", selector, text, shown)
	}
}

// signedIn opens a browser as the admin.
func signedIn(t *testing.T, server *rig.Server) *chromium.Tab {
	t.Helper()
	tab := chromium.Open(t)
	tab.Go(server.SignInLink(t))
	return tab
}

// cellPoint is JavaScript for a point on the canvas, in one of a small job's
// cells and clear of what is drawn on it.
func cellPoint(rank int) string {
	const pitch, inside = 72, 16
	return fmt.Sprintf("%d, %d", rank*pitch+inside, inside)
}

// awaitCell waits until the canvas paints a rank in the colour of a class.
func awaitCell(tab interface{ Await(string) }, rank int, class string) {
	tab.Await(fmt.Sprintf(`(() => {
		const swatch = document.querySelector("#legend .%s");
		const copy = new OffscreenCanvas(400, 100).getContext("2d");
		copy.drawImage(document.getElementById("grid"), 0, 0);
		const [r, g, b, alpha] = copy.getImageData(%s, 1, 1).data;
		return swatch && alpha === 255 && getComputedStyle(swatch).backgroundColor === "rgb(" + [r, g, b].join(", ") + ")";
	})()`, class, cellPoint(rank)))
}

// clickCell presses a rank with the mouse, until its panel opens.
func clickCell(t *testing.T, tab *chromium.Tab, rank int) {
	t.Helper()
	pressCanvas(t, tab, cellPoint(rank), rank)
}

// pressCanvas presses a point of the grid until a panel opens, which must be the rank's.
func pressCanvas(t *testing.T, tab *chromium.Tab, where string, rank int) {
	t.Helper()
	rig.Eventually(t, "the rank's panel to open", func() (bool, any) {
		point := chromium.Value[[]float64](tab, fmt.Sprintf(`((x, y, grid) => {
			grid.scrollIntoView({block: "nearest"});
			return [grid.getBoundingClientRect().left + x, grid.getBoundingClientRect().top + y];
		})(%s, document.getElementById("grid"))`, where))
		chromium.Do(tab, chromedp.MouseClickXY(point[0], point[1]))
		chosen := chromium.Value[string](tab, `new URLSearchParams(location.search).get("rank") ?? ""`)
		return chosen == fmt.Sprint(rank), chosen
	})
}

// fetchLink returns what the first link that matches a selector leads to.
func fetchLink(tab *chromium.Tab, selector string) string {
	return chromium.Value[string](tab, fmt.Sprintf(`fetch(document.querySelector(%q).href).then(r => r.text())`, selector))
}

func wantNoInjection(t *testing.T, tab *chromium.Tab) {
	t.Helper()
	if chromium.Value[bool](tab, `!!document.getElementById("injected")`) {
		t.Error("the job's text became an element of the page")
	}
}
