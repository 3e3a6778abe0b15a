package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func stacksCommand() *cobra.Command {
	var asJSON, full, last bool
	var launch int64
	command := &cobra.Command{
		Use:   "stacks JOB",
		Short: "Show one stack tree for all of a job's ranks",
		Long: "Take the stacks of every rank on every node, and show them as one tree with the odd\n" +
			"ones out first. JOB is rankwatch's id or the scheduler's. For a job that has ended,\n" +
			"show the last stacks that were taken.",
		Example: "  rankwatch stacks 1234\n  rankwatch stacks 1234 --full",
		Args:    cobra.ExactArgs(1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			id, err := findJob(command.Context(), c, args[0])
			if err != nil {
				return err
			}
			path := fmt.Sprintf("/jobs/%d/stacks", id)
			if launch != 0 {
				path += fmt.Sprintf("?launch=%d", launch)
			}
			tree, err := fetchStacks(command, c, path, last)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(tree)
			}
			_, err = io.WriteString(command.OutOrStdout(), tree.Text(full))
			return err
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the tree as JSON")
	flags.BoolVar(&full, "full", false, "show MPI's inner frames, all threads, and all unflushed text and pending messages")
	flags.BoolVar(&last, "last", false, "show the last stacks that were taken, and take no new ones")
	flags.Int64Var(&launch, "launch", 0, "the id of one of the job's launches (default: the least healthy)")
	return command
}

// fetchStacks takes new stacks. Where the job has ended, or the caller may only
// read, it says so on stderr and returns the last ones.
func fetchStacks(command *cobra.Command, c *client.Client, path string, last bool) (*stacktree.Tree, error) {
	ctx, tree := command.Context(), &stacktree.Tree{}
	if last {
		return tree, c.Do(ctx, http.MethodGet, path, nil, tree)
	}
	err := c.Do(ctx, http.MethodPost, path, nil, tree)
	refusal, refused := errors.AsType[*client.Error](err)
	if !refused || refusal.Status != http.StatusConflict && refusal.Status != http.StatusForbidden {
		return tree, err
	}
	if c.Do(ctx, http.MethodGet, path, nil, tree) != nil {
		return nil, refusal
	}
	_, err = fmt.Fprintf(command.ErrOrStderr(), "rankwatch: %v; these were taken at %s\n", refusal, tree.TakenAt.Local().Format(time.DateTime))
	return tree, err
}
