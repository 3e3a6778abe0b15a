package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// The statuses of check. They rise with the trouble; 1 is any command's failure.
const (
	checkUnknown exitStatus = 2
	checkStalled exitStatus = 3
	checkHung    exitStatus = 4
)

func checkCommand() *cobra.Command {
	var quiet, asJSON bool
	timeout := duration(10 * time.Second)
	cmd := &cobra.Command{
		Use:   "check JOB",
		Short: "Exit with a status that says how healthy a job is",
		Long: `Print a job's health and verdict on one line, for epilogs and cron, and exit with:

  0  ok
  1  it could not be checked: no such job, no server, a bad token
  2  unknown: there is no fresh data
  3  stalled
  4  hung

A job that has ended is judged by its last moment. In a script, write JOB as
slurm:1234 or sge:1234, so that it is never taken for rankwatch's own id.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), time.Duration(timeout))
			defer cancel()
			out := cmd.OutOrStdout()
			if quiet {
				out = io.Discard
			}
			return checkJob(ctx, args[0], asJSON, out)
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print nothing but errors")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole diagnosis as JSON")
	cmd.Flags().Var(&timeout, "timeout", "give up on the server after this long")
	return cmd
}

func checkJob(ctx context.Context, ref string, asJSON bool, out io.Writer) error {
	c, id, err := connectToJob(ctx, ref)
	if err != nil {
		return err
	}
	diagnosis, err := c.Diagnosis(ctx, id, 0)
	if err != nil {
		return err
	}
	if asJSON {
		err = terminal.JSON(out, diagnosis)
	} else {
		_, err = fmt.Fprintln(out, terminal.Line(fmt.Sprintf("%s: %s", diagnosis.Health, diagnosis.Summary)))
	}
	if err != nil {
		return err
	}
	switch diagnosis.Health {
	case api.OK:
		return nil
	case api.Stalled:
		return checkStalled
	case api.Hung:
		return checkHung
	default:
		return checkUnknown
	}
}
