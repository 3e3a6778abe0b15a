package rest

import (
	"context"
	"math"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/server/auth"
)

func (s *API) mountTokens() {
	const tag = "Access"
	register(s, auth.ReadJob, get(tag, "get-caller", "/me", "Say who the caller is", ""), s.getCaller)
	register(s, auth.KeepTokens, get(tag, "list-tokens", "/tokens", "List tokens",
		"Newest first. An admin sees all, and a user their own."), s.listTokens)
	create := operation(http.MethodPost, tag, "create-token", "/tokens", "Make a token",
		"Only an admin may make one for another user or role. It expires no later than the token that made it.")
	create.DefaultStatus = http.StatusCreated
	register(s, auth.KeepTokens, create, s.createToken)
	register(s, auth.KeepTokens, operation(http.MethodDelete, tag, "revoke-token", "/tokens/{id}", "Revoke a token",
		"It stops working on every server at once, with the tokens and the jobs' tokens that it made. Browsers that used any of them are signed out."), s.revokeToken)
	link := operation(http.MethodPost, tag, "create-sign-in-link", "/sign-in-links", "Make a link that signs a browser in as the caller",
		"It works once, within 10 minutes.")
	link.DefaultStatus = http.StatusCreated
	register(s, auth.ReadJobs, link, s.createLink)
	register(s, auth.Administer, operation(http.MethodDelete, tag, "free-oidc-name", "/oidc-names/{name}", "Free a name from its OIDC account",
		"For when a person is renamed, or a name passes to another. The next sign-in ties it anew."), s.freeName)
	register(s, auth.Administer, get(tag, "list-routes", "/routes", "List every route with its rule",
		"Pages, the feed and the collectors' routes too."), s.listRoutes)
}

// Caller is who the server takes a request to be from.
type Caller struct {
	Role  auth.Role `json:"role" enum:"admin,viewer,scheduler,user,job"`
	User  string    `json:"user"`
	JobID int64     `json:"job_id,omitempty" doc:"The one job that a job's token is good for."`
}

func (s *API) getCaller(ctx context.Context, _ *struct{}) (*reply[Caller], error) {
	p := auth.From(ctx)
	return answer(Caller{p.Role, p.User, p.JobID}, nil)
}

// TokenPage is a page of tokens.
type TokenPage struct {
	Tokens []auth.Token `json:"tokens"`
	More
}

func (s *API) listTokens(ctx context.Context, in *Paging) (*reply[TokenPage], error) {
	tokens, err := s.auth.ListTokens(ctx, auth.From(ctx))
	if err != nil {
		return nil, err
	}
	// Ids fall, and pageAfter needs keys that rise.
	tokens, more, err := pageAfter(tokens, *in, func(t auth.Token) int64 { return math.MaxInt64 - t.ID })
	return answer(TokenPage{tokens, more}, err)
}

// TokenRequest describes a token to make.
type TokenRequest struct {
	Name       string    `json:"name" doc:"What it is for."`
	Role       auth.Role `json:"role,omitempty" enum:"admin,viewer,scheduler,metrics,user" default:"user"`
	User       string    `json:"user,omitempty" doc:"Whose it is. For the role user, the caller if left out."`
	ExpiresInS int64     `json:"expires_in_s,omitempty" minimum:"0" maximum:"3155760000" doc:"Left out or 0, 90 days, or for ever for the roles scheduler and metrics. Over 365 days, only for an admin."`
	Forever    bool      `json:"forever,omitempty" doc:"It does not expire. Only for an admin."`
}

// NewToken is a token with its secret, which is shown this once.
type NewToken struct {
	auth.Token
	Secret string `json:"token" doc:"Shown this once: the server keeps only its hash."`
}

func (s *API) createToken(ctx context.Context, in *struct{ Body TokenRequest }) (*reply[NewToken], error) {
	token, secret, err := s.auth.CreateToken(ctx, auth.From(ctx), auth.TokenRequest{
		Name: in.Body.Name, Role: in.Body.Role, User: in.Body.User,
		Life: time.Duration(in.Body.ExpiresInS) * time.Second, Forever: in.Body.Forever,
	})
	return answer(NewToken{token, secret}, err)
}

type tokenPath struct {
	ID int64 `path:"id" doc:"The token's id."`
}

func (s *API) revokeToken(ctx context.Context, in *tokenPath) (*struct{}, error) {
	return &struct{}{}, s.auth.RevokeToken(ctx, auth.From(ctx), in.ID)
}

// SignInLink signs one browser in.
type SignInLink struct {
	Path string `json:"path" doc:"What follows the server's address."`
}

func (s *API) createLink(ctx context.Context, _ *struct{}) (*reply[SignInLink], error) {
	path, err := s.auth.NewLink(ctx, auth.From(ctx))
	return answer(SignInLink{path}, err)
}

type namePath struct {
	Name string `path:"name" doc:"The user's name on the cluster."`
}

func (s *API) freeName(ctx context.Context, in *namePath) (*struct{}, error) {
	return &struct{}{}, s.auth.FreeName(ctx, auth.From(ctx), in.Name)
}

// Routes are all the routes of the server.
type Routes struct {
	Routes []auth.Route `json:"routes"`
}

func (s *API) listRoutes(context.Context, *struct{}) (*reply[Routes], error) {
	return answer(Routes{auth.Routes(s.router)}, nil)
}
