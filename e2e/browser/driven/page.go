// Package driven is what tests do with a page, in whichever browser.
package driven

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

// NoteLeaving must run in each new page, so that one on its way out does not answer for the one that follows it.
// Firefox ESR 140 has no Navigation API, so after a click its tests wait for what only the next page shows.
const NoteLeaving = `window.navigation?.addEventListener("navigate", e => { window.leaving ||= !e.destination.sameDocument && !e.downloadRequest; })`

const settled = `document.readyState === "complete" && !window.leaving`

// Browser is one with a page open.
type Browser interface {
	// Evaluate awaits a JavaScript expression, and decodes its value as JSON.
	Evaluate(expression string, into any) error
	Screenshot() (png []byte, err error)
}

// Page is that page, for one test.
type Page struct {
	Browser
	T testing.TB
}

func (p Page) must(err error) {
	p.T.Helper()
	if err != nil {
		p.T.Fatal(err)
	}
}

// Focus gives an element the keyboard.
func (p Page) Focus(selector string) {
	p.T.Helper()
	p.Await(fmt.Sprintf(`(e => (e?.focus(), e && document.activeElement === e))(document.querySelector(%s))`, quote(selector)))
}

// Audit fails the test for all that axe-core finds, and leaves a picture of the page among its artifacts.
func (p Page) Audit(name string) {
	p.T.Helper()
	axe, err := os.ReadFile(rig.Path("web", "node_modules", "axe-core", "axe.min.js"))
	p.must(err)
	p.Await("true")
	var faults []string
	p.must(p.Evaluate("(function () {"+string(axe)+`
		return axe.run({preload: false, resultTypes: ["violations"]}).then(({violations}) =>
			violations.flatMap(v => v.nodes.slice(0, 3).map(n => v.id + " at " + n.target + ": " + n.failureSummary)));
	})()`, &faults))
	for _, fault := range faults {
		p.T.Errorf("axe-core, on %s: %s", name, fault)
	}
	picture, err := p.Screenshot()
	p.must(err)
	p.must(os.WriteFile(filepath.Join(p.T.ArtifactDir(), name+".png"), picture, 0o600))
}

// Await waits for a JavaScript condition to hold, also across a change of page.
func (p Page) Await(condition string) {
	p.T.Helper()
	rig.Eventually(p.T, condition, func() (bool, any) {
		var holds bool
		err := p.Evaluate(settled+" && !!("+condition+")", &holds)
		return holds, err
	})
}

// Text returns the visible text of all that matches a selector, with its spaces evened out.
func (p Page) Text(selector string) string {
	// Between two pages there is no text, which is no failure.
	var text string
	_ = p.Evaluate(fmt.Sprintf(`!(%s) ? "" :
		[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.innerText ?? e.textContent).join(" ")`, settled, quote(selector)), &text)
	return strings.Join(strings.Fields(text), " ")
}

// Sees waits until what matches a selector shows all the given texts.
func (p Page) Sees(selector string, texts ...string) {
	p.T.Helper()
	rig.Eventually(p.T, fmt.Sprintf("%s to show %q", selector, texts), func() (bool, any) {
		shown := p.Text(selector)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }), shown
	})
}

// Click presses the first visible element that matches a selector and shows the text.
// It does so in one step, because live pages move under a slow pointer.
func (p Page) Click(selector, text string) {
	p.T.Helper()
	find := fmt.Sprintf(`[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && e.innerText.includes(%s))`, quote(selector), quote(text))
	p.Await(fmt.Sprintf("(e => (e?.click(), e))(%s)", find))
}

// Set gives a field a value, as typing or choosing would.
func (p Page) Set(selector, value string) {
	p.T.Helper()
	p.Await(fmt.Sprintf(`(e => e && (e.value = %s, ["input", "change"].map(type => e.dispatchEvent(new Event(type, {bubbles: true})))))(document.querySelector(%s))`,
		quote(value), quote(selector)))
}

// Painted waits for the job page's grid, and returns how long after the start
// of navigation it was first drawn.
func (p Page) Painted() time.Duration {
	p.T.Helper()
	const mark = `performance.getEntriesByName("grid-painted")[0]`
	p.Await(mark)
	var milliseconds float64
	p.must(p.Evaluate(mark+".startTime", &milliseconds))
	return time.Duration(milliseconds * float64(time.Millisecond))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
