package auth

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
)

func startProvider(t *testing.T) (*mockoidc.MockOIDC, OIDCConfig) {
	t.Helper()
	provider, err := mockoidc.Run()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = provider.Shutdown() })
	return provider, OIDCConfig{
		Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret,
		Scopes: []string{"profile", "email", "groups"},
	}
}

func TestOIDCGivesRolesUnderAPrefix(t *testing.T) {
	provider, config := startProvider(t)
	s := newSite(t, Config{PublicURL: "/rankwatch", OIDC: config, Admins: People{Groups: []string{"hpc-ops"}}})
	newVisitor(t).get(s.url+"/jobs/7", "Accept", "text/html").want(200, `"OIDC":"/rankwatch/signin/oidc?next=%2Fjobs%2F7"`)
	for group, want := range map[string]string{"physics": "user ann", "hpc-ops": "admin ann"} {
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "ann", Groups: []string{group}})
		if landed := newVisitor(t).get(s.url+pathOIDC+"?next=/jobs/7").want(200, want); landed.url != s.url+"/jobs/7" {
			t.Errorf("signing in led to %s", landed.url)
		}
	}
}

func TestASignInsGroupMakesALead(t *testing.T) {
	provider, config := startProvider(t)
	s := newSite(t, Config{OIDC: config, Leads: []Lead{{Groups: []string{"physics-pi"}, Accounts: []string{"physics"}}}})
	for group, want := range map[string]string{"physics": "user ann", "physics-pi": "user ann physics"} {
		provider.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "ann", Groups: []string{"staff", group}})
		if got := newVisitor(t).get(s.url + pathOIDC).body; got != want {
			t.Errorf("a member of %s is %q", group, got)
		}
	}
}

// callbackOf takes a browser to the provider, and returns where that sends it back to.
func callbackOf(s *site, browser visitor, alter func(url.Values)) string {
	authorize, _ := url.Parse(browser.stay().get(s.url + pathOIDC).header.Get("Location"))
	query := authorize.Query()
	alter(query)
	authorize.RawQuery = query.Encode()
	return browser.stay().get(authorize.String()).header.Get("Location")
}

func TestOIDCMayFinishOnAnotherServer(t *testing.T) {
	_, config := startProvider(t)
	one := newSite(t, Config{OIDC: config})
	two := newSiteOn(t, one.db, Config{OIDC: config})
	browser := newVisitor(t)
	callback := callbackOf(one, browser, func(url.Values) {})
	browser.get(strings.Replace(callback, one.url, two.url, 1)).want(200, "user jane.doe")
}

func TestOIDCRefusesAnAnswerToAnotherSignIn(t *testing.T) {
	_, config := startProvider(t)
	s := newSite(t, Config{OIDC: config})
	browser := newVisitor(t)
	newVisitor(t).get(callbackOf(s, browser, func(url.Values) {})).want(400, "not started in this browser")
	browser.get(callbackOf(s, browser, func(q url.Values) { q.Set("state", "other") })).want(400, "not started in this browser")
	browser.get(callbackOf(s, browser, func(q url.Values) { q.Set("nonce", "other") })).want(400, "another sign-in")
	browser.get(callbackOf(s, browser, func(q url.Values) { q.Set("code_challenge", "other") })).want(503, "its log says why")
	browser.get(callbackOf(s, browser, func(url.Values) {})+"&error=access_denied").want(403, "access_denied")
	browser.get(s.url+"/").want(401, "token is needed")
}

func TestTokensWorkWhileTheProviderIsDown(t *testing.T) {
	provider, config := startProvider(t)
	if err := provider.Shutdown(); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, Config{OIDC: config})
	newVisitor(t).get(s.url+pathOIDC).want(503, "its log says why")
	s.as(adminToken).want(200, "admin")
}

func TestClaimsNameTheClusterUser(t *testing.T) {
	config := OIDCConfig{UserClaim: "email", UserSuffix: "@example.org"}
	for want, claims := range map[string]map[string]any{
		"ann":          {"email": "ann@example.org", "email_verified": true},
		"does not end": {"email": "ann@example.com"},
		"not verified": {"email": "ann@example.org", "email_verified": false},
		"no claim":     {"preferred_username": "ann"},
	} {
		got, _, err := config.readClaims(claims)
		if got != want && (err == nil || want == "ann" || !strings.Contains(err.Error(), want)) {
			t.Errorf("%v: got %q, %v; want %q", claims, got, err, want)
		}
	}
}

// terse is an account of a provider that, like Authelia, keeps all but the subject for UserInfo.
type terse struct {
	subject string
	info    map[string]any
}

func (u terse) ID() string                                                          { return u.subject }
func (u terse) Userinfo([]string) ([]byte, error)                                   { return json.Marshal(u.info) }
func (u terse) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) { return base, nil }

func TestOIDCReadsUserInfo(t *testing.T) {
	provider, config := startProvider(t)
	s := newSite(t, Config{OIDC: config, Viewers: People{Groups: []string{"support"}}})
	provider.QueueUser(terse{"1", map[string]any{"sub": "1", "preferred_username": "ann", "groups": []string{"support"}}})
	newVisitor(t).get(s.url+pathOIDC).want(200, "viewer ann")
	provider.QueueUser(terse{"2", map[string]any{"sub": "3", "preferred_username": "bob"}})
	newVisitor(t).get(s.url+pathOIDC).want(503, "its log says why")
}

func TestEditingAProfileDoesNotMakeAnotherUser(t *testing.T) {
	provider, config := startProvider(t)
	s := newSite(t, Config{OIDC: config, Admins: People{Users: []string{"ann", "carol"}}})
	signIn := func(browser visitor, subject, name string) answer {
		provider.QueueUser(&mockoidc.MockUser{Subject: subject, PreferredUsername: name})
		return browser.get(s.url + pathOIDC)
	}
	anns := newVisitor(t)
	signIn(anns, "1", "ann").want(200, "admin ann")
	signIn(newVisitor(t), "2", "bob").want(200, "user bob")
	signIn(newVisitor(t), "2", "ann").want(200, "user bob")
	signIn(newVisitor(t), "2", "carol").want(200, "user bob")
	signIn(newVisitor(t), "3", "ann").want(403, "another account")

	if err := s.FreeName(t.Context(), admin, "ann"); err != nil {
		t.Fatal(err)
	}
	anns.get(s.url+"/").want(401, "sign in again")
	signIn(newVisitor(t), "3", "ann").want(200, "admin ann")
}
