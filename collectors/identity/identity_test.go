package identity

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func env(text string) Env { return Parse(strings.Fields(text)) }

// daemon is what Slurm tells a launcher's daemon, and its ranks inherit.
const daemon = " SLURM_JOB_ID=6 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_GTIDS=1 "

func TestPlace(t *testing.T) {
	proxy := strings.Fields("/usr/bin/hydra_pmi_proxy --control-port n1:4021 --rmk slurm --pgid 0 --proxy-id -1")
	spawned := strings.Fields("hydra_pmi_proxy --control-port n1:4021 --pgid 1")
	for name, test := range map[string]struct {
		env   string
		proxy []string
		want  Place
		local int
	}{
		"srun pmi2": {
			"SLURM_STEP_ID=0 PMI_JOBID=6.0 PMI_RANK=3 PMI_SIZE=4 SLURM_PROCID=3 SLURM_GTIDS=2,3", nil, Place{"step-0", 3, 4}, 2},
		"srun pmix": {
			"SLURM_STEP_ID=1 PMIX_NAMESPACE=slurm.pmix.6.1 PMIX_RANK=2 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4", nil, Place{"step-1", 2, 4}, 0},
		"srun heterogeneous": {
			"SLURM_STEP_ID=0 SLURM_HET_SIZE=2 SLURM_PROCID=4 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=5", nil, Place{"step-0", 4, 5}, 0},
		"Open MPI on the first node": {
			"SLURM_PROCID=0 PMIX_NAMESPACE=77 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4", nil, Place{"pmix-77", 1, 4}, 0},
		"Open MPI on another node": {
			"PMIX_NAMESPACE=77 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2" + daemon, nil, Place{"pmix-77", 3, 4}, 2},
		"Hydra under Slurm with PMIx": {
			"PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=3 PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.6.0" + daemon,
			proxy, Place{"hydra-n1:4021", 3, 4}, 3},
		"Hydra whose proxy has gone": {
			"PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0 RANKWATCH_LAUNCH=ab12", nil, Place{"hydra-ab12", 3, 4}, 0},
		"Hydra's spawned world":        {"PMI_RANK=0 PMI_SIZE=2", spawned, Place{"hydra-n1:4021.1", 0, 2}, 0},
		"Hydra with a port, in a step": {"PMI_ID=3 PMI_PORT=n1:7 RANKWATCH_LAUNCH=ab12" + daemon, nil, Place{"hydra-ab12", 3, 0}, 1},
		"MVAPICH's own":                {"MV2_COMM_WORLD_RANK=3 MV2_COMM_WORLD_SIZE=4 MPIRUN_ID=77", nil, Place{"hydra-77", 3, 4}, 0},
		"PALS":                         {"PALS_RANKID=9 PALS_APID=f00", nil, Place{"pals-f00", 9, 0}, 0},
	} {
		got, ok := env(test.env).Place(test.proxy)
		if local := env(test.env).LocalSize(); !ok || got != test.want || local != test.local {
			t.Errorf("%s: got %+v, %v and %d local ranks; want %+v and %d", name, got, ok, local, test.want, test.local)
		}
	}
}

func TestWhatIsNoRank(t *testing.T) {
	for _, text := range []string{
		"",
		"SLURM_JOB_ID=6 SLURM_PROCID=0", // a job script
		"SLURM_JOB_ID=6 SLURM_PROCID=0 SLURM_STEP_ID=4294967290", // salloc's shell
		"PMI_RANK=-1", "PMI_RANK=x", "OMPI_COMM_WORLD_RANK=99999999999",
	} {
		if place, ok := env(text).Place(nil); ok {
			t.Errorf("%q has the place %+v", text, place)
		}
	}
}

func TestRepeatedNamespaceIsAnotherLaunch(t *testing.T) {
	const rank = "OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=77 OMPI_MCA_orte_precondition_transports="
	first, _ := env(rank + "secret1").Place(nil)
	second, _ := env(rank + "secret2").Place(nil)
	if first.Launch == second.Launch || strings.Contains(first.Launch, "secret") {
		t.Errorf("the launches are %q and %q", first.Launch, second.Launch)
	}
}

func TestSettingThatCannotBeReadIsNamed(t *testing.T) {
	said := env("RANKWATCH_STALL_AFTER=1d RANKWATCH_HUNG_AFTER=soon RANKWATCH_PROGRESS=(").Ignored()
	if strings.Contains(said, VarStallAfter) || !strings.Contains(said, VarHungAfter+" is ignored") || !strings.Contains(said, VarProgress+" is ignored") {
		t.Errorf("it says %q", said)
	}
}

func TestSettingsHoldNoSecrets(t *testing.T) {
	got := env(`UCX_TLS=rc,sm OMPI_MCA_btl=^openib FI_PROVIDER=verbs MPIR_CVAR_NOLOCAL=1
		OMPI_MCA_orte_precondition_transports=1234 FI_OPA_AUTH_KEY=1 PSM2_UUID=2 FI_PSM2_UUID=2 UCX_my_token=3
		MPIR_CVAR_CH3_INTERFACE_HOSTNAME=n1 RANKWATCH_TOKEN=4 AWS_SECRET_ACCESS_KEY=5 PATH=/bin
		UCX_LONG=` + strings.Repeat("x", 300)).Settings()
	want := map[string]string{"UCX_TLS": "rc,sm", "OMPI_MCA_btl": "^openib", "FI_PROVIDER": "verbs", "MPIR_CVAR_NOLOCAL": "1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestIsLauncher(t *testing.T) {
	for program, want := range map[string]bool{
		"/usr/bin/mpirun.openmpi": true, "hydra_pmi_proxy": true, "orted": true, "slurmstepd: [6.0]": true,
		"./app": false, "/opt/mpirun/app": false, "srunner": false, "": false,
	} {
		if IsLauncher(program) != want {
			t.Errorf("IsLauncher(%q) is not %v", program, want)
		}
	}
}
