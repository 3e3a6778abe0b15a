package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/configfile"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/munge"
)

func hookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hook " + strings.Join(all.Names(), "|"),
		Short: "Print the script with which a site has every job watched",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name the scheduler: rankwatch hook " + strings.Join(all.Names(), ", or rankwatch hook "))
		},
	}
	for _, s := range all.Schedulers {
		cmd.AddCommand(hookScriptCommand(s.Info()))
	}
	cmd.AddCommand(hookProbeCommand(), hookEnrootCommand(), hookExportsCommand())
	return cmd
}

func hookScriptCommand(info scheduler.Info) *cobra.Command {
	kind := info.Hook.Setting
	var settings hook.Settings
	var scope hook.Scope
	cmd := &cobra.Command{
		Use:   string(info.Name),
		Short: "Print a " + kind,
		Long: "Print a " + kind + ` that has every job watched, and on stderr how to install it.

The server, fingerprint, cluster, CA and config file that flags or variables name
now become the jobs' defaults. A token never does. If output is off here, every
job starts with it off.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if settings.Binary == "" {
				if settings.Binary, err = os.Executable(); err != nil {
					return fmt.Errorf("find rankwatch's own path: %w; give it with --binary", err)
				}
			}
			env := variables(cmd.Context())
			server, err := endpoint.Settings(env.Get)
			if err != nil {
				return err
			}
			if settings.Defaults, err = hookDefaults(env, server); err != nil {
				return err
			}
			settings.Defaults = append(settings.Defaults, scope.Defaults()...)
			settings.Endpoint = identity.Env{
				endpoint.ServerVariable: server.URL, endpoint.ClusterVariable: server.Cluster,
				endpoint.CAFileVariable: server.CAFile, endpoint.FingerprintVariable: server.Fingerprint,
			}.DropEmpty().Entries()
			script, err := hook.Script(info.Hook, settings)
			if err != nil {
				return err
			}
			fmt.Fprint(cmd.OutOrStdout(), script)
			cmd.PrintErrln("Save this at one PATH on every node, executable by all. Then " + info.Hook.Advice)
			if server.URL == "" {
				cmd.PrintErrln("Jobs must also find the server: name it in each node's config file, or repeat this with --server.")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&settings.Chain, "chain", "", "also run the site's existing "+kind+", at this `path`")
	cmd.Flags().StringVar(&settings.Binary, "binary", "", "rankwatch's `path` on the nodes (default: this one's)")
	cmd.Flags().StringSliceVar(&scope.Partitions, "partitions", nil, "watch only jobs in these partitions or queues, as a `list` with commas")
	cmd.Flags().StringSliceVar(&scope.ExcludePartitions, "exclude-partitions", nil, "leave out jobs in this `list` of partitions or queues")
	cmd.Flags().StringSliceVar(&scope.Users, "users", nil, "watch only the jobs of this `list` of users")
	cmd.Flags().StringSliceVar(&scope.ExcludeUsers, "exclude-users", nil, "leave out the jobs of this `list` of users")
	cmd.Flags().UintVar(&scope.MinCores, "min-cores", 0, "leave out jobs with fewer than this `number` of cores or slots")
	return cmd
}

func hookDefaults(env identity.Env, server endpoint.Endpoint) ([]string, error) {
	variables := identity.Env{
		endpoint.ClusterVariable: env[endpoint.ClusterVariable], endpoint.OutputVariable: server.Output,
		command.ToolsVariable: all.Tools(),
	}
	// A fingerprint is of one server, so the two go together.
	if env[endpoint.ServerVariable] != "" || env[endpoint.FingerprintVariable] != "" {
		variables[endpoint.ServerVariable], variables[endpoint.FingerprintVariable] = server.URL, server.Fingerprint
	}
	pairs := variables.DropEmpty().Entries()
	for _, name := range []string{
		endpoint.CAFileVariable, configfile.Variable, munge.SocketVariable,
		launch.VarProbeDir, launch.VarShm, node.VarSpool,
	} {
		if path := env[name]; path != "" {
			absolute, err := filepath.Abs(path)
			if err != nil {
				return nil, fmt.Errorf("find %s: %w", name, err)
			}
			pairs = append(pairs, name+"="+absolute)
		}
	}
	return pairs, nil
}

func hookProbeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install-probe [FOLDER]",
		Short: "Write the probe where the hooks look for it",
		Long: `Write the probe where the hooks look for it, in lib/rankwatch beside rankwatch's
own folder, or to FOLDER. Without that copy, each user gets one in their cache.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			binary, err := os.Executable()
			if err != nil {
				return fmt.Errorf("find rankwatch's own path: %w", err)
			}
			path, err := probe.Install(append(args, hook.InstalledFolder(binary))[0])
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), path)
			}
			return err
		},
	}
}

func hookEnrootCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "enroot TASK_PROLOG",
		Short: "Print the mounts that the Slurm hook needs under pyxis",
		Long: `Print the mounts that the Slurm hook needs under pyxis, where the TaskProlog runs
inside the container. TASK_PROLOG is the hook's path, as slurm.conf has it.`,
		Example: "  rankwatch hook enroot /etc/slurm/rankwatch-task-prolog >/etc/enroot/mounts.d/rankwatch.fstab",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := hook.ReadSettings(args[0])
			if err != nil {
				return err
			}
			fmt.Fprint(cmd.OutOrStdout(), hook.Mounts(args[0], settings))
			return nil
		},
	}
}

// hookExportsCommand is what the scripts call. Its stdin is what the site's own
// prolog printed.
func hookExportsCommand() *cobra.Command {
	const maxEarlier = 1 << 20
	return &cobra.Command{
		Use:    "exports [NAME=DEFAULT]...",
		Hidden: true,
		RunE: func(cmd *cobra.Command, defaults []string) error {
			earlier, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxEarlier))
			if err != nil {
				return fmt.Errorf("read the earlier prolog's output: %w", err)
			}
			launch.RecallHome(cmd.Context())
			lines, err := hook.Exports(cmd.Context(), variables(cmd.Context()), defaults, string(earlier))
			fmt.Fprint(cmd.OutOrStdout(), lines)
			return err
		},
	}
}
