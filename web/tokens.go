package web

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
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
	days    string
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
	var secret string
	if err = p.refuseRepeat(r, request.Name); err == nil {
		_, secret, err = p.auth.CreateToken(r.Context(), auth.From(r.Context()), request)
	}
	if refusal, ok := errors.AsType[*api.Problem](err); ok {
		return p.showTokens(w, r, refusal.Status, tokensView{problem: refusal.Detail, request: request, days: r.PostFormValue("days")})
	}
	if err != nil {
		return err
	}
	return p.showTokens(w, r, http.StatusCreated, tokensView{secret: secret})
}

// refuseRepeat knows a form that is sent again, as by a reload: the visitor
// has made a token of its name since the page that it was on was drawn.
func (p *Pages) refuseRepeat(r *http.Request, name string) error {
	newest, err := strconv.ParseInt(r.PostFormValue("newest"), 10, 64)
	if err != nil {
		return nil //nolint:nilerr // It is not the page's form.
	}
	who := auth.From(r.Context())
	tokens, err := p.auth.ListTokens(r.Context(), who)
	if slices.ContainsFunc(tokens, func(t api.Token) bool { return t.ID > newest && t.Name == name && t.CreatedBy == who.Name() }) {
		return api.Refuse(http.StatusConflict, "the token %q has been made already, and cannot be shown again; if you have no copy, revoke it and make another", name)
	}
	return err
}

func (v tokensView) newest() (id int64) {
	for _, token := range v.tokens {
		id = max(id, token.ID)
	}
	return id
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
