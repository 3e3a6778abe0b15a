package rest

import (
	"context"
	"math"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
)

func (s *API) mountTokens() {
	const tag = "Access"
	answer(s, auth.ReadJob, get(tag, "get-caller", "/me", "Say who the caller is", ""), s.getCaller)
	answer(s, auth.KeepTokens, get(tag, "list-tokens", "/tokens", "List tokens",
		"Newest first. An admin sees all, and a user their own."), s.listTokens)
	create := post(tag, "create-token", "/tokens", "Make a token",
		"Only an admin may make one for another user or role. It expires no later than the token that made it.")
	create.DefaultStatus = http.StatusCreated
	answer(s, auth.KeepTokens, create, s.createToken)
	register(s, auth.KeepTokens, operation(http.MethodDelete, tag, "revoke-token", "/tokens/{id}", "Revoke a token",
		"It stops working on every server at once, with the tokens and the jobs' tokens that it made. Browsers that used any of them are signed out."), s.revokeToken)
	link := post(tag, "create-sign-in-link", "/sign-in-links", "Make a link that signs a browser in as the caller",
		"It works once, within 10 minutes.")
	link.DefaultStatus = http.StatusCreated
	answer(s, auth.ReadJobs, link, s.createLink)
	register(s, auth.Administer, operation(http.MethodDelete, tag, "free-oidc-name", "/oidc-names/{name}", "Free a name from its OIDC account",
		"For when a person is renamed, or a name passes to another. The next sign-in ties it anew."), s.freeName)
	answer(s, auth.Administer, get(tag, "list-routes", "/routes", "List every route with its rule",
		"Pages, the feed and the collectors' routes too."), s.listRoutes)
}

func (s *API) getCaller(ctx context.Context, _ *struct{}) (api.Caller, error) {
	p := auth.From(ctx)
	return api.Caller{Role: p.Role, User: p.User, JobID: p.JobID, Accounts: p.Accounts}, nil
}

func (s *API) listTokens(ctx context.Context, in *Paging) (api.TokenPage, error) {
	tokens, err := s.auth.ListTokens(ctx, auth.From(ctx))
	// Ids fall, and pageAfter needs keys that rise.
	tokens, more := pageAfter(tokens, *in, func(t api.Token) int64 { return math.MaxInt64 - t.ID })
	return api.TokenPage{Tokens: tokens, More: more}, err
}

func (s *API) createToken(ctx context.Context, in *struct{ Body api.TokenRequest }) (api.NewToken, error) {
	token, secret, err := s.auth.CreateToken(ctx, auth.From(ctx), in.Body)
	return api.NewToken{Token: token, Secret: secret}, err
}

type tokenPath struct {
	ID int64 `path:"id" doc:"The token's id."`
}

func (s *API) revokeToken(ctx context.Context, in *tokenPath) (*struct{}, error) {
	return nil, s.auth.RevokeToken(ctx, auth.From(ctx), in.ID)
}

func (s *API) createLink(ctx context.Context, _ *struct{}) (api.SignInLink, error) {
	path, err := s.auth.NewLink(ctx, auth.From(ctx))
	return api.SignInLink{Path: path}, err
}

type namePath struct {
	Name string `path:"name" doc:"The user's name on the cluster."`
}

func (s *API) freeName(ctx context.Context, in *namePath) (*struct{}, error) {
	return nil, s.auth.FreeName(ctx, auth.From(ctx), in.Name)
}

// Routes are all the routes of the server.
type Routes struct {
	Routes []auth.Route `json:"routes"`
}

func (s *API) listRoutes(context.Context, *struct{}) (Routes, error) {
	return Routes{auth.Routes(s.router)}, nil
}
