package auth

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
)

func TestTokenLivesUntilRevokedOnEveryServer(t *testing.T) {
	one := newSite(t, Config{})
	two := newSiteOn(t, one.db, Config{})
	token, secret := one.token(admin, api.TokenRequest{User: "ann"})
	two.as(secret).want(200, "user ann")

	var stored string
	if err := one.db.QueryRow(t.Context(), `SELECT tokens::text || encode(hash, 'escape') FROM tokens`).Scan(&stored); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(stored, strings.TrimPrefix(secret, tokenPrefix)) {
		t.Errorf("the secret is stored: %s", stored)
	}
	if listed, err := one.ListTokens(t.Context(), admin); err != nil || len(listed) != 1 || listed[0].LastUsedAt == nil {
		t.Errorf("listed %+v, %v; want one token that has been used", listed, err)
	}

	if err := one.RevokeToken(t.Context(), admin, token.ID); err != nil {
		t.Fatal(err)
	}
	refused := two.as(secret).want(401, "revoked")
	if refused.header.Get("Content-Type") != "application/problem+json" || refused.header.Get("WWW-Authenticate") == "" {
		t.Errorf("headers are %v", refused.header)
	}
	one.as("").want(401, "not known")
}

func TestTokenExpiresAndCannotMakeOneThatOutlivesIt(t *testing.T) {
	s := newSite(t, Config{})
	parent, secret := s.token(admin, api.TokenRequest{User: "ann", ExpiresInS: 3600})
	ann, err := s.checkToken(t.Context(), secret)
	if err != nil {
		t.Fatal(err)
	}
	for _, life := range []time.Duration{0, 48 * time.Hour} {
		if child, _ := s.token(ann, api.TokenRequest{ExpiresInS: int64(life.Seconds())}); child.ExpiresAt == nil || !child.ExpiresAt.Equal(*parent.ExpiresAt) {
			t.Errorf("asked for %v: it expires at %v, its maker at %v", life, child.ExpiresAt, parent.ExpiresAt)
		}
	}
	s.exec(`UPDATE tokens SET expires_at = now()`)
	s.as(secret).want(401, "expired at")
}

func TestPeoplesTokensExpireByDefault(t *testing.T) {
	s := newSite(t, Config{})
	for role, days := range map[Role]int{RoleUser: 90, RoleViewer: 90, RoleAdmin: 90, RoleScheduler: 0, RoleMetrics: 0} {
		token, _ := s.token(admin, api.TokenRequest{Role: role, User: "ann"})
		got := 0
		if token.ExpiresAt != nil {
			got = int(token.ExpiresAt.Sub(token.CreatedAt).Round(24*time.Hour) / (24 * time.Hour))
		}
		if got != days {
			t.Errorf("a token of the role %s lasts %d days, want %d", role, got, days)
		}
	}
	if token, _ := s.token(admin, api.TokenRequest{User: "ann", Forever: true}); token.ExpiresAt != nil {
		t.Errorf("one that an admin made for ever expires at %s", token.ExpiresAt)
	}
}

func TestRevokingATokenRevokesAllThatCameOfIt(t *testing.T) {
	s := newSite(t, Config{})
	root, secret := s.token(admin, api.TokenRequest{User: "ann"})
	_, unrelated := s.token(admin, api.TokenRequest{User: "ann"})
	_, child := s.token(s.holder(secret), api.TokenRequest{})
	address, _ := url.Parse(s.url)
	inBrowser, err := s.checkSession(t.Context(), s.signedIn(child).Jar.Cookies(address)[0].Value)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.NewLink(t.Context(), inBrowser); err == nil {
		t.Error("a session can renew itself")
	}
	_, grandchild := s.token(inBrowser, api.TokenRequest{})
	family := []string{secret, child, grandchild, s.MintJobToken(s.holder(grandchild), 7, "ann")}
	for _, token := range family {
		s.as(token).want(200, "ann")
	}
	if err := s.RevokeToken(t.Context(), admin, root.ID); err != nil {
		t.Fatal(err)
	}
	for _, token := range family {
		s.as(token).want(401, "revoked")
	}
	s.as(unrelated).want(200, "ann")
}

func TestJobGoesOnWhenItsUsersTokenExpires(t *testing.T) {
	s := newSite(t, Config{})
	_, secret := s.token(admin, api.TokenRequest{User: "ann"})
	job := s.MintJobToken(s.holder(secret), 7, "ann")
	s.exec(`UPDATE tokens SET expires_at = now()`)
	s.as(job).want(200, "job ann")
}

