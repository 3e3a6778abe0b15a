package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/collectors/attach"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
)

func attachAgentCommand() *cobra.Command {
	var agent attach.Agent
	command := &cobra.Command{
		Use:    attach.AgentCommand,
		Short:  "The part of attach that runs on each node",
		Hidden: true,
		Args:   cobra.NoArgs,
		// A job's RANKWATCH_* variables are not meant for the agent.
		PersistentPreRun: func(*cobra.Command, []string) {},
		// It always ends with status 0 and never by a signal: it may be a task of
		// the job, and a scheduler can end a job whose task fails.
		Run: func(command *cobra.Command, _ []string) {
			signal.Ignore(syscall.SIGPIPE)
			ctx, stop := interruptible(command.Context(), syscall.SIGHUP)
			defer stop()
			agent.Node = node.Hostname()
			agent.Asked = cmp.Or(agent.Asked, os.Getenv(all.Info(agent.Filter.Scheduler).NodeVariable), agent.Node)
			if err := agent.Run(ctx, command.InOrStdin(), command.OutOrStdout()); err != nil {
				fmt.Fprintln(command.ErrOrStderr(), "rankwatch:", err)
			}
		},
	}
	flags := command.Flags()
	flags.IntVar(&agent.Filter.UID, "uid", os.Geteuid(), "whose ranks to look for")
	flags.StringVar((*string)(&agent.Filter.Scheduler), "scheduler", "", "the scheduler of --job")
	flags.StringVar(&agent.Filter.JobID, "job", "", "look only for the ranks of this job")
	flags.IntVar(&agent.Filter.PID, "pid", 0, "a process to take in place of ranks")
	flags.StringVar(&agent.Asked, "asked", "", "the name by which this node was asked for")
	return command
}
