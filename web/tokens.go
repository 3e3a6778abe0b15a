package web

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/web/parts"
)

// tokensView is the list of tokens, and what came of the last try to make one.
type tokensView struct {
	tokens  []api.Token
	secret  string
	problem string
	request api.TokenRequest // to fill the form in again after a refusal
}

func (p *Pages) tokens(w http.ResponseWriter, r *http.Request) error {
	return p.showTokens(w, r, http.StatusOK, tokensView{})
}

func (p *Pages) showTokens(w http.ResponseWriter, r *http.Request, status int, v tokensView) (err error) {
	if v.tokens, err = p.auth.ListTokens(r.Context(), auth.From(r.Context())); err != nil {
		return err
	}
	return render(w, r, status, tokensPage(v))
}

func (p *Pages) createToken(w http.ResponseWriter, r *http.Request) error {
	const mostDays = 36500
	forever := r.PostFormValue("days") == "never"
	days, err := whole("days", r.PostFormValue("days"))
	if err != nil && !forever {
		return err
	}
	request := api.TokenRequest{
		Name:       strings.TrimSpace(r.PostFormValue("name")),
		Role:       auth.Role(r.PostFormValue("role")),
		User:       strings.TrimSpace(r.PostFormValue("user")),
		ExpiresInS: min(days, mostDays) * 24 * 3600, Forever: forever,
	}
	_, secret, err := p.auth.CreateToken(r.Context(), auth.From(r.Context()), request)
	if refusal, ok := errors.AsType[*api.Problem](err); ok {
		return p.showTokens(w, r, refusal.Status, tokensView{problem: refusal.Detail, request: request})
	}
	if err != nil {
		return err
	}
	return p.showTokens(w, r, http.StatusCreated, tokensView{secret: secret})
}

func (p *Pages) revokeToken(w http.ResponseWriter, r *http.Request) error {
	if err := p.auth.RevokeToken(r.Context(), auth.From(r.Context()), pathID(r.Context())); err != nil {
		return err
	}
	http.Redirect(w, r, link(r.Context(), "/tokens"), http.StatusSeeOther)
	return nil
}

func expiry(ctx context.Context, token api.Token) string {
	switch {
	case token.ExpiresAt == nil:
		return "never"
	case token.ExpiresAt.Before(time.Now()):
		return "expired"
	default:
		return parts.Local(ctx, *token.ExpiresAt).Format(time.DateOnly)
	}
}

func lastUse(token api.Token) string {
	if token.LastUsedAt == nil {
		return "never"
	}
	return ago(*token.LastUsedAt)
}
