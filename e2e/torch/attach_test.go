//go:build torch

package torch

import (
	"strconv"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func jobID(job api.Job) string { return strconv.FormatInt(job.ID, 10) }

func attach(t *testing.T, process *rig.Process) string {
	t.Helper()
	command := rig.Start(t, rig.CleanEnv(t), rig.Binary(t), "attach", "--pid", strconv.Itoa(process.Cmd.Process.Pid), "--stall-after", "2s")
	command.Wait()
	return command.Stderr() + command.Stdout()
}

func TestAttachFindsTorchrunsRanksAndTheirWorkers(t *testing.T) {
	process := rig.Start(t, rig.CleanEnv(t), rig.Torch.Torchrun(t, 3, rig.Case(t, "torch-stuck-dataloader-worker"))...)
	rig.Eventually(t, "attach to name the worker", func() (bool, any) {
		told := attach(t, process)
		return strings.Contains(told, "(DataLoader worker)") && says(t, told,
			"found 3 of 3 ranks*Rank 1 is waiting at main.py:33 for its DataLoader worker*at main.py:19*in all_reduce at main.py:34*__getitem__ at"), told
	})
}
