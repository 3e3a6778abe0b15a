package identity

import (
	"path/filepath"
	"slices"
	"strings"
)

// The probe's lists are generated from those here, so that it and the collector
// cannot disagree on what is a rank.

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

// RankVariables names the variables that make a process a rank, but for SLURM_PROCID.
func RankVariables() []string {
	names := make([]string, len(rankVariables))
	for i, variable := range rankVariables {
		names[i] = variable.rank
	}
	return names
}

// The programs that start ranks.
var (
	// Mpiruns each start one launch.
	Mpiruns = []string{"mpirun", "mpiexec", "orterun", "prterun", "oshrun", "mpirun_rsh"}
	// Daemons start an mpirun's ranks on one node. /proc cuts a name to 15 bytes.
	Daemons = []string{"orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy", "hydra_bstrap_pr", "pmi_proxy", "palsd", "mpispawn"}
	// OtherLaunchers need no collector beside them.
	OtherLaunchers = []string{"srun", "slurmstepd", "prte", "prun", "qrsh", "qrsh_starter"}
)

// IsLauncher reports whether the program, given by name or path, starts ranks
// and so is never one itself.
func IsLauncher(program string) bool {
	// Distributions add a suffix: mpirun.openmpi, mpiexec.hydra. slurmstepd adds its step.
	name, _, _ := strings.Cut(filepath.Base(program), ".")
	return slices.Contains(Mpiruns, name) || slices.Contains(Daemons, name) || slices.Contains(OtherLaunchers, name) ||
		strings.HasPrefix(name, "slurmstepd")
}
