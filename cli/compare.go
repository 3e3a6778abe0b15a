package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/cli/status"
	"github.com/rankwatch/rankwatch/client"
)

func compareCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compare [JOB [OTHER]]",
		Short: "Compare a job with an earlier run, with what differs first",
		Long: `Compare a job's step rate, time by call site, nodes, MPI version and settings with another's.
Each is rankwatch's id or the scheduler's. Without OTHER, it is the same user's last run of
the same program. Without JOB, it is your latest job that has started.`,
		Args: cobra.MaximumNArgs(2),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			ctx := cmd.Context()
			id, err := namedOrLatestJob(ctx, c, args)
			path := fmt.Sprintf("/jobs/%d/comparison", id)
			if err == nil && len(args) == 2 {
				var other int64
				other, err = findJob(ctx, c, args[1])
				path += fmt.Sprint("?with=", other)
			}
			var comparison api.Comparison
			if err == nil {
				err = c.Do(ctx, http.MethodGet, path, nil, &comparison)
			}
			switch {
			case err != nil:
				return err
			case comparison.LaunchID == 0:
				return fmt.Errorf("no rank of job %d has reported", id)
			case comparison.Other == nil:
				return errors.New("its user has no earlier run of that program; name another job to compare it with")
			}
			_, err = io.WriteString(cmd.OutOrStdout(), status.Comparison(comparison))
			return err
		}),
	}
}
