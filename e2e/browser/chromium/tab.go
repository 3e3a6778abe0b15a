// Package chromium drives a real headless Chromium for tests and benchmarks.
// Anything that a page writes to its console fails the test.
package chromium

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/rankwatch/rankwatch/e2e/browser/driven"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// Tab is a browser with one page open.
type Tab struct {
	driven.Page
	// Context reaches the page with chromedp itself.
	Context context.Context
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

	tab := &Tab{driven.Page{Browser: browser{ctx}, T: t}, ctx, &console{}}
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
	Call(tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: driven.NoteLeaving})
	return tab
}

// For returns the same tab, reporting to a subtest.
func (tab *Tab) For(t testing.TB) *Tab {
	return &Tab{driven.Page{Browser: tab.Browser, T: t}, tab.Context, tab.console}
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
			tab.T.Errorf("the browser's console says: %s", message)
		}
	}
}

type browser struct{ ctx context.Context }

func run[T any](ctx context.Context, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b browser) Evaluate(expression string, into any) error {
	value, err := run(b.ctx, chromedp.Evaluate[json.RawMessage](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		return err
	}
	return json.Unmarshal(value, into)
}

func (b browser) Screenshot() ([]byte, error) { return run(b.ctx, chromedp.CaptureScreenshot()) }

// Do runs one of chromedp's actions and returns its value.
func Do[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.T.Helper()
	value, err := run(tab.Context, action)
	if err != nil {
		tab.T.Fatal(err)
	}
	return value
}

// Call sends a command of the DevTools protocol.
func Call[P, R any](tab *Tab, command cdp.Command[P, R], params P) R {
	tab.T.Helper()
	return Do(tab, func(ctx context.Context, target *chromedp.Target) (R, error) {
		return cdp.Call(ctx, target, command, params)
	})
}

// Value returns the value of a JavaScript expression.
func Value[T any](tab *Tab, expression string) T {
	tab.T.Helper()
	return Do(tab, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Go opens an address and waits for it to load.
func (tab *Tab) Go(url string) {
	tab.T.Helper()
	Do(tab, chromedp.Navigate(url))
}

// Keys focuses an element and types on it.
func (tab *Tab) Keys(selector, keys string) {
	tab.T.Helper()
	tab.Focus(selector)
	Do(tab, chromedp.KeyEvent(keys))
}
