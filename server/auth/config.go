package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// minAdminToken keeps a guessable admin token from being configured.
const minAdminToken = 16

// Config says how people and programs prove who they are.
type Config struct {
	// AdminToken has every right. Give all servers of a site the same one.
	AdminToken string `yaml:"admin_token" secret:"true"`
	// PublicURL is where browsers reach the server, with any path prefix. It
	// may be empty when they reach it directly.
	PublicURL string `yaml:"-"`
	// DirectURLs reach the server with no proxy, and Fingerprint is that of the
	// certificate that it made, if any. A MUNGE credential may name any of them.
	DirectURLs  []string `yaml:"-"`
	Fingerprint string   `yaml:"-"`
	// SessionLife is how long a browser stays signed in; a week if zero.
	SessionLife time.Duration `yaml:"session_life"`
	// Munge accepts MUNGE credentials, as the user who made them.
	Munge       bool   `yaml:"munge"`
	MungeSocket string `yaml:"munge_socket"`
	// MungeUsers are let in beside the server's own user; see admits.
	MungeUsers []string `yaml:"munge_users"`
	// MungeURLs are further addresses of the server, such as a load balancer's.
	MungeURLs []string `yaml:"munge_urls"`

	// Admins and Viewers raise people who come through OIDC or the proxy above
	// the role of user.
	Admins  People `yaml:"admins"`
	Viewers People `yaml:"viewers"`
	Leads   []Lead `yaml:"leads"`

	OIDC  OIDCConfig  `yaml:"oidc"`
	Proxy ProxyConfig `yaml:"proxy"`
}

// People are named one by one, or by the groups that their sign-in reports.
type People struct {
	Users  []string `yaml:"users"`
	Groups []string `yaml:"groups"`
}

func (p People) include(user string, groups []string) bool {
	inGroup := func(group string) bool { return slices.Contains(p.Groups, group) }
	return slices.Contains(p.Users, user) || slices.ContainsFunc(groups, inGroup)
}

// OIDCConfig names the site's OpenID Connect provider.
type OIDCConfig struct {
	Issuer       string   `yaml:"issuer"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret" secret:"true"`
	Scopes       []string `yaml:"scopes"`       // beside openid; profile and email if empty
	UserClaim    string   `yaml:"user_claim"`   // preferred_username if empty
	GroupsClaim  string   `yaml:"groups_claim"` // groups if empty
	// UserSuffix, such as "@example.org", must end the claim, and is cut off.
	UserSuffix string `yaml:"user_suffix"`
}

// Validate reports a provider that is described in part.
func (c OIDCConfig) Validate() error {
	if (c.Issuer == "") != (c.ClientID == "") {
		return errors.New("issuer and client_id are both needed")
	}
	if c.Issuer == "" {
		return nil
	}
	if _, err := ParseWebURL(c.Issuer); err != nil {
		return fmt.Errorf("issuer: %w", err)
	}
	return nil
}

// ProxyConfig names a reverse proxy that signs people in.
type ProxyConfig struct {
	// Addresses are the only peers whose headers are believed.
	Addresses    []Network `yaml:"addresses"`
	UserHeader   string    `yaml:"user_header"`
	GroupsHeader string    `yaml:"groups_header"` // comma-separated
}

// Validate reports a header with no addresses, or the reverse.
func (c ProxyConfig) Validate() error {
	if (c.UserHeader == "") != (len(c.Addresses) == 0) {
		return errors.New("user_header and addresses are both needed")
	}
	return nil
}

// Network is one address, or a range in CIDR form.
type Network struct{ prefix netip.Prefix }

// UnmarshalText reads "10.0.0.5" or "10.0.0.0/24".
func (n *Network) UnmarshalText(text []byte) error {
	if address, err := netip.ParseAddr(string(text)); err == nil {
		n.prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	prefix, err := netip.ParsePrefix(string(text))
	if err != nil {
		return fmt.Errorf("%q is not an IP address or a range such as 10.0.0.0/24", text)
	}
	n.prefix = prefix
	return nil
}

// Validate reports an admin token that is too short to be safe, or an address that is none.
func (c Config) Validate() error {
	if c.AdminToken != "" && len(c.AdminToken) < minAdminToken {
		return fmt.Errorf("admin_token has %d characters and needs %d; `openssl rand -hex 24` makes one", len(c.AdminToken), minAdminToken)
	}
	for _, text := range c.MungeURLs {
		if _, err := ParseWebURL(text); err != nil {
			return fmt.Errorf("munge_urls: %w", err)
		}
	}
	return nil
}

// ParseWebURL reads an http or https URL, less any trailing slash.
func ParseWebURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a URL that starts with http:// or https://", text)
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%q must have no user, query or fragment", u.Redacted())
	}
	return u, nil
}
