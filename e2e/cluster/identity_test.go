//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// childOfArrayTask has a healthy task submit a job that hangs, which inherits its
// variables. Both are liable to the policy. Launches start with the prefix.
func (s *site) childOfArrayTask(t *testing.T, env []string, prefix string, action wire.Action) {
	parent := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 1, Env: env, Options: []string{"-A", "liable", "--array=7"},
		Script: fmt.Sprintf(`%[1]s sh -c "sbatch --parsable -J child -o child.out -n4 -N3 --wrap '%[1]s srun --mpi=pmix %[2]s'
exec srun --mpi=pmix %[3]s parent.stop"`, prefix, s.hang[rig.OpenMPI], s.ticker[rig.OpenMPI]),
	})
	parent.AwaitOutput(t, "tick 0")
	childID := strings.Fields(parent.Output())[0]
	t.Cleanup(func() { _, _ = s.Try(nil, "scancel", childID) }) // it may have been cancelled
	var child api.Job
	rig.Eventually(t, "the child to be stopped", func() (bool, any) {
		runs := s.runs(t, &testbed.Job{Spec: parent.Spec, ID: childID})
		if len(runs) > 0 {
			child = runs[0]
		}
		return len(runs) > 0 && child.State.Over(), runs
	})
	s.awaitAction(t, child, action)

	s.Write(t, "parent.stop", "")
	job := s.awaitOne(t, parent, func(j api.Job) bool { return j.State.Over() })
	var actions api.ActionPage
	s.server.Get(t, fmt.Sprint("/actions?job=", job.ID), &actions)
	if job.SchedulerID != parent.ID+"_7" || job.State != wire.Completed || job.Size != 1 || len(actions.Actions) > 0 {
		t.Errorf("the parent is %+v, with the actions %+v", job, actions)
	}
}

// exportsNothing gives the tasks no PATH either.
func (s *site) exportsNothing(t *testing.T, env []string, prefix string, options ...string) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 3, Env: env, Options: options,
		Script: "export MINE=leaked; " + prefix + ` srun --export=NONE /bin/sh -c 'echo "[$MINE]"'`,
	})
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.Size == 3 && j.State == wire.Completed })
	if out := s.awaitOutput(t, job.ID, 2, "\n"); out != "[]\n" {
		t.Errorf("a rank has %q", out)
	}
}

func (s *site) optOutExportsNothing(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 3, Env: []string{"RANKWATCH_DISABLE=1"}, Script: `srun --export=NONE /bin/sh -c 'echo "[$LD_PRELOAD]"'`,
	})
	if job := s.awaitOne(t, submitted, inState(wire.Completed)); job.Watched || strings.Contains(submitted.Output(), "rankwatch") {
		t.Errorf("it was watched: %+v: %s", job, submitted.Output())
	}
}

// ranksInOneTask has Hydra number its ranks by PMI_ID, where all have SLURM_PROCID=0.
func (s *site) ranksInOneTask(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 1, Script: `srun mpirun.mpich -launcher fork -pmi-port -n 2 sh -c 'echo I am $PMI_ID'`,
	})
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.LaunchID != 0 && j.State == wire.Completed })
	s.awaitOutput(t, job.ID, 0, "I am 0")
	s.awaitOutput(t, job.ID, 1, "I am 1")
}

func (s *site) ownThresholds(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 1, Env: []string{"RANKWATCH_STALL_AFTER=soon", "RANKWATCH_HUNG_AFTER=1d"}, Script: "srun sleep 1",
	})
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.Size == 1 && j.State == wire.Completed })
	if !strings.Contains(job.IgnoredSettings, "RANKWATCH_STALL_AFTER is ignored") || strings.Contains(job.IgnoredSettings, "HUNG") {
		t.Errorf("of its settings it says %q", job.IgnoredSettings)
	}
}

// strippedPreload has a qrsh that does as Open Cluster Scheduler 9 does.
func (s *site) strippedPreload(t *testing.T) {
	source := s.Write(t, "qrsh.c", `#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) { unsetenv("LD_PRELOAD"); return execv(getenv("TRUE_QRSH"), argv); }`)
	s.Run(t, "sh", "-c", "mkdir ocs && gcc -o ocs/qrsh "+source)
	submitted := s.submit(t, testbed.Spec{
		Scheduler: sge.Name, Ranks: 4, Env: s.userEnv,
		Script: "TRUE_QRSH=$(command -v qrsh) " + s.Binary + " run -- mpirun.mpich -genvnone -launcher-exec " + s.Shared + "/ocs/qrsh " + s.hang[rig.MPICH],
	})
	s.wantHangDiagnosed(t, submitted)
}

// farm has steps that are silent for longer than the job's threshold, and then end.
func (s *site) farm(t *testing.T) {
	submitted := s.runImpatiently(t, slurm.Name, "sh -c 'for i in 1 2 3 4 5 6 7 8; do srun -N1 -n1 --exact sleep 11 & done; wait'")
	s.awaitOne(t, submitted, func(j api.Job) bool {
		launches := s.launches(t, j.ID)
		for _, launch := range launches {
			if launch.EndedAt == nil || launch.Health.Alarming() {
				return false
			}
		}
		return j.State == wire.Completed && j.Health != api.Stalled && j.IncidentID == 0 && len(launches) == 8
	})
}
