package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/web/report"
)

func reportCommand() *cobra.Command {
	var formatName, file string
	var launch, incident int64
	command := &cobra.Command{
		Use:   "report JOB",
		Short: "Write a job's verdict and evidence as one file for a support ticket",
		Long: "Write one self-contained file with a job's verdict, rank groups, last output, stacks,\n" +
			"MPI versions and settings. JOB is rankwatch's id or the scheduler's.",
		Example: "  rankwatch report 1234 -o report.html\n  rankwatch report 1234 --format markdown\n  rankwatch report 1234 -o ticket.md",
		Args:    cobra.ExactArgs(1),
		RunE: connected(func(command *cobra.Command, c *client.Client, args []string) error {
			format, err := report.ParseFormat(cmp.Or(formatName, string(report.FormatOf(file))))
			if err != nil {
				return err
			}
			content, err := fetchReport(command.Context(), c, args[0], fmt.Sprintf("format=%s&launch=%d&incident=%d", format, launch, incident))
			if err != nil {
				return err
			}
			if file != "" {
				// It holds the job's output, which is not for everyone.
				return os.WriteFile(file, content, 0o600)
			}
			_, err = command.OutOrStdout().Write(content)
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&formatName, "format", "", "html or markdown (default: by the file's extension, else html)")
	flags.StringVarP(&file, "file", "o", "", "write to this file instead of stdout")
	flags.Int64Var(&launch, "launch", 0, "the id of one of the job's launches (default: the least healthy)")
	flags.Int64Var(&incident, "incident", 0, "the id of an earlier incident to report on")
	return command
}

func fetchReport(ctx context.Context, c *client.Client, job, query string) ([]byte, error) {
	id, err := findJob(ctx, c, job)
	if err != nil {
		return nil, err
	}
	body, err := c.Open(ctx, http.MethodGet, fmt.Sprintf("/jobs/%d/report?%s", id, query), "*/*", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("read the report of job %s: %w", job, err)
	}
	return content, nil
}
