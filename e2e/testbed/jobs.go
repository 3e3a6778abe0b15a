package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Path is one way to launch an MPI program under a scheduler.
type Path struct {
	Name      string
	Scheduler wire.Scheduler
	MPI       rig.MPI
	Launcher  string // takes the number of ranks from the allocation
}

// Paths are the six launch paths of observed.md.
func Paths() []Path {
	return []Path{
		{"srun-pmi2", slurm.Name, rig.MPICH, "srun --mpi=pmi2"},
		{"srun-pmix", slurm.Name, rig.OpenMPI, "srun --mpi=pmix"},
		{"sbatch-openmpi", slurm.Name, rig.OpenMPI, "mpirun.openmpi"},
		{"sbatch-mpich", slurm.Name, rig.MPICH, "mpirun.mpich"},
		{"qsub-openmpi", sge.Name, rig.OpenMPI, "mpirun.openmpi"},
		{"qsub-mpich", sge.Name, rig.MPICH, "mpirun.mpich"},
	}
}

// Both are the schedulers, for Up.
func Both() []wire.Scheduler { return []wire.Scheduler{slurm.Name, sge.Name} }

// Spec is a job to submit.
type Spec struct {
	Scheduler wire.Scheduler
	Name      string // one word, not used before on this test bed
	// Ranks are spread over all three nodes if there are three or more. With 0,
	// Options say what the job needs.
	Ranks   int
	Env     []string // NAME=value, exported at the top of the script
	Script  string   // lines of bash, run in Shared
	Options []string // more for sbatch or qsub
}

// Job is a submitted job.
type Job struct {
	Spec
	ID  string // the scheduler's; of an array, the array's
	bed *Bed
}

// Submit queues a job. It is cancelled when the test ends, and its output is
// logged if the test failed.
func (b *Bed) Submit(t testing.TB, spec Spec) *Job {
	t.Helper()
	script := "#!/bin/bash\n"
	for _, variable := range spec.Env {
		script += "export '" + strings.ReplaceAll(variable, "'", `'\''`) + "'\n"
	}
	file := b.Write(t, spec.Name+".sh", script+spec.Script+"\n")
	id := b.Run(t, slices.Concat(spec.command(), spec.Options, []string{file})...)
	id, _, _ = strings.Cut(id, ".") // Grid Engine adds an array's range
	job := &Job{Spec: spec, ID: id, bed: b}
	t.Cleanup(func() {
		if t.Failed() {
			out := job.Output()
			t.Logf("output of job %s (%s):\n%s", id, spec.Name, out[max(0, len(out)-3000):])
		}
		job.Cancel()
	})
	return job
}

// killStrays ends the ranks that Grid Engine leaves spinning on a deleted job's other nodes.
func (j *Job) killStrays() {
	if j.Scheduler != sge.Name {
		return
	}
	pids, _ := proc.PIDs() // the test bed cannot be up without /proc
	for _, pid := range pids {
		environ := proc.Environ(pid) // empty for a process that has gone
		isRank := slices.ContainsFunc(environ, func(variable string) bool {
			return strings.HasPrefix(variable, "PMI_RANK=") || strings.HasPrefix(variable, "OMPI_COMM_WORLD_RANK=")
		})
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		if isRank && slices.Contains(environ, "JOB_ID="+j.ID) && filepath.Dir(program) == j.bed.Shared && program != j.bed.Binary {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended meanwhile
		}
	}
}

func (s Spec) command() []string {
	ranks := strconv.Itoa(s.Ranks)
	if s.Scheduler == sge.Name {
		command := []string{"qsub", "-terse", "-cwd", "-N", s.Name, "-j", "y", "-o", s.Name + ".out"}
		if s.Ranks > 0 {
			command = append(command, "-pe", "mpi", ranks)
		}
		return command
	}
	command := []string{"sbatch", "--parsable", "-J", s.Name, "-o", s.Name + ".out", "--open-mode", "append"}
	if s.Ranks > 0 {
		command = append(command, "-n", ranks, "-N", strconv.Itoa(min(s.Ranks, len(Nodes()))))
	}
	return command
}

// mpirunRace is what Open MPI's mpirun prints, watched or not, when the qrsh that it has forked runs
// before the parent has set its process group. The child has set it already.
var mpirunRace = regexp.MustCompile(`(?m)^\[\S+\] plm:rsh: Warning: setpgid\(\d+,\d+\) failed in parent with errno=Permission denied\(13\)\n`)

// Output is what the job has written so far to stdout and stderr together, but for mpirunRace.
func (j *Job) Output() string {
	text, _ := os.ReadFile(filepath.Join(j.bed.Shared, j.Name+".out")) // not there until the job starts
	return mpirunRace.ReplaceAllString(string(text), "")
}

// AwaitOutput waits until the job has written a text.
func (j *Job) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	rig.Eventually(t, j.Name+" to write "+text, func() (bool, any) {
		out := j.Output()
		return strings.Contains(out, text), out
	})
}

// Cancel kills the job, unless it has ended.
func (j *Job) Cancel() {
	command := "scancel"
	if j.Scheduler == sge.Name {
		command = "qdel"
	}
	_, _ = j.bed.Try(nil, command, j.ID) // both refuse a job that has ended
	j.killStrays()
}
