package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// connected gives a command a client of the server that flags, variables or the
// config file name, or else of this user's local one.
func connected(run func(*cobra.Command, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		e, err := endpoint.Resolve(variables(cmd.Context()).Get)
		if err != nil {
			return err
		}
		return run(cmd, client.New(e), args)
	}
}

// findJob finds the job that a person has named, by our id or the scheduler's. It
// says on stderr which it took, if the number fits two.
func findJob(ctx context.Context, c *client.Client, ref string) (int64, error) {
	job, err := c.FindJob(ctx, ref)
	if err != nil || strings.Contains(ref, ":") {
		return job.ID, err
	}
	if other, found := c.Namesake(ctx, ref, job); found {
		exact := "id:" + ref
		if other.SchedulerID == ref {
			exact = string(other.Scheduler) + ":" + ref
		}
		fmt.Fprintln(os.Stderr, terminal.Line(fmt.Sprintf("rankwatch: %s is taken for the job %q; for %q, write %s", ref, job.Name, other.Name, exact)))
	}
	return job.ID, nil
}
