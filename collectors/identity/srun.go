package identity

import (
	"strconv"
	"strings"
)

// VarSrunDisable stands in for VarDisable, because srun and sbatch pass on a
// variable of Slurm's own even with --export=NONE.
const VarSrunDisable = "SLURM_RANKWATCH_DISABLE"

// OptOutForSrun returns that variable if the user has opted out, and the process
// is in a job of Slurm's or is submitting a job.
func (e Env) OptOutForSrun(submitting bool) Env {
	if e.OptedOut() && (e["SLURM_JOB_ID"] != "" || submitting) {
		return Env{VarSrunDisable: "1"}
	}
	return nil
}

// UnderSrun reports whether srun started the process, as a rank or as salloc's shell.
func (e Env) UnderSrun() bool { return e["SLURM_STEP_ID"] != "" }

// UnderUnwatchedSrun reports whether an srun with no probe started the process.
func (e Env) UnderUnwatchedSrun() bool { return e.inStep() && e[VarStdout] == "" }

// IsSrunTask is false for a task's prolog and epilog, which have its variables.
// parent is the name of the process's parent.
func (e Env) IsSrunTask(pid int, parent string) bool {
	return strings.HasPrefix(parent, StepDaemon) && e["SLURM_TASK_PID"] == strconv.Itoa(pid)
}
