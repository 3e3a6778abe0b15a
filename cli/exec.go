package cli

import (
	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/collectors/launch"
)

func execCommand() *cobra.Command {
	const example = "rankwatch run -- mpirun -n 4 rankwatch exec ./app"
	cmd := &cobra.Command{
		Use:   "exec PROGRAM ARGS...",
		Short: "Become one rank, where the probe would not load otherwise",
		Long: `Become one rank, where the probe would not load otherwise.

Put it between the launcher and the program. It adds the probe to an LD_PRELOAD
that the launcher replaced, and gives a static program heartbeats and output.`,
		Example: "  " + example,
		Args:    needsCommand(example),
		RunE: func(cmd *cobra.Command, args []string) error {
			return exitStatus(launch.Exec(args, environ(cmd.Context()), cmd.ErrOrStderr()))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
