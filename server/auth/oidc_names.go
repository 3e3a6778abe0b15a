package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/rankwatch/rankwatch/api"
)

// tiedName returns the name that an account at the provider first signed in with.
// Only the subject is the provider's own word: people can often edit the rest.
func (a *Authenticator) tiedName(ctx context.Context, subject, claimed string) (name string, err error) {
	if subject == "" || !isUserName(claimed) {
		return "", api.Refuse(http.StatusForbidden, "the sign-in gave %q, which is not a user name, or no subject", claimed)
	}
	issuer := a.config.OIDC.Issuer
	_, err = a.db.Exec(ctx, `INSERT INTO oidc_names (issuer, subject, name) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, issuer, subject, claimed)
	if err == nil {
		err = a.db.QueryRow(ctx, `SELECT name FROM oidc_names WHERE (issuer, subject) = ($1, $2)`, issuer, subject).Scan(&name)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return "", api.Refuse(http.StatusForbidden, "another account at the provider has signed in as %q; if the name is now yours, an admin can free it", claimed)
	}
	if err != nil {
		return "", fmt.Errorf("tie %s to an OIDC account: %w", claimed, err)
	}
	return name, nil
}

// FreeName unties a name from its account at the provider, and signs out the browsers
// that have it with no token. A name that is not tied gives an *api.Problem.
func (a *Authenticator) FreeName(ctx context.Context, by Principal, name string) error {
	notTied := api.Refuse(http.StatusNotFound, "nobody has signed in through OIDC as %q", name)
	if !isUserName(name) {
		return notTied
	}
	tag, err := a.db.Exec(ctx, `DELETE FROM oidc_names WHERE name = $1`, name)
	if err == nil && tag.RowsAffected() == 0 {
		return notTied
	}
	if err == nil {
		_, err = a.withdraw(ctx, `DELETE FROM sessions WHERE owner = $1 AND token_id IS NULL`, name)
	}
	if err != nil {
		return fmt.Errorf("free the name %s: %w", name, err)
	}
	a.log.Info("OIDC name freed", "name", name, "by", by.Name())
	return nil
}
