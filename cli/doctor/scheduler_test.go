package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/hook"
	"github.com/rankwatch/rankwatch/collectors/identity"
)

func TestAHookThatLeavesJobsOutSaysSo(t *testing.T) {
	settings := hook.Settings{Defaults: hook.Scope{Partitions: []string{"gpu", "big"}, MinCores: 2}.Defaults()}
	const job = "SLURM_JOB_ID=7 SLURM_JOB_CPUS_PER_NODE=4 SLURM_JOB_PARTITION="
	for env, want := range map[string]string{
		"":          "TaskProlog is rankwatch's, with --min-cores 2 --partitions gpu,big",
		job + "gpu": "TaskProlog is rankwatch's, with",
		job + "cpu": "TaskProlog leaves this job out",
	} {
		if said := fmt.Sprint(checkScope("slurm", identity.Parse(strings.Fields(env)), "TaskProlog", settings)); !strings.Contains(said, want) {
			t.Errorf("with %q, doctor says %s", env, said)
		}
	}
}
