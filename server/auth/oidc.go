package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/rankwatch/rankwatch/api"
)

const (
	flowCookie      = "oidc"
	flowLife        = 10 * time.Minute
	providerTimeout = 15 * time.Second
)

// findProvider looks the site's provider up on first use, so that the server starts,
// and tokens work, while it is down.
func (s *signIn) findProvider(ctx context.Context) (*oidc.Provider, error) {
	if found := s.provider.Load(); found != nil {
		return found, nil
	}
	found, err := oidc.NewProvider(ctx, s.config.OIDC.Issuer)
	if err != nil {
		return nil, fmt.Errorf("find the OIDC provider %s: %w", s.config.OIDC.Issuer, err)
	}
	s.provider.Store(found)
	return found, nil
}

func providerContext(r *http.Request) context.Context {
	return oidc.ClientContext(r.Context(), &http.Client{Timeout: providerTimeout})
}

func (s *signIn) oauth(r *http.Request, found *oidc.Provider) *oauth2.Config {
	config := s.config.OIDC
	callback := *s.public
	if callback.Host == "" {
		callback = url.URL{Scheme: "http", Host: r.Host}
		if s.secure(r) {
			callback.Scheme = "https"
		}
	}
	scopes := config.Scopes
	if len(scopes) == 0 {
		scopes = []string{"profile", "email"}
	}
	return &oauth2.Config{
		ClientID:     config.ClientID,
		ClientSecret: config.ClientSecret,
		Endpoint:     found.Endpoint(),
		RedirectURL:  callback.String() + pathCallback,
		Scopes:       append([]string{oidc.ScopeOpenID}, scopes...),
	}
}

// leaveForProvider starts the code flow. What the callback needs travels in a
// signed cookie, so that any server can finish it.
func (s *signIn) leaveForProvider(w http.ResponseWriter, r *http.Request) {
	next := localPath(r.URL.Query().Get("next"))
	found, err := s.findProvider(providerContext(r))
	if err != nil {
		s.fail(w, r, next, err)
		return
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	flow := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {next}}
	s.setCookie(w, r, flowCookie, s.seal(flowCookie, flow.Encode()), flowLife)
	address := s.oauth(r, found).AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier))
	http.Redirect(w, r, address, http.StatusSeeOther)
}

func (s *signIn) returnFromProvider(w http.ResponseWriter, r *http.Request) {
	flow := s.readFlow(r)
	s.setCookie(w, r, flowCookie, "", -time.Second)
	p, err := s.finishFlow(r, flow)
	if err != nil {
		s.fail(w, r, flow.Get("next"), err)
		return
	}
	s.welcome(w, r, p, flow.Get("next"))
}

// readFlow returns what leaveForProvider kept in this browser, or nothing.
func (s *signIn) readFlow(r *http.Request) url.Values {
	cookie, err := r.Cookie(s.cookieName(flowCookie))
	if err != nil {
		return nil
	}
	text, _ := s.unseal(flowCookie, cookie.Value)
	flow, _ := url.ParseQuery(text)
	return flow
}

func (s *signIn) finishFlow(r *http.Request, flow url.Values) (Principal, error) {
	answer := r.URL.Query()
	if !flow.Has("state") || answer.Get("state") != flow.Get("state") {
		return Principal{}, api.Refuse(http.StatusBadRequest, "this sign-in took too long, or was not started in this browser; try again")
	}
	if answer.Has("error") {
		return Principal{}, api.Refuse(http.StatusForbidden, "the site's sign-in refused: %s", cmp.Or(answer.Get("error_description"), answer.Get("error")))
	}
	subject, claims, err := s.redeem(r, answer.Get("code"), flow)
	if err != nil {
		return Principal{}, err
	}
	claimed, groups, err := s.config.OIDC.readClaims(claims)
	if err != nil {
		return Principal{}, err
	}
	user, err := s.tiedName(r.Context(), subject, claimed)
	if err != nil {
		return Principal{}, err
	}
	return s.person(user, groups)
}

// redeem trades the code for the provider's id of the account, and its verified claims.
func (s *signIn) redeem(r *http.Request, code string, flow url.Values) (subject string, claims map[string]any, err error) {
	ctx, config := providerContext(r), s.config.OIDC
	found, err := s.findProvider(ctx)
	if err != nil {
		return "", nil, err
	}
	token, err := s.oauth(r, found).Exchange(ctx, code, oauth2.VerifierOption(flow.Get("verifier")))
	if err != nil {
		return "", nil, fmt.Errorf("redeem an OIDC code: %w", err)
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := found.Verifier(&oidc.Config{ClientID: config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return "", nil, fmt.Errorf("verify an OIDC ID token: %w", err)
	}
	if id.Nonce != flow.Get("nonce") {
		return "", nil, api.Refuse(http.StatusBadRequest, "the provider's answer belongs to another sign-in; try again")
	}
	if err := id.Claims(&claims); err != nil {
		return "", nil, fmt.Errorf("read an OIDC ID token: %w", err)
	}
	named := claims[config.userClaim()] != nil
	if named && claims[config.groupsClaim()] != nil || found.UserInfoEndpoint() == "" {
		return id.Subject, claims, nil
	}
	switch more, err := userInfo(ctx, found, token, id.Subject); {
	case err == nil:
		maps.Copy(more, claims)
		claims = more
	case named: // to do without groups gives no right
		s.log.Warn("signing in with no groups", "error", err)
	default:
		return "", nil, err
	}
	return id.Subject, claims, nil
}

func userInfo(ctx context.Context, found *oidc.Provider, token *oauth2.Token, subject string) (claims map[string]any, err error) {
	info, err := found.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err == nil {
		err = info.Claims(&claims)
	}
	if err == nil && (info.Subject != subject || subject == "") {
		err = errors.New("it is about another account than the ID token")
	}
	if err != nil {
		return nil, fmt.Errorf("read the OIDC provider's UserInfo: %w", err)
	}
	return claims, nil
}

func (c OIDCConfig) userClaim() string   { return cmp.Or(c.UserClaim, "preferred_username") }
func (c OIDCConfig) groupsClaim() string { return cmp.Or(c.GroupsClaim, "groups") }

func (c OIDCConfig) readClaims(claims map[string]any) (user string, groups []string, err error) {
	userClaim := c.userClaim()
	claimed, _ := claims[userClaim].(string)
	user, ours := strings.CutSuffix(claimed, c.UserSuffix)
	switch {
	case claimed == "":
		return "", nil, api.Refuse(http.StatusForbidden, "the provider sent no claim %q; an admin can change scopes or user_claim", userClaim)
	case !ours:
		return "", nil, api.Refuse(http.StatusForbidden, "%q does not end in %q", claimed, c.UserSuffix)
	case userClaim == "email" && fmt.Sprint(claims["email_verified"]) == "false": // some send a string
		return "", nil, api.Refuse(http.StatusForbidden, "the provider has not verified the address %q", claimed)
	}
	switch value := claims[c.groupsClaim()].(type) {
	case string:
		groups = []string{value}
	case []any:
		for _, group := range value {
			groups = append(groups, fmt.Sprint(group))
		}
	}
	return user, groups, nil
}
