package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	tokenPrefix = "rw_"
	maxName     = 100

	// personalLife is that of a person's token, unless another is asked for.
	personalLife = 90 * 24 * time.Hour
	// longestOwnLife bounds the tokens that users make for themselves.
	longestOwnLife = 365 * 24 * time.Hour
)

const tokenColumns = `id, name, role, owner, created_by, maker_id, created_at, expires_at, last_used_at`

// NewSecret returns a random token that is not stored anywhere.
func NewSecret() string { return tokenPrefix + rand.Text() }

// CreateToken makes a token and returns its secret, which cannot be had again.
// A user makes tokens only for themselves, and no token makes one that outlives
// it. A request that is not allowed, or makes no sense, gives an *api.Problem.
func (a *Authenticator) CreateToken(ctx context.Context, by Principal, request api.TokenRequest) (api.Token, string, error) {
	request.Role = cmp.Or(request.Role, RoleUser)
	if request.Role == RoleUser && request.User == "" {
		request.User = by.User
	}
	if err := checkRequest(by, request); err != nil {
		return api.Token{}, "", err
	}
	life := time.Duration(request.ExpiresInS) * time.Second // zero for ever
	if life == 0 && !request.Forever && request.Role != RoleScheduler && request.Role != RoleMetrics {
		life = personalLife
	}
	secret := NewSecret()
	rows, _ := a.db.Query(ctx, `
		INSERT INTO tokens (hash, name, role, owner, created_by, expires_at, maker_id)
		VALUES ($1, $2, $3, $4, $5, least(now() + nullif($6::interval, '0'), $7), nullif($8::bigint, 0))
		RETURNING `+tokenColumns,
		digest(secret), request.Name, request.Role, request.User, by.Name(), life, by.expiresAt, by.tokenID)
	token, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[api.Token])
	if err != nil {
		return api.Token{}, "", fmt.Errorf("store token %q: %w", request.Name, err)
	}
	a.log.Info("token made", "id", token.ID, "role", token.Role, "user", token.User, "by", by.Name())
	return token, secret, nil
}

func checkRequest(by Principal, r api.TokenRequest) error {
	const invalid = http.StatusUnprocessableEntity
	own := by.Role == RoleUser && r.Role == RoleUser && r.User == by.User
	switch {
	case !slices.Contains([]Role{RoleAdmin, RoleViewer, RoleScheduler, RoleMetrics, RoleUser}, r.Role):
		return api.Refuse(invalid, "%q is not a role; choose admin, viewer, scheduler, metrics or user", r.Role)
	case by.Role != RoleAdmin && !own:
		return api.Refuse(http.StatusForbidden, "only an admin may make a token for another user or role")
	case r.Role == RoleUser && r.User == "":
		return api.Refuse(invalid, "a token with the role user needs the name of that user")
	case r.User != "" && !isUserName(r.User):
		return api.Refuse(invalid, "%q is not a user name", r.User)
	case !isLabel(r.Name):
		return api.Refuse(invalid, "a token needs a name of 1 to %d printable characters, saying what it is for", maxName)
	case r.ExpiresInS < 0:
		return api.Refuse(invalid, "a token cannot expire in the past")
	case r.Forever && r.ExpiresInS != 0:
		return api.Refuse(invalid, "a token cannot both expire and last for ever")
	case by.Role != RoleAdmin && (r.Forever || r.ExpiresInS > int64(longestOwnLife.Seconds())):
		return api.Refuse(http.StatusForbidden, "only an admin may make a token that lasts over 365 days")
	}
	return nil
}

func isLabel(text string) bool {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	fits := strings.TrimSpace(text) != "" && utf8.RuneCountInString(text) <= maxName
	return fits && utf8.ValidString(text) && !strings.ContainsFunc(text, unprintable)
}

func isUserName(text string) bool { return isLabel(text) && !strings.ContainsAny(text, " ,:") }

// ListTokens returns, newest first, every token to an admin and their own to a user.
func (a *Authenticator) ListTokens(ctx context.Context, by Principal) ([]api.Token, error) {
	return postgres.Collect(ctx, a.db, "list tokens", pgx.RowToStructByPos[api.Token], `
		SELECT `+tokenColumns+` FROM tokens
		WHERE $1 OR (role = 'user' AND owner = $2)
		ORDER BY id DESC`, by.Role == RoleAdmin, by.User)
}

// RevokeToken ends a token that ListTokens would show, and all that came of it:
// tokens, links, sessions and job tokens. Any other id gives an *api.Problem.
func (a *Authenticator) RevokeToken(ctx context.Context, by Principal, id int64) error {
	found, err := a.withdraw(ctx, `DELETE FROM tokens WHERE id = $1 AND ($2 OR (role = 'user' AND owner = $3))`,
		id, by.Role == RoleAdmin, by.User)
	if err != nil {
		return fmt.Errorf("revoke token %d: %w", id, err)
	}
	if !found {
		return api.Refuse(http.StatusNotFound, "there is no token %d", id)
	}
	a.log.Info("token revoked", "id", id, "by", by.Name())
	return nil
}

func (a *Authenticator) checkToken(ctx context.Context, secret string) (Principal, error) {
	if sealed, ok := strings.CutPrefix(secret, jobTokenPrefix); ok {
		return a.checkJobToken(ctx, sealed)
	}
	if hmac.Equal(a.sign("admin", secret), a.adminMark) {
		return Principal{Role: RoleAdmin, adminMark: a.adminMark}, nil
	}
	var p Principal
	var expired bool
	err := a.db.QueryRow(ctx, `
		WITH used AS (
			UPDATE tokens SET last_used_at = now()
			WHERE hash = $1 AND coalesce(expires_at > now(), true)
			  AND coalesce(last_used_at < now() - interval '1 minute', true)
		)
		SELECT id, name, role, owner, expires_at, coalesce(expires_at <= now(), false),
		       set_config('synchronous_commit', 'off', true) -- no request waits for the disk over the time of last use
		FROM tokens WHERE hash = $1`, digest(secret),
	).Scan(&p.tokenID, &p.tokenName, &p.Role, &p.User, &p.expiresAt, &expired, nil)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return Principal{}, api.Refuse(http.StatusUnauthorized, "the token is not known here: it is mistyped, revoked, or for another server")
	case err != nil:
		return Principal{}, fmt.Errorf("look up a token: %w", err)
	case expired:
		return Principal{}, api.Refuse(http.StatusUnauthorized, "the token expired at %s", p.expiresAt.UTC().Format(time.RFC3339))
	}
	return p, nil
}
