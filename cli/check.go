package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/cli/status"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/terminal"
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
  5  crashed

A job that has ended is judged by its last moment. In a script, write JOB as
slurm:1234 or sge:1234, so that it is never taken for rankwatch's own id.`,
		Args: cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), time.Duration(timeout))
			defer cancel()
			id, err := findJob(ctx, c, args[0])
			if err != nil {
				return err
			}
			diagnosis, err := c.Diagnosis(ctx, id, 0)
			switch {
			case err != nil || quiet:
			case asJSON:
				err = terminal.JSON(cmd.OutOrStdout(), diagnosis)
			default:
				_, err = fmt.Fprintln(cmd.OutOrStdout(), terminal.Line(fmt.Sprintf("%s: %s%s", diagnosis.Health, diagnosis.Summary, status.Outcome(diagnosis))))
			}
			return cmp.Or[error](err, checkStatus(diagnosis.Health))
		}),
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print nothing but errors")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole diagnosis as JSON")
	cmd.Flags().Var(&timeout, "timeout", "give up on the server after this long")
	return cmd
}

// checkStatus leaves 1 for any command's failure.
func checkStatus(health api.Health) exitStatus {
	if code, known := map[api.Health]exitStatus{api.OK: 0, api.Stalled: 3, api.Hung: 4, api.Crashed: 5}[health]; known {
		return code
	}
	return 2
}
