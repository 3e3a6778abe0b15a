//go:build cluster && torch

package torch

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// TestThreeNodesUnderTheHook changes no job script.
func TestThreeNodesUnderTheHook(t *testing.T) {
	bed := testbed.Up(t, []wire.Scheduler{slurm.Name})
	address := strings.TrimSuffix(bed.Head, "1") + "2:8080" // ctl
	s := &rig.Server{URL: "http://" + address, Token: rand.Text()}
	config := bed.Write(t, "config.yaml", "server: {stall_after: 2m, poll: [{scheduler: slurm, interval: 1s}]}")
	serve := rig.Start(t, append(bed.Env, "RANKWATCH_ADMIN_TOKEN="+s.Token), bed.AsRoot("ctl",
		bed.Binary, "serve", "--listen", address, "--public-url", s.URL, "--data", "/var/tmp/rankwatch", "--munge-socket", bed.MungeSocket, "--config", config)...)
	// The nodes may not be able to see this checkout. Links are enough where it is on their file system.
	if out, err := exec.Command("sh", "-c", `cp -al "$0" "$1" 2>/dev/null || { rm -rf "$1"; cp -a "$0" "$1"; }`, rig.Torch.Path(""), bed.Shared+"/env").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	python := bed.Shared + "/env/bin/python"
	bed.Write(t, "torchrun", "#!"+python+"\nfrom torch.distributed.run import main\nmain()\n")
	bed.Copy(t, faults, "faults.py")
	rig.Eventually(t, "the server", func() (bool, any) {
		_, err := s.Fetch("/healthz", "text/plain")
		return err == nil, serve.Stderr()
	})
	bed.Run(t, bed.Binary, "hook", "install-probe")
	bed.Do(t, "hook", "task-prolog", bed.Write(t, "prolog", bed.Run(t, "RANKWATCH_MUNGE_SOCKET="+bed.MungeSocket, bed.Binary, "--server", s.URL, "hook", "slurm")))

	const static = "./torchrun --nnodes 3 --node-rank $SLURM_NODEID --master-addr n1"
	const elastic = "./torchrun --nnodes 3 --rdzv-backend c10d --rdzv-endpoint n1:29400 --rdzv-id 7"
	bed.Write(t, "wrapper", "#!/bin/sh\nsleep 1\n"+static+" --master-port 29501 faults.py lone_barrier\ntrue\n")
	for _, c := range []struct {
		name, command   string
		ranks, launches int
		health          api.Health
		words           string
	}{
		{"ddp", elastic + " faults.py uneven_ddp", 3, 1, api.Hung, "rank 2 called barrier*ranks 0-1 called all_reduce at @backward"},
		{"wrapped", "./wrapper", 3, 1, api.Hung, loneBarrier},
		{"restart", elastic + "2 --rdzv-endpoint n1:29401 --max-restarts 3 faults.py fails_once", 3, 2, api.Hung, loneBarrier},
		{"alone", python + " faults.py lone_barrier srun 3 29502", 3, 1, api.Hung, loneBarrier},
		{"spawn", python + " faults.py lone_barrier nodes 6 29503", 6, 1, api.Hung, loneBarrier},
		{"crash", python + " faults.py exception srun 3 29504", 3, 1, api.Crashed, keyError},
	} {
		t.Run(c.name, func(t *testing.T) {
			submitted := bed.Submit(t, testbed.Spec{
				Scheduler: slurm.Name, Name: c.name, Ranks: 3, Env: []string{"MASTER_ADDR=n1", "OMP_NUM_THREADS=1"}, Script: "srun " + c.command,
			})
			job := s.AwaitJob(t, c.name, func(j api.Job) bool { return j.LaunchID != 0 })
			await(t, s, job, c.health, c.words)
			rig.Eventually(t, "its launches", func() (bool, any) {
				all := launches(t, s, job)
				return len(all) == c.launches && !slices.ContainsFunc(all, func(l api.Launch) bool { return l.Size != c.ranks }), all
			})
			var nodes struct{ Nodes []api.LaunchNode }
			if s.Get(t, fmt.Sprintf("/jobs/%d/nodes", job.ID), &nodes); len(nodes.Nodes) != 3 {
				t.Errorf("its nodes are %+v", nodes.Nodes)
			}
			if c.health == api.Hung {
				submitted.AwaitOutput(t, "rankwatch: ")
			}
		})
	}
}
