package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/rankwatch/rankwatch/e2e/browser/chromium"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// TestSiteBehindAProxy goes through a proxy that serves nothing outside the
// prefix and rewrites Host, so that any address made without the prefix fails.
func TestSiteBehindAProxy(t *testing.T) {
	const prefix = "/tools/rankwatch"
	routes := http.NewServeMux()
	proxy := httptest.NewServer(routes)
	t.Cleanup(proxy.Close)
	site := proxy.URL + prefix
	server := rig.Serve(t, "--stall-after", "2s", "--public-url", site)
	routes.Handle(prefix+"/", http.StripPrefix(prefix, forwardTo(t, server.URL)))

	server.Run(t, "deadlock", rig.MPICH.Launch(2, rig.MPICH.Compile(t, rig.Case(t, "head-to-head-send"))...)...)
	page := fmt.Sprintf("%s/jobs/%d", site, server.AwaitJob(t, "deadlock", nil).ID)
	tab := chromium.Open(t)
	tab.Expect("status of 401", "status of 502", "WebSocket connection to")

	tab.Go(page)
	tab.Keys("input[name=token]", "wrong"+kb.Enter)
	tab.Sees("[role=alert]", "token")
	tab.Keys("input[name=token]", server.Token+kb.Enter)
	tab.Sees("#verdict", "Hung", "Deadlock", "proved")
	awaitCell(tab, 0, "s-waiting")
	tab.Await(`document.querySelectorAll("#waits .arrow.cycle").length === 2`)
	clickCell(t, tab, 1)
	tab.Await(`document.querySelector("#panel .uplot")`)

	surviveRestart(t, tab, server)
	keepTokens(tab, site, page)
}

func forwardTo(t *testing.T, address string) http.Handler {
	t.Helper()
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}

// surviveRestart checks that a job's page says when it is stale, and catches up.
func surviveRestart(t *testing.T, tab *chromium.Tab, server *rig.Server) {
	t.Helper()
	tab.Await(`window.neverReloaded = true`)
	server.Kill(t)
	tab.Sees("#offline", "Connection lost")
	server.Start(t)
	if _, err := server.DB(t).Exec(t.Context(), `UPDATE jobs SET name = 'renamed'`); err != nil {
		t.Fatal(err)
	}
	tab.Sees("h1", "renamed")
	tab.Await(`window.neverReloaded && offline.hidden`)
}

// keepTokens makes a user's token on the page, signs in with it, and revokes it.
func keepTokens(tab *chromium.Tab, site, othersJob string) {
	tab.Click(".top nav a", "Tokens")
	tab.Set("input[name=name]", "laptop")
	tab.Set("input[name=user]", "someone-else")
	tab.Click("#make-token", "")
	tab.Sees("#tokens", "laptop", "someone-else")
	secret := tab.Text("#secret code")

	tab.Click(".top button", "Sign out")
	tab.Keys("input[name=token]", secret+kb.Enter)
	tab.Sees("#jobs", "No jobs yet")
	for _, page := range []string{othersJob, othersJob + "/output", othersJob + "/stacks"} {
		tab.Expect("(" + page + ")") // its status of 404
		tab.Go(page)
		tab.Sees("main", "Not Found")
	}
	tab.Go(site + "/incidents")
	tab.Sees("#incidents", "No incidents")

	tab.Click(".top nav a", "Tokens")
	tab.Sees("#tokens", "laptop")
	tab.Await(`window.confirm = () => true`)
	tab.Click("#tokens button", "Revoke")
	tab.Sees("h1", "Sign in")
}
