// Package identity tells, from a process's environment, which job, launch and
// rank the process belongs to. It is pure: the caller reads the environment.
package identity

import (
	"strconv"
	"strings"
)

// Variables that `rankwatch run` and the site hooks pass to a job's processes.
const (
	VarCluster    = "RANKWATCH_CLUSTER"
	VarName       = "RANKWATCH_NAME"    // the name that the user chose
	VarProgram    = "RANKWATCH_PROGRAM" // the name of a job that has no other
	VarKey        = "RANKWATCH_KEY"     // tells jobs with no scheduler apart
	VarStallAfter = "RANKWATCH_STALL_AFTER"
	VarHungAfter  = "RANKWATCH_HUNG_AFTER"
	VarProgress   = "RANKWATCH_PROGRESS"
	VarLaunch     = "RANKWATCH_LAUNCH" // set by the probe in mpirun, anew for each launch
	// VarSlurmJob is what Slurm said of a job: its raw id, the id that people write, and its attempt.
	VarSlurmJob = "RANKWATCH_SLURM_JOB"
	VarDisable  = "RANKWATCH_DISABLE"
	// VarSlurmDisable stands in for VarDisable, because Slurm passes on a variable
	// of its own even with --export=NONE.
	VarSlurmDisable = "SLURM_RANKWATCH_DISABLE"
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

// number reads a variable that holds a count or an index.
func (e Env) number(name string) (int32, bool) {
	n, err := strconv.ParseInt(e[name], 10, 32)
	if err != nil || n < 0 {
		return 0, false
	}
	return int32(n), true
}
