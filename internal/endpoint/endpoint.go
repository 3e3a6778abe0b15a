// Package endpoint finds the server that clients and collectors talk to, and the
// token they use: from variables, else the config file, else a server that this
// user runs on this machine.
package endpoint

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/rankwatch/rankwatch/internal/configfile"
)

// The variables that Resolve reads. The token may also be in the file that
// RANKWATCH_TOKEN_FILE names.
const (
	ServerVariable      = "RANKWATCH_SERVER"
	TokenVariable       = "RANKWATCH_TOKEN"
	ClusterVariable     = "RANKWATCH_CLUSTER"
	CAFileVariable      = "RANKWATCH_CA_FILE"
	FingerprintVariable = "RANKWATCH_FINGERPRINT"
	OutputVariable      = "RANKWATCH_OUTPUT"
)

const connectTimeout = 10 * time.Second

// ErrNoServer says that nothing names a server.
var ErrNoServer = errors.New("no server is known: start one with `rankwatch serve`, or set " + ServerVariable)

// Endpoint is a server and how to reach it. It is the config file's client section.
type Endpoint struct {
	// URL has any path prefix and no trailing slash, so a route can be appended.
	URL string `yaml:"server"`
	// Token may be empty, where MUNGE proves the user.
	Token string `yaml:"token" secret:"true"`
	// Cluster is empty unless the site or the user named it.
	Cluster string `yaml:"cluster"`
	// CAFile holds certificates to trust beside the system's.
	CAFile string `yaml:"ca_file"`
	// Fingerprint is that of a certificate that the server made itself. With one,
	// no other is trusted.
	Fingerprint string `yaml:"fingerprint"`
	// Output is "off" if jobs' stdout and stderr must not be sent.
	Output string `yaml:"output"`

	// HTTP and TLS trust CAFile or Fingerprint. HTTP has no overall timeout, follows no redirect,
	// and ignores http_proxy, which on clusters leads outside.
	HTTP *http.Client `yaml:"-"`
	TLS  *tls.Config  `yaml:"-"`
}

// Resolve finds the endpoint, and sends nothing. getenv looks a variable up, as
// os.Getenv does.
func Resolve(getenv func(string) string) (Endpoint, error) {
	e, err := Settings(getenv)
	if err == nil && e.URL == "" {
		err = ErrNoServer
	}
	if err != nil {
		return Endpoint{}, err
	}
	return e.Connect()
}

// Settings is Resolve for one who will not connect, and can do without a server.
func Settings(getenv func(string) string) (Endpoint, error) {
	var e Endpoint
	if err := configfile.Load(getenv(configfile.Variable), configfile.Client, &e); err != nil {
		return Endpoint{}, err
	}
	token, err := configfile.SecretVariable(getenv, TokenVariable)
	if err != nil {
		return Endpoint{}, err
	}
	filed := strings.TrimRight(e.URL, "/")
	if e.URL = cmp.Or(strings.TrimRight(getenv(ServerVariable), "/"), filed); filed != "" && e.URL != filed {
		e.Token, e.Fingerprint = "", "" // they are another server's, and this one could use the token there
	}
	e.Fingerprint = cmp.Or(getenv(FingerprintVariable), e.Fingerprint)
	if IsOff(getenv(OutputVariable)) {
		e.Output = Off
	}
	e.Token = cmp.Or(token, e.Token)
	e.Cluster = cmp.Or(getenv(ClusterVariable), e.Cluster)
	e.CAFile = cmp.Or(getenv(CAFileVariable), e.CAFile)

	// The local server's token goes to that server and no other.
	if local, ok := findLocal(e.URL); ok {
		e.URL = cmp.Or(e.URL, local.URL)
		e.Fingerprint = local.Fingerprint
		e.Token = cmp.Or(e.Token, local.token())
		e.CAFile = cmp.Or(e.CAFile, local.CAFile)
	}
	return e, e.Validate()
}

// Off is the setting of Output that keeps it on the nodes.
const Off = "off"

// IsOff reads OutputVariable as the probe does: a mistyped "off" must not leak.
func IsOff(value string) bool { return value != "" && value != "on" }

// Audience names the server in a MUNGE credential, by what the connection proves of it.
func (e Endpoint) Audience() string {
	if e.Fingerprint != "" && strings.HasPrefix(e.URL, "https://") {
		return e.Fingerprint
	}
	return e.URL
}

// Validate reports a setting that cannot work.
func (e Endpoint) Validate() error {
	if e.Output != Off && IsOff(e.Output) {
		return fmt.Errorf("output is %q, and must be on or off", e.Output)
	}
	if e.Fingerprint != "" && !fingerprintForm.MatchString(e.Fingerprint) {
		return fmt.Errorf("fingerprint %q is not one such as the server prints: sha256// and 44 characters", e.Fingerprint)
	}
	if strings.ContainsFunc(e.Token, unicode.IsControl) {
		return errors.New("token has a line break or another control character in it, so it is not a token")
	}
	if e.URL == "" {
		return nil
	}
	u, err := url.Parse(e.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("server %q is not a URL such as https://rankwatch.example.org", e.URL)
	}
	return nil
}

// Connect returns the endpoint with HTTP and TLS filled in.
func (e Endpoint) Connect() (Endpoint, error) {
	if err := e.Validate(); err != nil {
		return Endpoint{}, err
	}
	e.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if e.Fingerprint != "" {
		e.TLS.InsecureSkipVerify, e.TLS.VerifyConnection = true, e.checkFingerprint
	} else if e.CAFile != "" {
		roots, err := trust(e.CAFile)
		if err != nil {
			return Endpoint{}, err
		}
		e.TLS.RootCAs = roots
	}
	e.HTTP = &http.Client{
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:     e.TLS,
			TLSHandshakeTimeout: connectTimeout,
			IdleConnTimeout:     time.Minute,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return e, nil
}
