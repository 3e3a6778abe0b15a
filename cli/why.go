package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/user"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/cli/status"
	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

func whyCommand() *cobra.Command {
	var launchID int64
	cmd := &cobra.Command{
		Use:   "why [JOB]",
		Short: "Say why a job hangs, is slow or has died, on one screen",
		Long: `Say what holds a job up, or how it ended: which rank, why, at which line, and what to do.
Also say where its time goes, and what slows it down.
JOB is rankwatch's id or the scheduler's. Without it, it is your latest job that has started.`,
		Args: cobra.MaximumNArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			id, err := namedOrLatestJob(cmd.Context(), c, args)
			if err != nil {
				return err
			}
			return printWhy(cmd.Context(), c, cmd.OutOrStdout(), id, launchID)
		}),
	}
	cmd.Flags().Int64Var(&launchID, "launch", 0, "explain the launch with this `id`, not the least healthy or the last")
	return cmd
}

func printWhy(ctx context.Context, c *client.Client, out io.Writer, id, launchID int64) error {
	job, err1 := c.Job(ctx, id)
	diagnosis, err2 := c.Diagnosis(ctx, id, launchID)
	launches, err3 := c.Launches(ctx, id)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	_, err := io.WriteString(out, status.Why(terminal.Measure(out), job, diagnosis, launches, time.Now()))
	return err
}

func namedOrLatestJob(ctx context.Context, c *client.Client, args []string) (int64, error) {
	if len(args) > 0 {
		return findJob(ctx, c, args[0])
	}
	return latestJob(ctx, c)
}

// latestJob is the caller's. A token that is not a user's stands for whoever runs the command.
func latestJob(ctx context.Context, c *client.Client) (int64, error) {
	var me api.Caller
	if err := c.Do(ctx, http.MethodGet, "/me", nil, &me); err != nil || me.JobID != 0 {
		return me.JobID, err
	}
	if account, err := user.Current(); err == nil && me.Role != "user" {
		me.User = account.Username
	}
	query := url.Values{"user": {me.User}, "cluster": {c.Endpoint.Cluster}}
	for {
		page, err := c.Jobs(ctx, query)
		started := slices.DeleteFunc(page.Jobs, func(job api.Job) bool { return job.StartedAt == nil })
		switch {
		case err != nil:
			return 0, err
		case len(started) > 0:
			return slices.MaxFunc(started, func(a, b api.Job) int { return a.StartedAt.Compare(*b.StartedAt) }).ID, nil
		case page.Next == "":
			return 0, fmt.Errorf("no job of %s has started; name one, as in: rankwatch why 1234", me.User)
		}
		query.Set("cursor", page.Next)
	}
}
