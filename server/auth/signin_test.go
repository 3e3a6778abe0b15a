package auth

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/rankwatch/rankwatch/api"
)

func (s *site) link(token string) string {
	s.t.Helper()
	path, err := s.NewLink(s.t.Context(), s.holder(token))
	if err != nil {
		s.t.Fatal(err)
	}
	return s.url + path
}

func (s *site) signedIn(token string) visitor {
	s.t.Helper()
	browser := newVisitor(s.t)
	if landed := browser.get(s.link(token)).want(200, ""); landed.url != s.url+"/" {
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
		"signed in again": func(v visitor) { v.get(s.link(adminToken)) },
	} {
		_, secret := s.token(admin, api.TokenRequest{User: "ann"})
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
	got := newVisitor(t).stay().get(s.link(adminToken))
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
	browser.send("POST", s.url+PathSignIn, "token="+s.MintJobToken(admin, 1, "ann")).want(403, "role job cannot")
	browser.send("POST", s.url+PathSignIn, "token="+adminToken, "Sec-Fetch-Site", "cross-site").want(403, "another site")
	browser.get(s.link(adminToken), "Sec-Fetch-Site", "cross-site").want(200, `"Token":"`+codePrefix)
	if got := browser.get(s.url+PathSignIn+"?token="+adminToken).want(400, "not taken from an address"); strings.Contains(got.body, adminToken) {
		t.Error("the page repeats the token")
	}
	browser.get(s.url+"/").want(401, "token is needed")
}

func TestSignInLeadsNowhereElse(t *testing.T) {
	s := newSite(t, Config{})
	for _, next := range []string{"//example.org", "https://example.org", `/\example.org`, "/\t/example.org", "example.org", "/.//example.org", "/a/..//example.org"} {
		got := newVisitor(t).stay().get(s.link(adminToken) + "&next=" + url.QueryEscape(next))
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

// The sites' own beat is an hour, so only word of the withdrawal can close these.
func TestWebsocketEndsAtOnceOnEveryServer(t *testing.T) {
	one := newSite(t, Config{})
	two := newSiteOn(t, one.db, Config{})
	two.holdSockets()
	maker, secret := one.token(admin, api.TokenRequest{Role: RoleAdmin})
	_, made := one.token(one.holder(secret), api.TokenRequest{Role: RoleViewer})
	for i, end := range []func(visitor){
		func(v visitor) { v.get(one.link(adminToken)).want(200, "admin") },
		func(v visitor) { v.send("POST", one.url+PathSignOut, "") },
		func(visitor) { _ = one.RevokeToken(t.Context(), admin, maker.ID) },
	} {
		browser := one.signedIn(made)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		conn, _, err := websocket.Dial(ctx, two.url+"/socket", &websocket.DialOptions{HTTPClient: browser.Client}) //nolint:bodyclose // Dial closes it.
		if err != nil {
			t.Fatal(err)
		}
		end(browser)
		if _, _, err := conn.Read(ctx); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestLinkWorksOnceAndNotForLong(t *testing.T) {
	s := newSite(t, Config{})
	token, secret := s.token(admin, api.TokenRequest{User: "ann"})
	link, browser := s.link(secret), newVisitor(t)
	if strings.Contains(link, strings.TrimPrefix(secret, tokenPrefix)) {
		t.Errorf("%s holds the token", link)
	}
	_, code, _ := strings.Cut(link, "=")
	s.as(code).want(401, "not known")
	browser.get(link, "Sec-Fetch-Site", "cross-site").want(200, code)
	browser.send("POST", s.url+PathSignIn, "token="+code).want(200, "user ann")
	newVisitor(t).get(link).want(401, `has been used`).want(401, `"Onward":""`)
	browser.get(link).want(401, `"Onward":"/"`)
	browser.get(s.url+"/").want(200, "user ann")

	link = s.link(secret)
	s.exec(`UPDATE sign_in_links SET expires_at = expires_at - interval '10 minutes'`)
	newVisitor(t).get(link).want(401, "expired")
	link = s.link(secret)
	if err := s.RevokeToken(t.Context(), admin, token.ID); err != nil {
		t.Fatal(err)
	}
	newVisitor(t).get(link).want(401, "expired")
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
