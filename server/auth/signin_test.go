package auth

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func (s *site) signedIn(token string) visitor {
	s.t.Helper()
	browser := newVisitor(s.t)
	if landed := browser.get(SignInLink(s.url, token)).want(200, ""); landed.url != s.url+"/" {
		s.t.Fatalf("the sign-in link led to %s", landed.url)
	}
	return browser
}

func TestSessionEndsWithWhatStartedIt(t *testing.T) {
	s := newSite(t, Config{})
	for name, end := range map[string]func(visitor){
		"revoked":         func(visitor) { s.exec(`DELETE FROM tokens`) },
		"token expired":   func(visitor) { s.exec(`UPDATE tokens SET expires_at = now()`) },
		"session expired": func(visitor) { s.exec(`UPDATE sessions SET expires_at = now()`) },
		"signed out":      func(v visitor) { v.send("POST", s.url+PathSignOut, "") },
	} {
		_, secret := s.token(admin, TokenRequest{User: "ann"})
		browser := s.signedIn(secret)
		browser.get(s.url+"/").want(200, "user ann")
		address, _ := url.Parse(s.url)
		cookie := browser.Jar.Cookies(address)[0].String()
		end(browser)
		if got := newVisitor(t).get(s.url+"/", "Cookie", cookie); got.status != 401 {
			t.Errorf("%s: the cookie still gives %d %s", name, got.status, got.body)
		}
	}
}

func TestAdminSessionHoldsOnReplicasUntilTheTokenChanges(t *testing.T) {
	s := newSite(t, Config{})
	browser := s.signedIn(adminToken)
	browser.get(newSiteOn(t, s.db, Config{}).url+"/").want(200, "admin")
	browser.get(newSiteOn(t, s.db, Config{AdminToken: NewSecret()}).url+"/").want(401, "sign in again")
}

func TestCookieIsGuarded(t *testing.T) {
	s := newSite(t, Config{PublicURL: "https://hpc.example.org/rankwatch/"})
	got := newVisitor(t).stay().get(SignInLink(s.url, adminToken))
	cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie"))
	if err != nil {
		t.Fatal(err)
	}
	guarded := cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteLaxMode && cookie.Path == "/rankwatch/"
	if !guarded || strings.Contains(cookie.Value, adminToken) || got.header.Get("Location") != "/rankwatch/" {
		t.Errorf("got %v", got.header)
	}
}

func TestSignInsThatAreRefused(t *testing.T) {
	s := newSite(t, Config{})
	browser := newVisitor(t)
	browser.send("POST", s.url+PathSignIn, "token=wrong").want(401, "not known")
	browser.send("POST", s.url+PathSignIn, "token="+s.MintJobToken(1, "ann")).want(403, "job's token")
	browser.send("POST", s.url+PathSignIn, "token="+adminToken, "Sec-Fetch-Site", "cross-site").want(403, "another site")
	browser.get(SignInLink(s.url, adminToken), "Sec-Fetch-Site", "cross-site").want(200, `"Token":"`+adminToken)
	browser.get(s.url+"/").want(401, "token is needed")
}

func TestSignInLeadsNowhereElse(t *testing.T) {
	s := newSite(t, Config{})
	for _, next := range []string{"//example.org", "https://example.org", `/\example.org`, "/\t/example.org", "example.org", "/.//example.org", "/a/..//example.org"} {
		got := newVisitor(t).stay().get(SignInLink(s.url, adminToken) + "&next=" + url.QueryEscape(next))
		if location := got.header.Get("Location"); location != "/" && location != "/example.org" {
			t.Errorf("next=%q leads to %q", next, location)
		}
	}
}

func TestAnotherSiteCannotActForABrowser(t *testing.T) {
	s := newSite(t, Config{})
	browser := s.signedIn(adminToken)
	for _, c := range []struct {
		status  int
		headers []string
	}{
		{200, []string{"Sec-Fetch-Site", "same-origin"}},
		{200, []string{"Origin", s.url}},
		{403, []string{"Sec-Fetch-Site", "cross-site"}},
		{403, []string{"Sec-Fetch-Site", "same-site"}},
		{403, []string{"Origin", "http://127.0.0.1:1"}},
		{403, []string{"Origin", "null"}},
		{401, []string{"Origin", "http://127.0.0.1:1", "Authorization", "Bearer wrong"}},
	} {
		if got := browser.send("POST", s.url+"/act", "", c.headers...); got.status != c.status {
			t.Errorf("%q: got %d, want %d", c.headers, got.status, c.status)
		}
	}
}

// holdSockets adds a websocket that stays open until its request's context ends.
func (s *site) holdSockets() {
	s.router.With(s.Require(ReadJobs)).Get("/socket", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err == nil {
			<-r.Context().Done()
			conn.Close(websocket.StatusPolicyViolation, "withdrawn")
		}
	})
}

func TestWebsocketChecksItsOrigin(t *testing.T) {
	s := newSite(t, Config{PublicURL: "http://hpc.example.org"})
	s.holdSockets()
	browser := s.signedIn(adminToken)
	for origin, allowed := range map[string]bool{
		s.url: true, "http://hpc.example.org": true, "http://hpc.example.org:81": false, "http://127.0.0.1:1": false, "null": false,
	} {
		options := &websocket.DialOptions{HTTPClient: browser.Client, HTTPHeader: http.Header{"Origin": {origin}}}
		conn, _, err := websocket.Dial(t.Context(), s.url+"/socket", options) //nolint:bodyclose // Dial closes it.
		if err == nil {
			_ = conn.CloseNow()
		}
		if (err == nil) != allowed {
			t.Errorf("from %s: got %v", origin, err)
		}
	}
}

func TestWebsocketEndsWhenItsTokenIsRevoked(t *testing.T) {
	s := newSite(t, Config{})
	s.recheck = 10 * time.Millisecond
	s.holdSockets()
	_, secret := s.token(admin, TokenRequest{Role: RoleViewer})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + secret}}}
	conn, _, err := websocket.Dial(ctx, s.url+"/socket", options) //nolint:bodyclose // Dial closes it.
	if err != nil {
		t.Fatal(err)
	}
	s.exec(`DELETE FROM tokens`)
	if _, _, err := conn.Read(ctx); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
		t.Errorf("got %v", err)
	}
}

func TestProxyHeaderCountsOnlyFromAListedAddress(t *testing.T) {
	behind := func(address string) *site {
		var network Network
		if err := network.UnmarshalText([]byte(address)); err != nil {
			t.Fatal(err)
		}
		return newSite(t, Config{
			Proxy:  ProxyConfig{Addresses: []Network{network}, UserHeader: "X-User", GroupsHeader: "X-Groups"},
			Admins: People{Users: []string{"root"}}, Viewers: People{Groups: []string{"support"}},
		})
	}
	v, s := newVisitor(t), behind("127.0.0.0/8")
	v.get(s.url+"/", "X-User", "ann").want(200, "user ann")
	v.get(s.url+"/", "X-User", "root").want(200, "admin root")
	v.get(s.url+"/", "X-User", "bob", "X-Groups", "physics, support").want(200, "viewer bob")
	v.get(s.url+"/", "X-User", "root", "X-User", "ann").want(403, "came twice")
	v.get(s.url+"/", "X-User", "root, ann").want(403, "not a user name")
	v.get(s.url+"/").want(401, "token is needed")
	v.send("POST", s.url+"/act", "", "X-User", "root", "Sec-Fetch-Site", "cross-site").want(403, "another site")

	v.get(behind("192.0.2.7").url+"/", "X-User", "root", "X-Forwarded-For", "192.0.2.7").want(401, "token is needed")
}
