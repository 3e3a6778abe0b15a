package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/server"
	"github.com/rankwatch/rankwatch/server/auth"
)

func serveCommand() *cobra.Command {
	settings := &serveSettings{}
	var onlyCheck bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server: the dashboard, the API, and the judge of every job.

With no database URL it runs a private Postgres in the data folder. With no
RANKWATCH_ADMIN_TOKEN it makes one on first start, keeps it in the data folder,
and prints a link that signs one browser in. Beyond the loopback it serves HTTPS,
with a certificate of its own if it is given none. A flag wins over its variable,
and a variable over the config file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := settings.load(cmd); err != nil {
				return err
			}
			if onlyCheck {
				return confirmSettings(cmd)
			}
			return serve(cmd, settings)
		},
	}
	settings.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&onlyCheck, "check-config", false, "check the settings and exit")
	return cmd
}

func serve(cmd *cobra.Command, settings *serveSettings) (err error) {
	var hangUp []os.Signal
	if !signal.Ignored(syscall.SIGHUP) { // asking for it would undo nohup's work
		hangUp = append(hangUp, syscall.SIGHUP)
	}
	ctx, stop := interruptible(cmd.Context(), hangUp...)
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
	err = server.Run(ctx, config, log, func(s *server.Server, at server.Address) {
		local.URL, local.Fingerprint, local.OtherURLs = at.URL, at.Fingerprint, append(at.Direct, at.Public)
		if undo, err := endpoint.Advertise(local); err == nil {
			withdraw = undo
		} else {
			log.Info("other commands will need "+endpoint.ServerVariable, "reason", err)
		}
		greet(cmd.OutOrStdout(), at)
		// Whoever configures the admin token keeps the way in out of the log too.
		if local.TokenFile == "" {
			return
		}
		if err := invite(ctx, cmd.OutOrStdout(), s.Auth, at); err != nil {
			log.Warn("no sign-in link is printed; `rankwatch signin` prints one", "reason", err)
		}
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func greet(out io.Writer, at server.Address) {
	fmt.Fprintf(out, "rankwatch is serving %s\n", at.Public)
	if at.Fingerprint != "" {
		fmt.Fprintf(out, "Elsewhere:    export %s=%s %s=%s\n", endpoint.ServerVariable, at.Public, endpoint.FingerprintVariable, at.Fingerprint)
	}
}

func invite(ctx context.Context, out io.Writer, guard *auth.Authenticator, at server.Address) error {
	if _, err := keepStdoutPrivate(); err != nil {
		return err
	}
	path, err := guard.NewAdminLink(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Sign in:      %s\n", at.Public+path)
	fmt.Fprintf(out, "              It %s; `rankwatch signin` prints another.\n", linkTerms())
	fmt.Fprintln(out, "Watch a job:  rankwatch run -- mpirun -n 4 ./app")
	return nil
}
