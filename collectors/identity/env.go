// Package identity tells, from a process's environment, which launch and rank
// it is, and what the user has set for its job. Which job that is, is for a
// scheduler to say. It is pure: the caller reads the environment.
package identity

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Variables that `rankwatch run` and the site hooks pass to a job's processes.
const (
	VarCluster    = "RANKWATCH_CLUSTER"
	VarName       = "RANKWATCH_NAME"    // the name that the user chose
	VarProgram    = "RANKWATCH_PROGRAM" // the name of a job that has no other
	VarKey        = "RANKWATCH_KEY"     // tells jobs with no scheduler apart
	VarStallAfter = "RANKWATCH_STALL_AFTER"
	VarHungAfter  = "RANKWATCH_HUNG_AFTER"
	VarBusyAfter  = "RANKWATCH_BUSY_AFTER"
	VarProgress   = "RANKWATCH_PROGRESS"
	VarLaunch     = "RANKWATCH_LAUNCH" // set by the probe in mpirun, anew for each launch
	VarNotice     = "RANKWATCH_NOTICE"
	VarMail       = "RANKWATCH_MAIL"
	VarDisable    = "RANKWATCH_DISABLE"
)

// Env is a process's environment.
type Env map[string]string

// Parse reads NAME=value entries. As with getenv, the first of a name wins.
func Parse(environ []string) Env {
	env := make(Env, len(environ))
	for _, entry := range environ {
		name, value, ok := strings.Cut(entry, "=")
		if _, seen := env[name]; ok && !seen {
			env[name] = value
		}
	}
	return env
}

// Get is os.Getenv for this environment.
func (e Env) Get(name string) string { return e[name] }

// Entries is the reverse of Parse, in the order of the names.
func (e Env) Entries() []string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		entries = append(entries, name+"="+e[name])
	}
	return entries
}

// DropEmpty removes the variables that have no value, and returns e.
func (e Env) DropEmpty() Env {
	maps.DeleteFunc(e, func(_, value string) bool { return value == "" })
	return e
}

// Number reads a variable that holds a count or an index.
func (e Env) Number(name string) (int32, bool) {
	n, err := strconv.ParseInt(e[name], 10, 32)
	if err != nil || n < 0 {
		return 0, false
	}
	return int32(n), true
}

// Fate is what becomes of a stream once it has left the launcher, as the probe sees it there.
type Fate string

// The fates that keep a stream on the node. With any other, or none, it is a log.
const (
	Piped  Fate = "piped"  // another program reads it
	Unseen Fate = "unseen" // the probe is not in the launcher, as in a login node's srun
)

// The variables that hold a Fate.
const (
	VarStdout = "RANKWATCH_STDOUT"
	VarStderr = "RANKWATCH_STDERR"
)

// Fate returns that of one of a rank's streams.
func (e Env) Fate(stream wire.Stream) Fate {
	if stream == wire.Stderr {
		return Fate(e[VarStderr])
	}
	return Fate(e[VarStdout])
}
