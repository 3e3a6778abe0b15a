package run

import (
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestARankThatSpinsInSimulatedCUDAIsWaiting(t *testing.T) {
	s, program := rig.Serve(t, "--stall-after", "3s", "--hung-after", "1h"), rig.SimulatedNCCL(t, "g++")
	s.Run(t, "simulated", "sh", "-c", `export TORCHELASTIC_RUN_ID=none WORLD_SIZE=2
		RANK=0 $0 0 2 all_reduce stall all_reduce all_reduce synchronize &
		RANK=1 $0 1 2 all_reduce stall barrier`, program)
	v := s.AwaitVerdict(t, s.AwaitJob(t, "simulated", nil).ID, func(v api.Verdict) bool {
		if v.Proved {
			t.Fatalf("a hang on NCCL was proved: %s", v.Summary)
		}
		return v.Kind == api.CollectiveMismatch && v.Waiting["all_reduce"].String() == "0" && v.Waiting["barrier"].String() == "1"
	})
	if v.Health != api.Stalled || !strings.HasPrefix(v.Summary, "Collective #2 on the default group does not match") {
		t.Errorf("%s: %s", v.Health, v.Summary)
	}
}
