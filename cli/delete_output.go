package cli

import (
	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
)

func deleteOutputCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete-output JOB",
		Short: "Delete a job's output from the server",
		Long: `Delete a job's output from the server, with the lines that verdicts and stacks
quote. What the job goes on to write is not stored. Its own files stay.`,
		Args: cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, c *client.Client, args []string) error {
			id, err := findJob(cmd.Context(), c, args[0])
			if err == nil {
				err = c.DeleteOutput(cmd.Context(), id)
			}
			if err == nil {
				cmd.PrintErrf("Deleted the output of job id:%d.\n", id)
			}
			return err
		}),
	}
}
