package auth

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/munge"
)

const (
	maxUnmunging = 16
	// everyone stands in MungeUsers for all who have the cluster's key.
	everyone = "all"
	// firstPersonUID is where distributions start to number people, and not services.
	firstPersonUID = 1000
)

// checkMunge never gives more than the role of user, even to root: anyone who is
// root on one node can make a credential.
func (a *Authenticator) checkMunge(ctx context.Context, credential string) (Principal, error) {
	if !a.config.Munge || !munge.CanDecode() {
		return Principal{}, api.Refuse(http.StatusUnauthorized, "this server does not accept MUNGE credentials; use a token")
	}
	if err := a.unmunging.Acquire(ctx, 1); err != nil {
		return Principal{}, err
	}
	defer a.unmunging.Release(1)
	claim, err := munge.Decode(ctx, a.config.MungeSocket, credential)
	switch {
	case errors.Is(err, munge.ErrRefused):
		return Principal{}, api.Refuse(http.StatusUnauthorized, "%v", err)
	case err != nil:
		return Principal{}, err
	case !a.isAudience(claim):
		return Principal{}, api.Refuse(http.StatusUnauthorized,
			"the MUNGE credential was made for %q, which this server does not know as its own; if it is, add it to auth.munge_urls", claim.Audience)
	case !a.config.admits(claim, os.Geteuid()):
		return Principal{}, api.Refuse(http.StatusUnauthorized, "this server does not let %s in with MUNGE; its owner can, with --munge-users", claim.User)
	}
	return Principal{Role: RoleUser, User: claim.User}, nil
}

// admits takes a server that root or a system account runs for a site's, and any other
// for a person's own.
func (c Config) admits(claim munge.Claim, serverUID int) bool {
	site := len(c.MungeUsers) == 0 && serverUID < firstPersonUID
	return site || claim.UID == serverUID || slices.Contains(c.MungeUsers, everyone) || slices.Contains(c.MungeUsers, claim.User)
}

// isAudience never goes by the request's Host, nor by DNS: whoever passes a credential
// on can choose both.
func (a *Authenticator) isAudience(claim munge.Claim) bool {
	if claim.Audience == a.config.Fingerprint {
		return true
	}
	asked, err := ParseWebURL(claim.Audience)
	if err != nil {
		return false
	}
	if host, _ := os.Hostname(); isLocal(asked.Hostname()) && claim.Host != host {
		return false // every host has these addresses
	}
	own := slices.Concat(a.config.MungeURLs, []string{a.config.PublicURL})
	for _, direct := range a.config.DirectURLs {
		own = append(own, direct, direct+a.Prefix())
	}
	return slices.ContainsFunc(own, func(text string) bool {
		u, err := ParseWebURL(text)
		return err == nil && u.Scheme == asked.Scheme && strings.EqualFold(u.Hostname(), asked.Hostname()) &&
			Port(u) == Port(asked) && u.Path == asked.Path
	})
}

func isLocal(host string) bool {
	ip := net.ParseIP(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

// Port is that of a web URL, which it may leave unsaid.
func Port(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}
