package launch

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/terminal"
)

// Exec replaces this process, which a launcher started as a rank, with the
// command under watch. It returns, with a shell's status, only if the command
// cannot be run at all.
func Exec(command, environ []string, stderr io.Writer) int {
	env := identity.Parse(environ)
	if path, argv, err := resolve(command); err == nil && !env.OptedOut() {
		err = execWatched(path, argv, environ)
		// One warning for the launch, not one for each rank.
		if place, _ := env.Place(nil); place.Rank == 0 {
			fmt.Fprintln(stderr, "rankwatch: the job runs unwatched:", terminal.Line(err.Error()))
		}
	}
	return execUnwatched(command, environ, stderr)
}

// execUnwatched replaces this process with the command, so that nothing of ours is left.
// It returns, with a shell's status, only if the command cannot be run.
func execUnwatched(command, environ []string, stderr io.Writer) int {
	path, argv, err := resolve(command)
	if err == nil {
		err = fmt.Errorf("run %s: %w", command[0], syscall.Exec(path, argv, environ))
	}
	return cannotRun(stderr, err)
}

// execWatched returns only if it fails.
func execWatched(path string, argv, environ []string) error {
	env := identity.Parse(environ)
	if _, ok := all.Job(env); !ok {
		return errors.New("with no scheduler, start the launcher with `rankwatch run --`")
	}
	paths, err := Install(env)
	if err != nil {
		return err
	}
	return probe.Exec(paths.Library, path, argv, merge(environ, Environment(env, paths)))
}