func TestTokenRequestsThatAreRefused(t *testing.T) {
	s := newSite(t, Config{})
	ann := Principal{Role: RoleUser, User: "ann"}
	for _, c := range []struct {
		by      Principal
		request api.TokenRequest
		want    string
	}{
		{ann, api.TokenRequest{Name: "x", Role: RoleAdmin, User: "ann"}, "only an admin"},
		{ann, api.TokenRequest{Name: "x", User: "bob"}, "only an admin"},
		{Principal{Role: RoleJob, User: "ann", JobID: 1}, api.TokenRequest{Name: "x"}, "only an admin"},
		{admin, api.TokenRequest{Name: "x", Role: RoleJob}, "not a role"},
		{admin, api.TokenRequest{Name: "x"}, "name of that user"},
		{admin, api.TokenRequest{Name: "x", User: "a b"}, "not a user name"},
		{ann, api.TokenRequest{Name: " "}, "needs a name"},
		{ann, api.TokenRequest{Name: "\x00\x1b[2J"}, "needs a name"},
		{ann, api.TokenRequest{Name: "x", ExpiresInS: -3600}, "in the past"},
		{ann, api.TokenRequest{Name: "x", Forever: true}, "only an admin"},
		{ann, api.TokenRequest{Name: "x", ExpiresInS: 366 * 24 * 3600}, "over 365 days"},
		{admin, api.TokenRequest{Name: "x", User: "ann", Forever: true, ExpiresInS: 3600}, "cannot both"},
	} {
		_, _, err := s.CreateToken(t.Context(), c.by, c.request)
		if refusal, ok := errors.AsType[*api.Problem](err); !ok || !strings.Contains(refusal.Detail, c.want) {
			t.Errorf("%s asked for %+v: got %v, want %q", c.by.Name(), c.request, err, c.want)
		}
	}
}

func TestUserKeepsOnlyTheirOwnTokens(t *testing.T) {
	s := newSite(t, Config{})
	ann := Principal{Role: RoleUser, User: "ann"}
	own, _ := s.token(ann, api.TokenRequest{})
	bobs, _ := s.token(admin, api.TokenRequest{User: "bob"})
	raised, _ := s.token(admin, api.TokenRequest{Role: RoleAdmin, User: "ann"})
	if listed, err := s.ListTokens(t.Context(), ann); err != nil || len(listed) != 1 || listed[0].ID != own.ID {
		t.Errorf("ann sees %+v, %v", listed, err)
	}
	for id, allowed := range map[int64]bool{own.ID: true, bobs.ID: false, raised.ID: false} {
		if err := s.RevokeToken(t.Context(), ann, id); (err == nil) != allowed {
			t.Errorf("ann revoked token %d: %v", id, err)
		}
	}
}

func TestJobTokenIsGoodForOneJobOnOneDatabase(t *testing.T) {
	s := newSite(t, Config{})
	token := s.MintJobToken(admin, 7, "ann")
	replica := newSiteOn(t, s.db, Config{})
	newSite(t, Config{}).as(token).want(401, "not made by this server")

	s.db.Close() // Checking one that no stored token asked for takes no query.
	p, err := replica.checkToken(t.Context(), token)
	if err != nil || p.Role != RoleJob || p.User != "ann" || !p.MaySee("ann", "", 7) || p.MaySee("ann", "", 8) {
		t.Errorf("got %+v, %v", p, err)
	}
	claim, _, _ := strings.Cut(s.MintJobToken(admin, 8, "ann"), ".")
	_, signature, _ := strings.Cut(token, ".")
	for _, altered := range []string{claim + "." + signature, claim, claim + ".", token + "A", jobTokenPrefix + s.seal(flowCookie, "7:ann")} {
		s.as(altered).want(401, "not made by this server")
	}
	s.as(s.mintJobToken(admin, 7, "ann", time.Now())).want(401, "has expired")
	// An outage must not read as a bad token, which would make a client give up.
	s.as(NewSecret()).want(503, "cannot check credentials")
}

func TestKeptSecretIsMadeOnceAndPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data", "admin-token")
	first, err := KeepSecret(path)
	if err != nil {
		t.Fatal(err)
	}
	again, _ := KeepSecret(path)
	info, err := os.Stat(path)
	if err != nil || again != first || len(first) < minAdminToken || info.Mode().Perm() != 0o600 {
		t.Errorf("got %q then %q in %v, %v", first, again, info, err)
	}
}

func BenchmarkRequireWithJobToken(b *testing.B) {
	s := newSite(b, Config{})
	passed := 0
	handler := s.Require(Report)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { passed++ }))
	request, recorder := httptest.NewRequestWithContext(b.Context(), "POST", "/", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+s.MintJobToken(admin, 123456, "ann"))
	for b.Loop() {
		handler.ServeHTTP(recorder, request)
	}
	if passed != b.N {
		b.Fatalf("%d of %d passed", passed, b.N)
	}
}
