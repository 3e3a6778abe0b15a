// Package cli is the command line: one file a command, each wiring parts together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// version is set by the linker in a release build.
var version = "dev"

// exitStatus is an error that ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command named on the command line, and returns the exit status.
func Main() int {
	if len(os.Args) == 1 && hook.StandsInForProlog(os.Args[0]) {
		return hook.RunAsProlog(os.Args[0], os.Stdout)
	}
	err := newRoot().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rankwatch:", terminal.Text(err.Error()))
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "rankwatch",
		Short:         "Find the rank that holds an MPI job up",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(keepEnviron(cmd), readVariables(cmd))
		},
	}
	root.AddCommand(
		runCommand(), execCommand(), attachCommand(), inspectCommand(),
		statusCommand(), whyCommand(), compareCommand(), logsCommand(), deleteOutputCommand(), stacksCommand(), reportCommand(), checkCommand(), alertsCommand(),
		serveCommand(), signInCommand(), tokenCommand(), hookCommand(), pollCommand(), doctorCommand(),
		collectCommand(), attachAgentCommand(),
	)
	describeVariables(root)
	addGlobalFlags(root)
	return root
}

// interruptible returns a context that Ctrl-C, SIGTERM and any other signals given end.
func interruptible(ctx context.Context, others ...os.Signal) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, append(others, os.Interrupt, syscall.SIGTERM)...)
}
