package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// connect returns a client of the server that flags, variables or the config
// file name, or else of this user's local one.
func connect(ctx context.Context) (*client.Client, error) {
	e, err := endpoint.Resolve(variables(ctx).Get)
	if err != nil {
		return nil, err
	}
	return client.New(e), nil
}

// connectToJob also finds the job that a person has named, by our id or the scheduler's.
func connectToJob(ctx context.Context, job string) (c *client.Client, id int64, err error) {
	if c, err = connect(ctx); err == nil {
		id, err = findJob(ctx, c, job)
	}
	return c, id, err
}

// findJob says on stderr which job it took, if the number fits two.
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
