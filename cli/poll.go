package cli

import (
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/collectors/poll"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func pollCommand() *cobra.Command {
	var config poll.Config
	var once bool
	cmd := &cobra.Command{
		Use:   "poll " + strings.Join(all.Names(), "|"),
		Short: "Tell the server what the scheduler knows",
		Long: `Tell the server about all of the scheduler's jobs, every few seconds, and carry
out the hang policy's orders if the server has one.

Run it on a host with the scheduler's client commands, as a user who can see all
jobs, with a token of the scheduler role. To act on other users' jobs it must be
an operator of the scheduler.`,
		Args:      cobra.ExactArgs(1),
		ValidArgs: all.Names(),
		PreRunE: func(_ *cobra.Command, args []string) error {
			config.Scheduler = wire.Scheduler(args[0])
			return config.Validate()
		},
		RunE: connected(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			config.Cluster = c.Endpoint.Cluster
			poller := poll.New(config, c, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			if once {
				return poller.Once(ctx)
			}
			return poller.Run(ctx)
		}),
	}
	cmd.Flags().Var((*duration)(&config.Interval), "interval", "pause this long between polls (default 5s, and up to 30s for a long queue or a slow scheduler)")
	cmd.Flags().BoolVar(&once, "once", false, "poll once, and fail if that does not work")
	return cmd
}
