package auth

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
)

// fromProxy reports whether a listed proxy names a user in the request. Only the
// peer's own address counts, as anyone can write X-Forwarded-For.
func (a *Authenticator) fromProxy(r *http.Request) bool {
	proxy := a.config.Proxy
	if proxy.UserHeader == "" || r.Header.Get(proxy.UserHeader) == "" {
		return false
	}
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	holdsPeer := func(n Network) bool { return n.prefix.Contains(peer.Addr().Unmap()) }
	return err == nil && slices.ContainsFunc(proxy.Addresses, holdsPeer)
}

func (a *Authenticator) checkProxy(r *http.Request) (Principal, error) {
	proxy := a.config.Proxy
	users := r.Header.Values(proxy.UserHeader)
	if len(users) != 1 || len(r.Header.Values(proxy.GroupsHeader)) > 1 {
		return Principal{}, api.Refuse(http.StatusForbidden, "a sign-in header came twice; the proxy must replace it, not add to it")
	}
	var groups []string
	for group := range strings.SplitSeq(r.Header.Get(proxy.GroupsHeader), ",") {
		groups = append(groups, strings.TrimSpace(group))
	}
	return a.person(users[0], groups)
}

// person gives a role to someone whom OIDC or the proxy vouches for.
func (a *Authenticator) person(user string, groups []string) (Principal, error) {
	switch {
	case !isUserName(user):
		return Principal{}, api.Refuse(http.StatusForbidden, "the sign-in gave %q, which is not a user name", user)
	case a.config.Admins.include(user, groups):
		return Principal{Role: RoleAdmin, User: user}, nil
	case a.config.Viewers.include(user, groups):
		return Principal{Role: RoleViewer, User: user}, nil
	default:
		return Principal{Role: RoleUser, User: user, groups: a.leadGroups(groups)}, nil
	}
}
