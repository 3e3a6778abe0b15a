package launch

import (
	"context"
	"crypto/rand"
	"errors"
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

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/collectors/uplink"
	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/endpoint"
	"github.com/rankwatch/rankwatch/internal/terminal"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Options say what to run, and how to watch it.
type Options struct {
	Command    []string
	Environ    []string // what settings are read from, and the command inherits
	Name       string
	Progress   string
	StallAfter time.Duration
	HungAfter  time.Duration
	BusyAfter  time.Duration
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
	w := &watch{options: options, env: identity.Parse(options.Environ)}
	if w.isRank() {
		settings := w.settings(endpoint.Endpoint{})
		delete(settings, identity.VarKey) // it would make each rank a launch of its own
		return Outcome{Status: Exec(options.Command, merge(options.Environ, settings), options.Stderr)}, nil
	}
	if w.env.OptedOut() {
		return w.runUnwatched(), nil
	}
	exports, err := w.prepare(ctx)
	if err != nil {
		w.warn("the job runs unwatched", err)
		return w.runUnwatched(), nil
	}
	command, environ := options.Command, merge(options.Environ, exports)
	if w.job.Scheduler == wire.NoScheduler {
		command = withExports(command, w.env)
	}
	child, err := start(command, environ)
	if err != nil {
		return Outcome{Status: cannotRun(options.Stderr, err)}, nil
	}
	return w.follow(ctx, child), nil
}

// runUnwatched returns only if the command cannot be run.
func (w *watch) runUnwatched() Outcome {
	environ := merge(w.options.Environ, w.env.OptOutForSrun(all.Submits(w.options.Command[0])))
	return Outcome{Status: execUnwatched(w.options.Command, environ, w.options.Stderr)}
}

// watch is one run of one command.
type watch struct {
	options Options
	env     identity.Env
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
func (w *watch) prepare(ctx context.Context) (identity.Env, error) {
	server, err := endpoint.Resolve(w.env.Get)
	if err != nil {
		return nil, err
	}
	paths, err := Install(w.env)
	if err != nil {
		return nil, err
	}
	exports := w.settings(server)
	// The probe in the command then looks. Inside a rank, the launcher has.
	if _, inRank := w.env.Place(nil); !inRank {
		exports[identity.VarStdout], exports[identity.VarStderr] = string(identity.Unseen), string(identity.Unseen)
	}
	maps.Copy(exports, Identify(ctx, w.env))
	maps.Copy(w.env, exports)
	maps.Copy(exports, Environment(w.env, paths))
	maps.Copy(w.env, exports)

	w.job, _ = all.Job(w.env)
	// A job that is only submitted from here has limits of its own, and its ranks report as that job.
	if w.job.Scheduler == wire.NoScheduler && all.Submits(w.options.Command[0]) {
		return exports, nil
	}
	if w.options.OnHang != DoNothing { // this process then tells
		exports[identity.VarNotice] = endpoint.Off
	}
	w.job.Unwatched = probe.LackOfRoom(ctx, paths.Library)
	w.link = Connect(server, w.job, w.options.Version)
	if w.job.Unwatched == "" {
		return exports, nil
	}
	// Nothing would end a job that has no scheduler.
	if w.job.Scheduler != wire.NoScheduler {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		_, _ = w.link.Hello(ctx) // the warning says the same
	}
	return nil, errors.New(w.job.Unwatched)
}

// settings are the variables that tell collectors about this run.
func (w *watch) settings(server endpoint.Endpoint) identity.Env {
	settings := identity.Env{
		identity.VarKey:              strings.ToLower(rand.Text()),
		identity.VarProgram:          programOf(w.options.Command),
		identity.VarName:             w.options.Name,
		identity.VarProgress:         w.options.Progress,
		identity.VarStallAfter:       threshold(w.options.StallAfter),
		identity.VarHungAfter:        threshold(w.options.HungAfter),
		identity.VarBusyAfter:        threshold(w.options.BusyAfter),
		command.ToolsVariable:        all.Tools(),
		endpoint.ServerVariable:      server.URL,
		endpoint.ClusterVariable:     server.Cluster,
		endpoint.FingerprintVariable: server.Fingerprint,
		endpoint.OutputVariable:      server.Output,
	}
	// A collector starts in the root folder.
	for _, name := range []string{endpoint.CAFileVariable, endpoint.TokenVariable + "_FILE", "RANKWATCH_CONFIG"} {
		if path, err := filepath.Abs(w.env[name]); err == nil && w.env[name] != "" {
			settings[name] = path
		}
	}
	return settings.DropEmpty()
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
	return append(merged, variables.Entries()...)
}
