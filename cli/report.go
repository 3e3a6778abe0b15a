package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/web/report"
)

type reportOptions struct {
	format, file     string
	launch, incident int64
}

func reportCommand() *cobra.Command {
	var options reportOptions
	command := &cobra.Command{
		Use:   "report JOB",
		Short: "Write a job's verdict and evidence as one file for a support ticket",
		Long: "Write one self-contained file with a job's verdict, rank groups, last output, stacks,\n" +
			"MPI versions and settings. JOB is rankwatch's id or the scheduler's.",
		Example: "  rankwatch report 1234 -o report.html\n  rankwatch report 1234 --format markdown\n  rankwatch report 1234 -o ticket.md",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			content, err := fetchReport(command.Context(), args[0], options)
			if err != nil {
				return err
			}
			if options.file != "" {
				// It holds the job's output, which is not for everyone.
				return os.WriteFile(options.file, content, 0o600)
			}
			_, err = command.OutOrStdout().Write(content)
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.format, "format", "", "html or markdown (default: by the file's extension, else html)")
	flags.StringVarP(&options.file, "file", "o", "", "write to this file instead of stdout")
	flags.Int64Var(&options.launch, "launch", 0, "the id of one of the job's launches (default: the least healthy)")
	flags.Int64Var(&options.incident, "incident", 0, "the id of an earlier incident to report on")
	return command
}

func fetchReport(ctx context.Context, job string, options reportOptions) ([]byte, error) {
	byExtension, _ := report.ParseFormat(strings.TrimPrefix(filepath.Ext(options.file), ".")) // empty for any other
	format, err := report.ParseFormat(cmp.Or(options.format, string(byExtension), string(report.HTML)))
	if err != nil {
		return nil, err
	}
	c, id, err := connectToJob(ctx, job)
	if err != nil {
		return nil, err
	}
	query := url.Values{
		"format":   {string(format)},
		"launch":   {strconv.FormatInt(options.launch, 10)},
		"incident": {strconv.FormatInt(options.incident, 10)},
	}
	body, err := c.Open(ctx, http.MethodGet, fmt.Sprintf("/jobs/%d/report?%s", id, query.Encode()), "*/*", nil)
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
