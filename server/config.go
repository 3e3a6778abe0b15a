package server

import (
	"errors"

	"github.com/rankwatch/rankwatch/collectors/poll"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/ingest"
	"github.com/rankwatch/rankwatch/server/notify"
	"github.com/rankwatch/rankwatch/server/policy"
	"github.com/rankwatch/rankwatch/server/retention"
	"github.com/rankwatch/rankwatch/server/views"
)

// Config is everything that a server can be told.
type Config struct {
	Listen string `yaml:"listen"`
	// Data holds the private Postgres, when there is no DatabaseURL.
	Data        string `yaml:"data" path:"true"`
	DatabaseURL string `yaml:"database_url" secret:"true"`
	// PublicURL is where people reach the server, with any path prefix. Links in
	// alerts start with it; if it is empty, with the address listened on.
	PublicURL      string `yaml:"public_url"`
	TLSCert        string `yaml:"tls_cert" path:"true"`
	TLSKey         string `yaml:"tls_key" path:"true"`
	MaxConnections int    `yaml:"max_connections"`

	// HangNotice, unless it is false, has a proved hang told in the job's own stderr.
	HangNotice *bool `yaml:"hang_notice"`

	views.Thresholds `yaml:",inline"`

	Auth      auth.Config      `yaml:"auth"`
	Ingest    ingest.Config    `yaml:"ingest"`
	Retention retention.Config `yaml:"retention"`
	Policy    policy.Config    `yaml:"policy"`
	Poll      []poll.Config    `yaml:"poll"`
	Chat      []notify.Route   `yaml:"chat"`
}

// Validate reports settings that do not go together.
func (c Config) Validate() error {
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return errors.New("TLS needs both a certificate and its key")
	}
	return nil
}

// asksForPlainHTTP reports whether the public URL says so, or a proxy is in front: one
// that signs people in, or one that shows in a URL with a prefix or another port.
func (c Config) asksForPlainHTTP(port string) bool {
	public, err := auth.ParseWebURL(c.PublicURL)
	return c.Auth.Proxy.UserHeader != "" || err == nil && (public.Scheme == "http" || public.Path != "" || auth.Port(public) != port)
}
