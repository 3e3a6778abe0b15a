package auth

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTokenLivesUntilRevokedOnEveryServer(t *testing.T) {
	one := newSite(t, Config{})
	two := newSiteOn(t, one.db, Config{})
	token, secret := one.token(admin, TokenRequest{User: "ann"})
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
	parent, secret := s.token(admin, TokenRequest{User: "ann", Life: time.Hour})
	ann, err := s.checkToken(t.Context(), secret)
	if err != nil {
		t.Fatal(err)
	}
	for _, life := range []time.Duration{0, 48 * time.Hour} {
		if child, _ := s.token(ann, TokenRequest{Life: life}); child.ExpiresAt == nil || !child.ExpiresAt.Equal(*parent.ExpiresAt) {
			t.Errorf("asked for %v: it expires at %v, its maker at %v", life, child.ExpiresAt, parent.ExpiresAt)
		}
	}
	s.exec(`UPDATE tokens SET expires_at = now()`)
	s.as(secret).want(401, "expired at")
}

func TestTokenRequestsThatAreRefused(t *testing.T) {
	s := newSite(t, Config{})
	ann := Principal{Role: RoleUser, User: "ann"}
	for _, c := range []struct {
		by      Principal
		request TokenRequest
		want    string
	}{
		{ann, TokenRequest{Name: "x", Role: RoleAdmin, User: "ann"}, "only an admin"},
		{ann, TokenRequest{Name: "x", User: "bob"}, "only an admin"},
		{Principal{Role: RoleJob, User: "ann", JobID: 1}, TokenRequest{Name: "x"}, "only an admin"},
		{admin, TokenRequest{Name: "x", Role: RoleJob}, "not a role"},
		{admin, TokenRequest{Name: "x"}, "name of that user"},
		{admin, TokenRequest{Name: "x", User: "a b"}, "not a user name"},
		{ann, TokenRequest{Name: " "}, "needs a name"},
		{ann, TokenRequest{Name: "\x00\x1b[2J"}, "needs a name"},
		{ann, TokenRequest{Name: "x", Life: -time.Hour}, "in the past"},
	} {
		_, _, err := s.CreateToken(t.Context(), c.by, c.request)
		if refusal, ok := errors.AsType[*Refusal](err); !ok || !strings.Contains(refusal.Reason, c.want) {
			t.Errorf("%s asked for %+v: got %v, want %q", c.by.Name(), c.request, err, c.want)
		}
	}
}

func TestUserKeepsOnlyTheirOwnTokens(t *testing.T) {
	s := newSite(t, Config{})
	ann := Principal{Role: RoleUser, User: "ann"}
	own, _ := s.token(ann, TokenRequest{})
	bobs, _ := s.token(admin, TokenRequest{User: "bob"})
	raised, _ := s.token(admin, TokenRequest{Role: RoleAdmin, User: "ann"})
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
	token := s.MintJobToken(7, "ann")
	replica := newSiteOn(t, s.db, Config{})
	newSite(t, Config{}).as(token).want(401, "not made by this server")

	s.db.Close() // Checking one takes no query.
	p, err := replica.checkToken(t.Context(), token)
	if err != nil || p.Role != RoleJob || p.User != "ann" || !p.MaySee("ann", 7) || p.MaySee("ann", 8) {
		t.Errorf("got %+v, %v", p, err)
	}
	claim, _, _ := strings.Cut(s.MintJobToken(8, "ann"), ".")
	_, signature, _ := strings.Cut(token, ".")
	for _, altered := range []string{claim + "." + signature, claim, claim + ".", token + "A", jobTokenPrefix + s.seal(flowCookie, "7:ann")} {
		s.as(altered).want(401, "not made by this server")
	}
	s.as(s.mintJobToken(7, "ann", time.Now())).want(401, "has expired")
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
	request.Header.Set("Authorization", "Bearer "+s.MintJobToken(123456, "ann"))
	for b.Loop() {
		handler.ServeHTTP(recorder, request)
	}
	if passed != b.N {
		b.Fatalf("%d of %d passed", passed, b.N)
	}
}
