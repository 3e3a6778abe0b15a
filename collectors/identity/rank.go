package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Place is where a process stands in a launch.
type Place struct {
	// Launch names the MPI_COMM_WORLD, and is the same on every node.
	Launch string
	Rank   int32
	Size   int32 // 0 if the launcher does not say
}

// Place finds a process's launch and rank, and reports false if it has no rank
// variable. Launcher daemons have such variables too: ask IsLauncher first.
//
// proxy is the command line of the nearest ancestor for which IsLauncher holds,
// or nil. Only Hydra's is used.
func (e Env) Place(proxy []string) (Place, bool) {
	place, ok := e.launcherPlace(proxy)
	place.Launch += e.RunSuffix()
	return place, ok
}

// RunSuffix ends the name of each launch under one `rankwatch run`. It tells
// them from the launches of others in the same job.
func (e Env) RunSuffix() string {
	if e[VarKey] == "" {
		return ""
	}
	return "@" + DigestOf(e[VarKey])[:8]
}

func (e Env) launcherPlace(proxy []string) (Place, bool) {
	if place, ok := e.torchrunPlace(); ok {
		return place, true
	}
	for _, variable := range rankVariables {
		rank, ok := e.Number(variable.rank)
		if !ok {
			continue
		}
		size, _ := e.Number(variable.size)
		if launch := variable.launch(e, proxy); launch != "" {
			return Place{launch, rank, size}, true
		}
	}
	if rank, ok := e.Number("SLURM_PROCID"); ok && e.inStep() {
		return Place{e.stepLaunch(), rank, e.stepSize()}, true
	}
	return Place{}, false
}

// pmixLaunch leaves a step's ranks to Slurm's own variables, which have its size.
func (e Env) pmixLaunch([]string) string {
	if strings.HasPrefix(e["PMIX_NAMESPACE"], "slurm.") {
		return ""
	}
	return "pmix-" + e["PMIX_NAMESPACE"]
}

func (e Env) openMPILaunch([]string) string {
	launch := "pmix-" + e["PMIX_NAMESPACE"]
	// Open MPI 4 has only 65,536 namespaces, so a job of many launches repeats
	// one. Its random transport key does not repeat, but is a secret.
	if key := e["OMPI_MCA_orte_precondition_transports"]; key != "" {
		launch += "-" + DigestOf(key)[:6]
	}
	return launch
}

func (e Env) pmiLaunch(proxy []string) string {
	port := argument(proxy, "--control-port")
	if _, hydra := e["MPI_LOCALRANKID"]; !hydra && port == "" && e["PMI_PORT"] == "" && e.inStep() {
		return e.stepLaunch()
	}
	launch := "hydra"
	if name := cmp.Or(e[VarLaunch], e["I_MPI_HYDRA_UUID"], port, e["PMI_JOBID"], e["MPIRUN_ID"]); name != "" {
		launch += "-" + name
	}
	// Processes from MPI_Comm_spawn are a world of their own.
	if group := argument(proxy, "--pgid"); group != "" && group != "0" {
		launch += "." + group
	}
	return launch
}

// inStep reports whether srun started the process. A job script has
// SLURM_PROCID too, and salloc's shell has a step id beyond the real ones.
func (e Env) inStep() bool {
	_, ok := e.Number("SLURM_STEP_ID")
	return ok
}

const stepPrefix = "step-"

// FromSrun reports whether srun gave the rank, and no MPI launcher.
func (p Place) FromSrun() bool { return strings.HasPrefix(p.Launch, stepPrefix) }

func (e Env) stepLaunch() string { return stepPrefix + e["SLURM_STEP_ID"] }

func (e Env) stepSize() int32 {
	name := "SLURM_STEP_NUM_TASKS"
	if e["SLURM_HET_SIZE"] != "" {
		name = "SLURM_NTASKS" // counts the tasks of all parts
	}
	size, _ := e.Number(name)
	return size
}

// LocalSize is how many of the launch's ranks are on this node, or 0 if the
// launcher does not say.
func (e Env) LocalSize() int {
	if _, ok := e.torchrunPlace(); ok {
		size, _ := e.Number("LOCAL_WORLD_SIZE")
		return int(size)
	}
	for _, name := range []string{"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"} {
		if size, ok := e.Number(name); ok {
			return int(size)
		}
	}
	if tasks := e["SLURM_GTIDS"]; tasks != "" && e.inStep() {
		return strings.Count(tasks, ",") + 1
	}
	return 0
}

// argument is the word after flag on a command line.
func argument(args []string, flag string) string {
	if i := slices.Index(args, flag); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return ""
}

// Digest is a short name for one attempt of a job, safe in a file name and the
// same on every node.
func Digest(job wire.Job) string {
	return DigestOf(fmt.Sprintf("%q %q %q %d", job.Scheduler, job.SchedulerID, job.Key, job.Attempt))
}

// DigestOf is a short name for a text.
func DigestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
