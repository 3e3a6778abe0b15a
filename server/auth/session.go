package auth

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
)

const sessionCookie = "session"

// cookieName differs from one database to the next, because browsers share
// cookies between all ports of a host.
func (a *Authenticator) cookieName(kind string) string {
	return "rankwatch_" + kind + "_" + hex.EncodeToString(a.sign("cookie", "")[:3])
}

// setCookie sets a cookie, or removes it if life is negative. It is Lax, not
// Strict, so that a link in an alert opens signed in.
func (a *Authenticator) setCookie(w http.ResponseWriter, r *http.Request, kind, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name:     a.cookieName(kind),
		Value:    value,
		Path:     a.Prefix() + "/",
		MaxAge:   int(life.Seconds()),
		HttpOnly: true,
		Secure:   a.secure(r),
		SameSite: http.SameSiteLaxMode,
	})
}

// grants is a table whose rows stand for a principal, each under a secret and for a time.
type grants string

const (
	sessions grants = "sessions"
	links    grants = "sign_in_links"
)

func (a *Authenticator) grant(ctx context.Context, table grants, secret string, p Principal, life time.Duration) error {
	_, err := a.db.Exec(ctx, `
		WITH swept AS (DELETE FROM `+string(table)+` WHERE expires_at < now())
		INSERT INTO `+string(table)+` (hash, role, owner, token_id, admin_mark, expires_at, groups)
		VALUES ($1, $2, $3, nullif($4::bigint, 0), $5, now() + $6::interval, coalesce($7::text[], '{}'))`,
		digest(secret), p.Role, p.User, p.tokenID, p.adminMark, life, p.groups)
	if err != nil {
		return fmt.Errorf("sign %s in: %w", p.Name(), err)
	}
	return nil
}

// granted returns the principal of the row that a statement gives for a secret. If
// there is none that still holds, it refuses with that reason.
func (a *Authenticator) granted(ctx context.Context, statement, secret, reason string) (p Principal, err error) {
	err = a.db.QueryRow(ctx, `
		WITH g AS (`+statement+`)
		SELECT g.role, g.owner, g.groups, g.admin_mark, coalesce(t.id, 0), coalesce(t.name, ''), t.expires_at
		FROM g LEFT JOIN tokens t ON t.id = g.token_id
		WHERE least(g.expires_at, t.expires_at) > now() AND (g.admin_mark IS NULL OR g.admin_mark = $2)`, digest(secret), a.adminMark,
	).Scan(&p.Role, &p.User, &p.groups, &p.adminMark, &p.tokenID, &p.tokenName, &p.expiresAt)
	if errors.Is(err, pgx.ErrNoRows) {
		return Principal{}, api.Refuse(http.StatusUnauthorized, "%s", reason)
	}
	if err != nil {
		return Principal{}, fmt.Errorf("look up a sign-in: %w", err)
	}
	p.inBrowser = true
	return p, nil
}

// startSession replaces any that the browser has.
func (a *Authenticator) startSession(w http.ResponseWriter, r *http.Request, p Principal) error {
	if err := a.endSession(r); err != nil {
		return err
	}
	secret := rand.Text()
	if err := a.grant(r.Context(), sessions, secret, p, a.config.SessionLife); err != nil {
		return err
	}
	a.setCookie(w, r, sessionCookie, secret, a.config.SessionLife)
	return nil
}

func (a *Authenticator) checkSession(ctx context.Context, secret string) (Principal, error) {
	return a.granted(ctx, `SELECT * FROM sessions WHERE hash = $1`, secret, "the session has ended; sign in again")
}

func (a *Authenticator) endSession(r *http.Request) error {
	for _, cookie := range r.CookiesNamed(a.cookieName(sessionCookie)) {
		if _, err := a.withdraw(r.Context(), `DELETE FROM sessions WHERE hash = $1`, digest(cookie.Value)); err != nil {
			return fmt.Errorf("end a session: %w", err)
		}
	}
	return nil
}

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
