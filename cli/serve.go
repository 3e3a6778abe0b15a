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

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client/endpoint"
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
and prints it as a sign-in link. A flag wins over its variable, and a variable
over the config file.`,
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
	ctx, stop := signal.NotifyContext(cmd.Context(), stopSignals()...)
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

// stopSignals leaves SIGHUP alone under nohup: asking for it would undo nohup's work.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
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
