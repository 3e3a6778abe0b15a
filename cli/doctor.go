package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/cli/doctor"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this node's set-up, and say what to fix",
		Long: `Check that jobs on this node can be watched, and say what to fix. Run it as a
job's user on a compute node, for example with srun. It exits with 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := doctor.Examine(cmd.Context(), variables(cmd.Context()))
			if !asJSON {
				printFindings(cmd.OutOrStdout(), findings)
			} else if err := json.NewEncoder(cmd.OutOrStdout()).Encode(findings); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Failure }) {
				return exitStatus(1)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return cmd
}

func printFindings(out io.Writer, findings []doctor.Finding) {
	for _, f := range findings {
		fmt.Fprintf(out, "%-4s  %-7s  %s\n", f.Level, f.Check, terminal.Line(f.Text))
		if f.Fix != "" {
			fmt.Fprintf(out, "%15s%s\n", "", terminal.Line(f.Fix))
		}
	}
}
