package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/cli/logs"
)

func logsCommand() *cobra.Command {
	var options logs.Options
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print what a job's ranks wrote",
		Long: `Print what a job's ranks wrote, each line after its rank.

Colour codes are dropped and other control characters are written as escapes,
so that a job cannot drive your terminal. --raw prints the bytes as they are.`,
		Example: `  rankwatch logs 1234 --rank 2 -f
  rankwatch logs 1234 --rank 0 --stream stdout --raw > rank0.out`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			c, id, err := connectToJob(ctx, args[0])
			if err != nil {
				return err
			}
			err = logs.Print(ctx, c, id, options, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if options.Follow && ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&options.Rank, "rank", "r", -1, "print only this `rank`, with no labels; -1 is all")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "go on until the job ends or Ctrl-C")
	flags.IntVarP(&options.Tail, "tail", "n", -1, "start this `many` lines from the end, within the last megabyte; -1 is all")
	flags.StringVar(&options.Stream, "stream", "", "print only this `stream`: stdout or stderr")
	flags.Int64Var(&options.LaunchID, "launch", 0, "print only the launch with this `id`")
	flags.BoolVar(&options.Raw, "raw", false, "print bytes as they are, which is not safe for a terminal")
	return cmd
}
