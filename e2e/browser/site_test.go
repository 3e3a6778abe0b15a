package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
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
	tab.Audit("sign-in")
	tab.Keys("input[name=token]", server.Token+kb.Enter)
	tab.Sees("#verdict", "Hung", "Deadlock", "proved")
	awaitCell(tab, 0, "s-waiting")
	tab.Await(`document.querySelectorAll("#waits .arrow.cycle").length === 2`)
	lacks(tab, "#waits", "any of") // each is in a plain MPI_Send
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
	tab.Set("select[name=days]", "7")
	tab.Expect("status of 4")
	tab.Click("#make-token", "") // for no user
	tab.Sees("[role=alert]", "user")
	tab.Await(`document.querySelector("select[name=days]").value === "7"`)
	tab.Set("input[name=user]", "someone-else")
	tab.Click("#make-token", "")
	tab.Sees("#tokens", "laptop", "someone-else")
	secret := tab.Text("#secret code")
	chromium.Do(tab, chromedp.Reload())
	tab.Sees("[role=alert]", "has been made already")
	tab.Await(`document.querySelectorAll("#tokens tbody tr").length === 1`)

	tab.Click(".top button", "Sign out")
	tab.Keys("input[name=token]", secret+kb.Enter)
	tab.Sees("#jobs", "No jobs yet")
	for _, page := range []string{othersJob, othersJob + "/output", othersJob + "/stacks"} {
		tab.Expect("(" + page + ")") // its status of 404
		tab.Go(page)
		tab.Sees("main", "Not Found")
	}
	tab.Go(site + "/nodes")
	tab.Sees("main", "Forbidden", "The role user may not")
	tab.Audit("forbidden")
	tab.Go(site + "/incidents")
	tab.Sees("#incidents", "No incidents")

	tab.Click(".top nav a", "Tokens")
	tab.Sees("#tokens", "laptop")
	tab.Await(`window.confirm = () => true`)
	tab.Click("#tokens button", "Revoke")
	tab.Sees("h1", "Sign in")
}

func TestPeopleGetPagesWhenTheyAreTurnedAway(t *testing.T) {
	server := rig.Serve(t)
	tab := signedIn(t, server)
	tab.Expect("status of 401", "status of 503")
	tab.Go(server.URL + "/tokens")
	tab.Set("input[name=name]", "too late")
	insert(t, server, `DELETE FROM sessions`)
	tab.Click("#make-token", "")
	tab.Keys("input[name=token]", server.Token+kb.Enter)
	tab.Sees("#tokens", "No tokens have been made")

	// This connection outlives the server's, to let it in again.
	db, err := server.DB(t).Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Release()
	exec := func(sql string) {
		if _, err := db.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	exec(`UPDATE pg_authid SET rolcanlogin = false WHERE rolname = current_user`)
	defer exec(`UPDATE pg_authid SET rolcanlogin = true WHERE rolname = current_user`)
	rig.Eventually(t, "a page that says that the server is in trouble", func() (bool, any) {
		exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`)
		tab.Go(server.URL)
		return strings.Contains(tab.Text("main"), "Service Unavailable"), tab.Text("body")
	})
	tab.Audit("no-database")
}
