package identity

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// This is the one table of launchers. The probe's lists are generated from it, so
// that the probe and the collector cannot disagree on what is a rank.

// trait is something that programs do. Its value names the probe's list of them.
type trait = string

const (
	mpirun        trait = "MPIRUNS"         // starts one launch
	nodeDaemon    trait = "DAEMONS"         // starts an mpirun's ranks on one node
	otherLauncher trait = "OTHER_LAUNCHERS" // starts ranks, and needs no collector beside it
	printsOutput  trait = "OUTPUT_PRINTERS" // prints its ranks' output, as an mpirun does
	carrier       trait = "CARRIERS"        // carries a stream to another node, where we cannot follow
	slurmClient   trait = "SLURM_CLIENTS"   // has an --export that can drop the probe
	taskShell     trait = "TASK_SHELLS"     // starts a Grid Engine task, which can lose the probe
	container     trait = "CONTAINERS"      // changes to a root that may lack the probe
	torchAgent    trait = "TORCH_AGENTS"    // a Python script or module that starts PyTorch's ranks
)

// StepDaemon starts the name of the parent of Slurm's tasks, which adds its step.
const StepDaemon = "slurmstepd"

var programs = []struct {
	names  string
	traits []trait
}{
	{"mpirun mpiexec orterun prterun oshrun mpirun_rsh", []trait{mpirun}},
	// /proc cuts a name to 15 bytes.
	{"orted prted hydra_pmi_proxy hydra_bstrap_proxy hydra_bstrap_pr pmi_proxy palsd mpispawn", []trait{nodeDaemon}},
	{"srun", []trait{otherLauncher, printsOutput, slurmClient}},
	{"sbatch salloc", []trait{slurmClient}},
	{StepDaemon, []trait{otherLauncher, carrier}},
	{"prte", []trait{otherLauncher}},
	{"prun", []trait{otherLauncher, printsOutput}},
	{"qrsh", []trait{otherLauncher, taskShell}},
	{"qrsh_starter", []trait{otherLauncher}},
	{"sge_shepherd", []trait{carrier}},
	{"apptainer singularity", []trait{container}},
	{"torchrun torch.distributed.run torch.distributed.launch", []trait{torchAgent}},
}

// rankVariable is how one kind of launcher tells a process its place.
type rankVariable struct {
	rank, size string
	launch     func(e Env, proxy []string) string
}

// rankVariables are in the order in which they are believed. Under mpirun a rank
// inherits what Slurm gave the launcher's daemon, so the innermost come first.
// SLURM_PROCID comes after all of them, and counts only inside a step.
var rankVariables = []rankVariable{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", Env.openMPILaunch},
	{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", Env.pmiLaunch},
	{"PMI_ID", "", Env.pmiLaunch}, // Hydra's, with -pmi-port
	{"PMI_RANK", "PMI_SIZE", Env.pmiLaunch},
	{"PALS_RANKID", "", func(e Env, _ []string) string { return "pals-" + e["PALS_APID"] }},
	{"PMIX_RANK", "", Env.pmixLaunch},
}

// torchVariables are those of torchrun's ranks. They count only beside the first, since
// scripts set RANK for all kinds of reasons, and then before any other launcher's.
const torchVariables = "TORCHELASTIC_RUN_ID RANK WORLD_SIZE MASTER_ADDR MASTER_PORT TORCHELASTIC_RESTART_COUNT"

// launchVariables tell a rank from one of the same number in another launch.
const launchVariables = "SLURM_JOB_ID SLURM_STEP_ID SLURM_PROCID PMIX_NAMESPACE PALS_APID MPI_LOCALRANKID " + VarLaunch

// keptVariables start those that say who a rank is and how its MPI is set up. The
// probe shows the collector no others, and the collector chooses which leave the node.
const keptVariables = "OMPI_ PMI PRTE_ MPI I_MPI_ MV2_ HYDRA_ PALS_ UCX_ UCC_ FI_ PSM NCCL_ OMP_ " +
	"TORCH GLOO_ RANK= WORLD_SIZE= LOCAL_WORLD_SIZE= GROUP_WORLD_SIZE= MASTER_ADDR= MASTER_PORT= " +
	"SLURM SGE_ JOB_ RESTARTED= QUEUE= NSLOTS= PE= USER= LD_PRELOAD= RANKWATCH_"

// Lists returns the table by the names that the probe has for its columns.
var Lists = sync.OnceValue(func() map[string][]string {
	lists := map[string][]string{"LAUNCH_VARIABLES": strings.Fields(launchVariables), "KEPT_VARIABLES": strings.Fields(keptVariables)}
	lists["TORCH_VARIABLES"] = strings.Fields(torchVariables)
	for _, variable := range rankVariables {
		lists["RANK_VARIABLES"] = append(lists["RANK_VARIABLES"], variable.rank)
		if variable.size != "" {
			lists["SIZE_VARIABLES"] = append(lists["SIZE_VARIABLES"], variable.size)
		}
	}
	for _, row := range programs {
		for _, trait := range row.traits {
			lists[trait] = append(lists[trait], strings.Fields(row.names)...)
		}
	}
	return lists
})

// IsLauncher reports whether the program, given by name or path, starts ranks
// and so is never one itself.
func IsLauncher(program string) bool {
	return has(program, mpirun) || has(program, nodeDaemon) || has(program, otherLauncher) || strings.HasPrefix(filepath.Base(program), StepDaemon)
}

// IsMpirun reports whether the program starts one launch, and ends with it.
func IsMpirun(program string) bool { return has(program, mpirun) }

// IsTorchAgent reports whether a command line is torchrun's. Its program is Python.
func IsTorchAgent(command []string) bool {
	if len(command) == 0 || !strings.HasPrefix(filepath.Base(command[0]), "python") {
		return false
	}
	script := slices.IndexFunc(command[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
	return script >= 0 && slices.Contains(Lists()[torchAgent], filepath.Base(command[1+script]))
}

func has(program string, t trait) bool {
	// Distributions add a suffix: mpirun.openmpi, mpiexec.hydra.
	name, _, _ := strings.Cut(filepath.Base(program), ".")
	return slices.Contains(Lists()[t], name)
}
