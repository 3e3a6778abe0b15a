package launch

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/rankwatch/rankwatch/client/terminal"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
)

// Exec replaces this process, which a launcher started as a rank, with the
// command under watch. It returns, with a shell's status, only if the command
// cannot be run at all.
func Exec(command, environ []string, stderr io.Writer) int {
	path, argv, err := resolve(command)
	if err == nil {
		env := identity.Parse(environ)
		if !env.OptedOut() {
			err = execWatched(path, argv, environ)
			// One warning for the launch, not one for each rank.
			if place, _ := env.Place(nil); place.Rank == 0 {
				fmt.Fprintln(stderr, "rankwatch: the job runs unwatched:", terminal.Line(err.Error()))
			}
		}
		err = fmt.Errorf("run %s: %w", command[0], syscall.Exec(path, argv, environ))
	}
	fmt.Fprintln(stderr, "rankwatch:", terminal.Line(err.Error()))
	return statusOf(err)
}

// execWatched returns only if it fails.
func execWatched(path string, argv, environ []string) error {
	env := identity.Parse(environ)
	if _, ok := env.Job(); !ok {
		return errors.New("with no scheduler, start the launcher with `rankwatch run --`")
	}
	paths, err := Install(env)
	if err != nil {
		return err
	}
	return probe.Exec(paths.Library, path, argv, merge(environ, Environment(env, paths)))
}
