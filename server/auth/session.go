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

func (a *Authenticator) startSession(w http.ResponseWriter, r *http.Request, p Principal) error {
	secret := rand.Text()
	_, err := a.db.Exec(r.Context(), `
		WITH swept AS (DELETE FROM sessions WHERE expires_at < now())
		INSERT INTO sessions (hash, role, owner, token_id, admin_mark, expires_at)
		VALUES ($1, $2, $3, nullif($4::bigint, 0), $5, now() + $6::interval)`,
		digest(secret), p.Role, p.User, p.tokenID, p.adminMark, a.config.SessionLife)
	if err != nil {
		return fmt.Errorf("store the session of %s: %w", p.Name(), err)
	}
	a.setCookie(w, r, sessionCookie, secret, a.config.SessionLife)
	return nil
}

func (a *Authenticator) checkSession(ctx context.Context, secret string) (Principal, error) {
	var p Principal
	err := a.db.QueryRow(ctx, `
		SELECT s.role, s.owner, coalesce(t.name, ''), t.expires_at
		FROM sessions s LEFT JOIN tokens t ON t.id = s.token_id
		WHERE s.hash = $1 AND least(s.expires_at, t.expires_at) > now()
		  AND (s.admin_mark IS NULL OR s.admin_mark = $2)`, digest(secret), a.adminMark,
	).Scan(&p.Role, &p.User, &p.tokenName, &p.expiresAt)
	if errors.Is(err, pgx.ErrNoRows) {
		return Principal{}, refuse(http.StatusUnauthorized, "the session has ended; sign in again")
	}
	if err != nil {
		return Principal{}, fmt.Errorf("look up a session: %w", err)
	}
	return p, nil
}

func (a *Authenticator) endSession(w http.ResponseWriter, r *http.Request) error {
	for _, cookie := range r.CookiesNamed(a.cookieName(sessionCookie)) {
		if _, err := a.db.Exec(r.Context(), `DELETE FROM sessions WHERE hash = $1`, digest(cookie.Value)); err != nil {
			return fmt.Errorf("end a session: %w", err)
		}
	}
	a.setCookie(w, r, sessionCookie, "", -time.Second)
	return nil
}
