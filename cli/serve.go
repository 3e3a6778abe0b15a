package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rankwatch/rankwatch/client/configfile"
	"github.com/rankwatch/rankwatch/client/endpoint"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/auth"
)

// serveSettings is the config file's server section.
type serveSettings struct {
	server.Config `yaml:",inline"`
	LogLevel      slog.Level `yaml:"log_level"`
}

func serveCommand() *cobra.Command {
	settings := &serveSettings{}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server: the dashboard, the API, and the judge of every job.

With no database URL it runs a private Postgres in the data folder. With no
RANKWATCH_ADMIN_TOKEN it makes one on first start, keeps it in the data folder,
and prints it as a sign-in link. A flag wins over its variable, and a variable
over the config file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := settings.load(cmd); err != nil {
				return err
			}
			return serve(cmd, settings)
		},
	}
	settings.addFlags(cmd.Flags())
	return cmd
}

func (s *serveSettings) addFlags(flags *pflag.FlagSet) {
	s.StallAfter, s.HungAfter = 30*time.Second, 10*time.Minute
	flags.StringVar(&s.Listen, "listen", "127.0.0.1:8080", "the `address` to listen on")
	flags.StringVar(&s.Data, "data", defaultDataFolder(), "the `folder` of the private Postgres and the admin token")
	flags.StringVar(&s.DatabaseURL, "database-url", "", "use the Postgres at this `URL`, not a private one")
	flags.StringVar(&s.PublicURL, "public-url", "", "the `URL` at which people reach the server, with any path prefix")
	flags.StringVar(&s.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&s.TLSKey, "tls-key", "", "the `file` of that certificate's key")
	flags.Var((*duration)(&s.StallAfter), "stall-after", "call a job stalled once ranks have been held up this long")
	flags.Var((*duration)(&s.HungAfter), "hung-after", "call a stalled job hung after this long, even with no proof")
	flags.BoolVar(&s.Auth.Munge, "munge", true, "let users prove who they are with MUNGE, where this host has it")
	flags.StringVar(&s.Auth.MungeSocket, "munge-socket", "", "munged's socket, if it is not at its usual `path`")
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
	given := map[*pflag.Flag]string{}
	cmd.Flags().Visit(func(flag *pflag.Flag) { given[flag] = flag.Value.String() })
	if err := configfile.Load(configfile.Server, s); err != nil {
		return err
	}
	for name, secret := range map[string]*string{
		"RANKWATCH_ADMIN_TOKEN":        &s.Auth.AdminToken,
		"RANKWATCH_DATABASE_URL":       &s.DatabaseURL,
		"RANKWATCH_OIDC_CLIENT_SECRET": &s.Auth.OIDC.ClientSecret,
	} {
		value, err := configfile.SecretVariable(name)
		if err != nil {
			return err
		}
		*secret = cmp.Or(value, *secret)
	}
	for flag, value := range given {
		if err := flag.Value.Set(value); err != nil {
			return err
		}
	}
	return errors.Join(s.Validate(), s.Auth.Validate())
}

func serve(cmd *cobra.Command, settings *serveSettings) (err error) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: settings.LogLevel}))
	config := settings.Config
	if config.Data, err = filepath.Abs(config.Data); err != nil {
		return fmt.Errorf("find the data folder: %w", err)
	}

	var local endpoint.Local
	if config.Auth.AdminToken == "" {
		local.TokenFile = filepath.Join(config.Data, "admin-token")
		if config.Auth.AdminToken, err = auth.KeepSecret(local.TokenFile); err != nil {
			return fmt.Errorf("%w; choose another folder with --data, or set RANKWATCH_ADMIN_TOKEN", err)
		}
	}
	if config.TLSCert != "" {
		local.CAFile, _ = filepath.Abs(config.TLSCert) // Abs has worked above.
	}

	withdraw := func() {}
	defer func() { withdraw() }()
	err = server.Run(ctx, config, log, func(url string) {
		local.URL = url
		if undo, err := endpoint.Advertise(local); err == nil {
			withdraw = undo
		} else {
			log.Info("other commands will need "+endpoint.ServerVariable, "reason", err)
		}
		greet(cmd.OutOrStdout(), config, local)
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// greet prints the admin token only if the server made it: one that was
// configured is known already, and stays out of logs.
func greet(out io.Writer, config server.Config, local endpoint.Local) {
	address := cmp.Or(strings.TrimRight(config.PublicURL, "/"), local.URL)
	fmt.Fprintf(out, "rankwatch is serving %s\n", address)
	if local.TokenFile != "" {
		fmt.Fprintf(out, "Sign in:      %s\n", auth.SignInLink(address, config.Auth.AdminToken))
		fmt.Fprintln(out, "Watch a job:  rankwatch run -- mpirun -n 4 ./app")
	}
}
