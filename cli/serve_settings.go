package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rankwatch/rankwatch/internal/configfile"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/views"
)

// serveSettings is the config file's server section.
type serveSettings struct {
	server.Config `yaml:",inline"`
	LogLevel      slog.Level `yaml:"log_level"`
}

func (s *serveSettings) addFlags(flags *pflag.FlagSet) {
	s.StallAfter, s.HungAfter, s.BusyAfter = views.DefaultStallAfter, views.DefaultHungAfter, views.DefaultBusyAfter
	flags.StringVar(&s.Listen, "listen", "127.0.0.1:8080", "the `address` to listen on")
	flags.StringVar(&s.Data, "data", defaultDataFolder(), "the `folder` of the private Postgres and the admin token")
	flags.StringVar(&s.DatabaseURL, "database-url", "", "use the Postgres at this `URL`, not a private one")
	flags.StringVar(&s.PublicURL, "public-url", "", "the `URL` at which people reach the server, with any path prefix")
	flags.StringVar(&s.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&s.TLSKey, "tls-key", "", "the `file` of that certificate's key")
	flags.Var((*duration)(&s.StallAfter), "stall-after", "call a job stalled once ranks have been held up this long")
	flags.Var((*duration)(&s.HungAfter), "hung-after", "call a stalled job hung after this long, even with no proof")
	flags.Var((*duration)(&s.BusyAfter), "busy-after", "call a job stalled once ranks have waited this long for one that works, or steps have paused")
	flags.BoolVar(&s.Auth.Munge, "munge", true, "let users prove who they are with MUNGE, where this host has it")
	flags.StringVar(&s.Auth.MungeSocket, "munge-socket", "", "munged's socket, if it is not at its usual `path`")
	flags.StringSliceVar(&s.Auth.MungeUsers, "munge-users", nil, "let these `users`, or all, in with MUNGE (default: you; all for root or a system account)")
	flags.TextVar(&s.LogLevel, "log-level", slog.LevelInfo, "log at this `level` and above: debug, info, warn or error")
}

// defaultDataFolder is not under root's home, which Postgres's user cannot enter.
func defaultDataFolder() string {
	home, err := os.UserHomeDir()
	if os.Geteuid() == 0 || err != nil {
		return "/var/lib/rankwatch"
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "rankwatch")
}

// load reads the config file, and then puts back what flags and variables said.
func (s *serveSettings) load(cmd *cobra.Command) error {
	var given []func() error
	cmd.Flags().Visit(func(flag *pflag.Flag) { given = append(given, restorer(flag.Value)) })
	env := variables(cmd.Context())
	if err := configfile.Load(env[configfile.Variable], configfile.Server, s); err != nil {
		return err
	}
	for name, secret := range map[string]*string{
		"RANKWATCH_ADMIN_TOKEN":        &s.Auth.AdminToken,
		"RANKWATCH_DATABASE_URL":       &s.DatabaseURL,
		"RANKWATCH_OIDC_CLIENT_SECRET": &s.Auth.OIDC.ClientSecret,
	} {
		value, err := configfile.SecretVariable(env.Get, name)
		if err != nil {
			return err
		}
		*secret = cmp.Or(value, *secret)
	}
	for _, restore := range given {
		if err := restore(); err != nil {
			return err
		}
	}
	return s.Validate()
}

// restorer returns what gives a flag its present value again.
func restorer(value pflag.Value) func() error {
	if list, ok := value.(pflag.SliceValue); ok {
		items := list.GetSlice()
		return func() error { return list.Replace(items) }
	}
	text := value.String()
	return func() error { return value.Set(text) }
}

// Validate reports a setting that the server could not start with.
func (s *serveSettings) Validate() error {
	_, port, err := net.SplitHostPort(s.Listen)
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return fmt.Errorf("listen: %q is not a host and a port, such as 127.0.0.1:8080", s.Listen)
	}
	if _, err := auth.ParseWebURL(s.PublicURL); err != nil && s.PublicURL != "" {
		return fmt.Errorf("public_url: %w", err)
	}
	switch {
	case s.Data == "":
		return errors.New("data must name a folder")
	case s.StallAfter < time.Second:
		return errors.New("stall_after must be at least 1s")
	case s.HungAfter < time.Second:
		return errors.New("hung_after must be at least 1s")
	case s.BusyAfter < time.Second:
		return errors.New("busy_after must be at least 1s")
	}
	return errors.Join(s.Config.Validate(), s.Auth.Validate())
}

// confirmSettings checks the file's other section too, and then lists the main
// settings as they stand after all sources were read. None of them is secret.
func confirmSettings(cmd *cobra.Command) error {
	if err := configfile.Load(variables(cmd.Context())[configfile.Variable], configfile.Client, &endpoint.Endpoint{}); err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintln(out, "The settings are valid. Among them:")
	for _, name := range []string{"listen", "public-url", "tls-cert", "data", "stall-after", "hung-after", "busy-after", "munge"} {
		value := cmd.Flags().Lookup(name).Value.String()
		fmt.Fprintf(out, "  %s: %s\n", strings.ReplaceAll(name, "-", "_"), cmp.Or(value, "none"))
	}
	return nil
}
