package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/collectors/launch"
)

func runCommand() *cobra.Command {
	options := launch.Options{Version: version}
	cmd := &cobra.Command{
		Use:   "run [flags] -- LAUNCHER ARGS...",
		Short: "Run mpirun, mpiexec, srun or a script under watch",
		Long: fmt.Sprintf(`Run mpirun, mpiexec, srun or a script under watch.

The command keeps its stdin, stdout, stderr, signals and exit status. If it
cannot be watched it runs all the same, after one warning. With --on-hang=kill,
a job that is proved to hang is ended, and the status is %d.`, launch.StatusHung),
		Example: `  rankwatch run -- mpirun -n 4 ./app
  rankwatch run --name melt --progress 'step (\d+)' --on-hang=kill -- srun ./app`,
		Args: needsCommand("rankwatch run -- mpirun -n 4 ./app"),
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Command, options.Environ, options.Stderr = args, environ(cmd.Context()), cmd.ErrOrStderr()
			outcome, err := launch.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			outcome.Mirror()
			return exitStatus(outcome.Status)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&options.Name, "name", "", "the job's `name`, in place of the scheduler's or the program's")
	flags.StringVar(&options.Progress, "progress", "", "a `pattern` whose one group finds the step's number in a rank's output, if that is not found by itself")
	flags.Var((*duration)(&options.StallAfter), "stall-after", "how long ranks may be held up before this job counts as stalled, in place of the server's setting")
	flags.Var((*duration)(&options.HungAfter), "hung-after", "how long this job may be stalled before it counts as hung, in place of the server's setting")
	flags.Var((*duration)(&options.BusyAfter), "busy-after", "how long ranks may wait for one that works, or steps may pause, in place of the server's setting")
	flags.Var(&options.OnHang, "on-hang", "print verdicts on stderr; with kill, also end a proved hang")
	return cmd
}

func needsCommand(example string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("say what to run, as in: " + example)
		}
		return nil
	}
}
