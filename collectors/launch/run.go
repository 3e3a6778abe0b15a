package launch

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rankwatch/rankwatch/client/endpoint"
	"github.com/rankwatch/rankwatch/client/terminal"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/collectors/wire"
)

// Options say what to run, and how to watch it.
type Options struct {
	Command    []string
	Name       string
	Progress   string
	StallAfter time.Duration
	HungAfter  time.Duration
	OnHang     OnHang
	Version    string
	// Stderr takes the warning and the verdicts. The command gets this process's own streams.
	Stderr io.Writer
}

// Outcome is how a command ended.
type Outcome struct {
	Status int            // as a shell reports it
	Signal syscall.Signal // that killed it, or 0
}

// Run runs a command under watch. It fails only if the options are bad: any
// other trouble costs one warning, and the command runs all the same.
func Run(ctx context.Context, options Options) (Outcome, error) {
	if _, err := identity.ParseProgress(options.Progress); err != nil {
		return Outcome{}, err
	}
	w := &watch{options: options, env: identity.Parse(os.Environ())}
	if w.isRank() {
		settings := w.settings(endpoint.Endpoint{})
		delete(settings, identity.VarKey) // it would make each rank a launch of its own
		return Outcome{Status: Exec(options.Command, merge(os.Environ(), settings), options.Stderr)}, nil
	}
	command, environ := options.Command, os.Environ()
	if !w.env.OptedOut() {
		if exports, err := w.prepare(); err != nil {
			w.warn("the job runs unwatched", err)
		} else {
			environ = merge(environ, exports)
			if w.job.Scheduler == wire.NoScheduler {
				command = withExports(command, w.env)
			}
		}
	}
	child, err := start(command, environ)
	if err != nil {
		fmt.Fprintln(options.Stderr, "rankwatch:", terminal.Line(err.Error()))
		return Outcome{Status: statusOf(err)}, nil
	}
	if w.server.URL == "" {
		return child.wait(), nil
	}
	return w.follow(ctx, child), nil
}

// watch is one run of one command.
type watch struct {
	options Options
	env     identity.Env
	server  endpoint.Endpoint // zero if the command runs unwatched
	job     wire.Job
	link    *uplink.Link // nil if the command is what submits the job
	failing bool         // the last hello failed
	warning sync.Once
	// launchCursor passes over the job's launches that are over or another run's.
	launchCursor string
}

// isRank reports whether `run` was put after the launcher, and not before it.
func (w *watch) isRank() bool {
	place, _ := w.env.Place(nil)
	parent, _ := proc.ReadStat(os.Getppid()) // then it has no name
	return place.Size > 1 && identity.IsLauncher(parent.Name)
}

// prepare returns the variables under which the command is watched.
func (w *watch) prepare() (identity.Env, error) {
	server, err := endpoint.Resolve()
	if err != nil {
		return nil, err
	}
	paths, err := Install(w.env)
	if err != nil {
		return nil, err
	}
	exports := w.settings(server)
	maps.Copy(w.env, exports)
	maps.Copy(exports, Environment(w.env, paths))
	maps.Copy(w.env, exports)

	w.server = server
	w.job, _ = w.env.Job()
	// Outside an allocation these commands make a job of the scheduler's, and the
	// ranks report as that.
	submits := slices.Contains([]string{"srun", "salloc", "sbatch", "qsub", "qrsh"}, filepath.Base(w.options.Command[0]))
	if w.job.Scheduler != wire.NoScheduler || !submits {
		w.link = Connect(server, w.job, w.options.Version)
	}
	return exports, nil
}

// settings are the variables that tell collectors about this run.
func (w *watch) settings(server endpoint.Endpoint) identity.Env {
	settings := identity.Env{
		identity.VarKey:          strings.ToLower(rand.Text()),
		identity.VarProgram:      programOf(w.options.Command),
		identity.VarName:         w.options.Name,
		identity.VarProgress:     w.options.Progress,
		identity.VarStallAfter:   threshold(w.options.StallAfter),
		identity.VarHungAfter:    threshold(w.options.HungAfter),
		endpoint.ServerVariable:  server.URL,
		endpoint.ClusterVariable: server.Cluster,
	}
	// A collector starts in the root folder.
	for _, name := range []string{endpoint.CAFileVariable, endpoint.TokenVariable + "_FILE", "RANKWATCH_CONFIG"} {
		if path, err := filepath.Abs(w.env[name]); err == nil && w.env[name] != "" {
			settings[name] = path
		}
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	return settings
}

func threshold(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

// programOf guesses which word of a launcher's command line is the program.
func programOf(command []string) string {
	if identity.IsLauncher(command[0]) {
		for _, word := range command[1:] {
			if isProgram(word) && filepath.Base(word) != "rankwatch" {
				return filepath.Base(word)
			}
		}
	}
	return filepath.Base(command[0])
}

// Connect returns a link for the job that this process is in.
func Connect(server endpoint.Endpoint, job wire.Job, version string) *uplink.Link {
	job.User = strconv.Itoa(os.Geteuid())
	if account, err := user.Current(); err == nil {
		job.User = account.Username
	}
	return uplink.New(server, wire.Hello{Job: job, Version: version})
}

// warn prints the first warning only.
func (w *watch) warn(consequence string, cause error) {
	w.warning.Do(func() {
		fmt.Fprintf(w.options.Stderr, "rankwatch: %s: %s\n", consequence, terminal.Line(cause.Error()))
	})
}

// merge returns environ with the variables set, and all else in its place.
func merge(environ []string, variables identity.Env) []string {
	merged := slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := variables[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		merged = append(merged, name+"="+variables[name])
	}
	return merged
}

func (w *watch) folder() string { return w.env[probe.EnvDir] }
