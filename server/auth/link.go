package auth

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/api"
)

const (
	codePrefix = "rwl_"
	// LinkLife is how long a sign-in link can be followed. Addresses end up in logs,
	// so it is short, and a link works once.
	LinkLife = 10 * time.Minute
)

// NewLink returns what follows the server's address in a link that signs a browser
// in as the principal.
func (a *Authenticator) NewLink(ctx context.Context, p Principal) (string, error) {
	if p.inBrowser {
		return "", api.Refuse(http.StatusForbidden, "a session cannot renew itself with a link")
	}
	code := codePrefix + rand.Text()
	return PathSignIn + "?code=" + code, a.grant(ctx, links, code, p, LinkLife)
}

// NewAdminLink is NewLink for the holder of the admin token.
func (a *Authenticator) NewAdminLink(ctx context.Context) (string, error) {
	return a.NewLink(ctx, Principal{Role: RoleAdmin, adminMark: a.adminMark})
}

func (a *Authenticator) spendLink(ctx context.Context, code string) (Principal, error) {
	return a.granted(ctx, `DELETE FROM sign_in_links WHERE hash = $1 RETURNING *`, code, "this link has been used, or has expired")
}
