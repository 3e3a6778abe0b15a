package cli

import (
	"context"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/endpoint"
)

func collectCommand() *cobra.Command {
	var afterFailure, leftovers bool
	cmd := &cobra.Command{
		Use:    "collect",
		Short:  "Report on one job's ranks on this node; the ranks start it themselves",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The node's cores and memory are the job's.
			runtime.GOMAXPROCS(1)
			debug.SetMemoryLimit(128 << 20)
			proc.Unbind()
			proc.ShedCode()
			// A scheduler sends these to every process of a job, meaning the ranks.
			signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT)
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
			defer stop()

			launch.RecallHome(ctx)
			env := variables(ctx)
			if afterFailure {
				launch.CollectAfterFailure(ctx, env)
				return nil
			}
			config, err := node.Configure(env)
			if err != nil {
				return err
			}
			woken := make(chan os.Signal, 1)
			signal.Notify(woken, syscall.SIGWINCH)
			config.Woken, config.Leftovers = woken, leftovers
			// That is the setting of the rank that started us. Each rank's own is read from it.
			delete(env, endpoint.OutputVariable)
			var link *uplink.Link // nil if there is no server to report to
			if server, err := endpoint.Resolve(env.Get); err == nil {
				link, config.OutputOff = collectorLink(ctx, server, env), server.Output == endpoint.Off
			}
			return node.New(config, link).Run(ctx)
		},
	}
	cmd.Flags().BoolVar(&afterFailure, "after-failure", false, "fetch what a failed launch has left on the job's nodes")
	cmd.Flags().BoolVar(&leftovers, "leftovers", false, "send what ranks have left on this node, and wait for nothing more")
	return cmd
}

// collectorLink returns nil outside a job.
func collectorLink(ctx context.Context, server endpoint.Endpoint, env identity.Env) *uplink.Link {
	maps.Copy(env, launch.Identify(ctx, env))
	env[identity.VarCluster] = server.Cluster
	job, inJob := all.Job(env)
	if !inJob {
		return nil
	}
	job.Ignored = env.Ignored()
	return launch.Connect(server, job, version)
}
