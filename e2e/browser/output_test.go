package browser_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// colourful has no newline at its end.
const colourful = `
import sys
out = sys.stdout.buffer
for percent in range(101):
    out.write(b"\r%3d%% |%-50s|" % (percent, b"#" * (percent // 2)))
out.write(b"\n\x1b[1;31mer\x1b[0mror: caf\xe9 \x1b[38;5;34mgreen\nstill green\x1b[0m\n")
out.write(b"wide " * 20000 + b"far end\nlast words")
`

func TestTheOutputViewer(t *testing.T) {
	server := rig.Serve(t)
	browser := signedIn(t, server)
	// finish runs ranks to their end, and opens their output.
	finish := func(t *testing.T, command ...string) (*chromium.Tab, *rig.Process, string) {
		t.Helper()
		process, page := runJob(t, server, t.Name(), command...)
		process.Wait()
		server.AwaitJob(t, t.Name(), func(job api.Job) bool { return job.EndedAt != nil && job.Health == api.OK })
		browser.For(t).Go(page + "/output")
		return browser.For(t), process, page + "/output"
	}

	t.Run("as a terminal", func(t *testing.T) {
		tab, process, page := finish(t, rig.MPICH.Launch(1, "python3", "-c", colourful)...)
		tab.Sees("#log", "100% |####", `error: caf\xe9 green`, "100,007 characters", "last words")
		lacks(tab, "#log", "17%")
		lacks(tab, "#log", "far end")
		tab.Sees("#log .term-fg31", "er")
		tab.Sees("#log .term-fgx34", "green still green")
		tab.Audit("colours")
		tab.Click("#log summary", "characters")
		tab.Sees("#log", "far end")

		tab.Go(page + "?q=far+end")
		tab.Sees("#log summary mark", "far end")
		tab.Go(page + "?q=error:&rank=0")
		tab.Sees("#log mark", "error:")
		const digest = `fetch(document.querySelector('a[href*="output.txt"]').href).then(r => r.arrayBuffer()).then(b => crypto.subtle.digest("SHA-256", b))
			.then(d => [...new Uint8Array(d)].map(n => n.toString(16).padStart(2, "0")).join(""))`
		if got := chromium.Value[string](tab, digest); got != fmt.Sprintf("%x", sha256.Sum256([]byte(process.Stdout()))) {
			t.Error("the download is not the bytes that the rank wrote")
		}
	})

	t.Run("100,000 lines", func(t *testing.T) {
		tab, _, page := finish(t, rig.MPICH.Launch(2, "seq", "-f", "line %g of many", "50000")...)
		tab.Sees("#log", "line 50000 of many")
		readBackwards(t, tab)

		tab.Keys("input[name=q]", "LINE 777"+kb.Enter)
		tab.Sees("#log-note", "22 matching lines.")
		tab.Audit("search")
		tab.Click("#log a", "In context")
		tab.Sees("#log .target", "line 777 of many")
		tab.Sees("#log", "line 776 of many", "line 778 of many", "Earlier output", "Later output")
		tab.Await(`(r => r.top > log.getBoundingClientRect().top && r.bottom < innerHeight)(document.querySelector("#log .target").getBoundingClientRect())`)
		tab.Audit("context")
		tab.Go(page + "?q=many")
		tab.Sees("#log-note", "100,000 matching lines. The first 200 are shown.")
		tab.Go(page + "?view=folded")
		tab.Sees("#log-note", "the last 300 distinct lines")
	})

	t.Run("folded", func(t *testing.T) {
		tab, _, page := finish(t, rig.MPICH.Launch(2, "sh", "-c", `echo checkpoint; [ $PMI_RANK = 1 ] || { seq 20; echo checkpoint; }`)...)
		tab.Go(page + "?view=folded")
		tab.Sees("#log .odd", "checkpoint", "not printed this time by rank 1")
		tab.Await(`document.querySelectorAll("#log .odd").length === 1`)
		tab.Audit("folded")
	})

	t.Run("capture off", func(t *testing.T) {
		tab, _, _ := finish(t, append([]string{"env", "RANKWATCH_OUTPUT=off"}, rig.MPICH.Launch(2, "sh", "-c", "echo unseen; sleep 1")...)...)
		tab.Sees("#log", "Output is not captured", "output is turned off")
		lacks(tab, "#log", "buffer")
	})
}

// readBackwards follows "Earlier output" to the start, and wants each rank's lines whole and in order.
func readBackwards(t *testing.T, tab *chromium.Tab) {
	t.Helper()
	next := map[string]int{"0": 50_000, "1": 50_000}
	for address := chromium.Value[string](tab, "location.href"); address != ""; {
		page := chromium.Value[struct {
			Earlier string
			Lines   []string
		}](tab, fmt.Sprintf(`fetch(%q).then(r => r.text()).then(html => new DOMParser().parseFromString(html, "text/html")).then(page => ({
			Earlier: page.querySelector('#log a[href*="before="]')?.getAttribute("href") ?? "",
			Lines: [...page.querySelectorAll("#log .who")].reverse().map(who => who.textContent + " " + who.nextElementSibling.textContent),
		}))`, address))
		for _, line := range page.Lines {
			rank, text, _ := strings.Cut(line, " ")
			if want := fmt.Sprintf("line %d of many", next[rank]); text != want {
				t.Fatalf("%s has %q of rank %s, where %q is due", address, text, rank, want)
			}
			next[rank]--
		}
		address = page.Earlier
	}
	if next["0"]+next["1"] != 0 {
		t.Errorf("these lines were not reached: %v", next)
	}
}
