package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rankwatch/rankwatch/web/report"
)

// inspectCommand is run through sudo by people who must get no more of the job's user
// than its stacks. So it must never gain an option that names a program, a node, a file
// or a server.
func inspectCommand() *cobra.Command {
	a := attachment{once: true}
	var format string
	command := &cobra.Command{
		Use:   "inspect (" + strings.Join(jobFlags(), " | ") + ")",
		Short: "Print a running job's verdict and stacks, in a way that is safe to grant with sudo",
		Long: "As `attach --once`, for support staff. It runs no command of the caller's choice, reads and\n" +
			"writes no file of theirs, and talks to no server.",
		Example: "  (umask 077; sudo -u ann rankwatch inspect --slurm 1234 --format html >ticket.html)",
		Args: func(command *cobra.Command, args []string) error {
			err := cobra.NoArgs(command, args)
			command.InheritedFlags().VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					err = errors.New("inspect does not take --" + flag.Name)
				}
			})
			return err
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if format != "" {
				if a.reportFormat, err = report.ParseFormat(format); err != nil {
					return err
				}
			}
			return a.execute(command, args)
		},
	}
	a.addFlags(command.Flags())
	command.Flags().StringVar(&format, "format", "", "print a report, as html or markdown")
	return command
}
