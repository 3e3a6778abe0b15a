// Package chromium drives a real headless Chromium for tests and benchmarks.
// Anything that a page writes to its console fails the test.
package chromium

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

// A page that is on its way out must not answer for the one that follows it.
const (
	noteLeaving = `navigation.addEventListener("navigate", e => { window.leaving ||= !e.destination.sameDocument; })`
	settled     = `document.readyState === "complete" && !window.leaving`
)

// Tab is a browser with one page open.
type Tab struct {
	// Context reaches the page with chromedp itself.
	Context context.Context
	t       testing.TB
	console *console
}

type console struct {
	mu       sync.Mutex
	messages []string
	expected []string
}

// Open starts a browser with a new profile, and ends it with the test.
func Open(t testing.TB) *Tab {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WindowSize(1440, 1000), chromedp.WSURLReadTimeout(rig.Patience))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}

	tab := &Tab{Context: ctx, t: t, console: &console{}}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning) {
				tab.console.mu.Lock()
				tab.console.messages = append(tab.console.messages, message.Text+" ("+message.URL+")")
				tab.console.mu.Unlock()
			}
		}
	}()
	t.Cleanup(tab.checkConsole)
	Call(tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: noteLeaving})
	return tab
}

// For returns the same tab, reporting to a subtest.
func (tab *Tab) For(t testing.TB) *Tab {
	return &Tab{Context: tab.Context, t: t, console: tab.console}
}

// Expect lets the console hold messages with any of these texts in them, such
// as the failed requests of a test that stops the server.
func (tab *Tab) Expect(texts ...string) {
	tab.console.expected = append(tab.console.expected, texts...)
}

func (tab *Tab) checkConsole() {
	tab.console.mu.Lock()
	defer tab.console.mu.Unlock()
	for _, message := range tab.console.messages {
		if !slices.ContainsFunc(tab.console.expected, func(text string) bool { return strings.Contains(message, text) }) {
			tab.t.Errorf("the browser's console says: %s", message)
		}
	}
}

func run[T any](tab *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(tab.Context, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Do runs one of chromedp's actions and returns its value.
func Do[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	value, err := run(tab, action)
	if err != nil {
		tab.t.Fatal(err)
	}
	return value
}

// Call sends a command of the DevTools protocol.
func Call[P, R any](tab *Tab, command cdp.Command[P, R], params P) R {
	tab.t.Helper()
	return Do(tab, func(ctx context.Context, target *chromedp.Target) (R, error) {
		return cdp.Call(ctx, target, command, params)
	})
}

// Value returns the value of a JavaScript expression.
func Value[T any](tab *Tab, expression string) T {
	tab.t.Helper()
	return Do(tab, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Go opens an address and waits for it to load.
func (tab *Tab) Go(url string) {
	tab.t.Helper()
	Do(tab, chromedp.Navigate(url))
}

// Await waits for a JavaScript condition to hold, also across a change of page.
func (tab *Tab) Await(condition string) {
	tab.t.Helper()
	rig.Eventually(tab.t, condition, func() (bool, any) {
		holds, err := run(tab, chromedp.Evaluate[bool](settled+" && !!("+condition+")"))
		return holds, err
	})
}

// Text returns the visible text of all that matches a selector, with its spaces evened out.
func (tab *Tab) Text(selector string) string {
	// Between two pages there is no text, which is no failure.
	text, _ := run(tab, chromedp.Evaluate[string](fmt.Sprintf(`!(%s) ? "" :
		[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.innerText ?? e.textContent).join(" ")`, settled, quote(selector))))
	return strings.Join(strings.Fields(text), " ")
}

// Sees waits until what matches a selector shows all the given texts.
func (tab *Tab) Sees(selector string, texts ...string) {
	tab.t.Helper()
	rig.Eventually(tab.t, fmt.Sprintf("%s to show %q", selector, texts), func() (bool, any) {
		shown := tab.Text(selector)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }), shown
	})
}

// Click presses the first visible element that matches a selector and shows the text.
// It does so in one step, because live pages move under a slow pointer.
func (tab *Tab) Click(selector, text string) {
	tab.t.Helper()
	find := fmt.Sprintf(`[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && e.innerText.includes(%s))`, quote(selector), quote(text))
	tab.Await(fmt.Sprintf("(e => (e?.click(), e))(%s)", find))
}

// Set gives a field a value, as typing or choosing would.
func (tab *Tab) Set(selector, value string) {
	tab.t.Helper()
	tab.Await(fmt.Sprintf(`(e => e && (e.value = %s, ["input", "change"].map(type => e.dispatchEvent(new Event(type, {bubbles: true})))))(document.querySelector(%s))`,
		quote(value), quote(selector)))
}

// Keys focuses an element and types on it.
func (tab *Tab) Keys(selector, keys string) {
	tab.t.Helper()
	tab.Await(fmt.Sprintf(`(e => (e?.focus(), e && document.activeElement === e))(document.querySelector(%s))`, quote(selector)))
	Do(tab, chromedp.KeyEvent(keys))
}

// Painted waits for the job page's grid, and returns how long after the start
// of navigation it was first drawn.
func (tab *Tab) Painted() time.Duration {
	tab.t.Helper()
	const mark = `performance.getEntriesByName("grid-painted")[0]`
	tab.Await(mark)
	return time.Duration(Value[float64](tab, mark+".startTime") * float64(time.Millisecond))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
