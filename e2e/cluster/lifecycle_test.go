//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// pastStall is longer than the threshold of runImpatiently.
const pastStall = 12 * time.Second

func (s *site) runImpatiently(t *testing.T, scheduler wire.Scheduler, command string) *testbed.Job {
	t.Helper()
	return s.submit(t, testbed.Spec{Scheduler: scheduler, Ranks: 4, Env: s.userEnv, Script: s.Binary + " run --stall-after 8s -- " + command})
}

func (s *site) suspension(t *testing.T, path testbed.Path, suspend, resume string) {
	stop := path.Name + ".stop"
	submitted := s.runImpatiently(t, path.Scheduler, path.Launcher+" "+s.ticker[path.MPI]+" "+stop)
	s.awaitRanks(t, s.awaitOne(t, submitted, healthy), 4, api.Running)

	began := time.Now()
	s.Run(t, append(strings.Fields(suspend), submitted.ID)...)
	job := s.awaitOne(t, submitted, inState(wire.Suspended))
	time.Sleep(pastStall) // the point is that nothing happens
	if verdict := s.server.Verdict(t, job.ID); verdict.Health.Alarming() || !strings.Contains(verdict.Summary, "suspended") {
		t.Errorf("while suspended it is %s: %s", verdict.Health, verdict.Summary)
	}

	s.Run(t, append(strings.Fields(resume), submitted.ID)...)
	s.awaitOne(t, submitted, healthy)
	s.Write(t, stop, "")
	s.awaitOne(t, submitted, inState(wire.Completed))
	s.wantNoIncident(t, job.ID, began)
}

func (s *site) unwatched(t *testing.T, scheduler wire.Scheduler, tenMinutes ...string) {
	stop := string(scheduler) + "-unwatched.stop"
	submitted := s.submit(t, testbed.Spec{
		Scheduler: scheduler, Ranks: 3, Options: tenMinutes, Script: "until [ -e " + stop + " ]; do sleep 0.2; done; exit 7",
	})
	job := s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Running && j.Account == "spared" })
	if job.Watched || job.User != testbed.User || job.Partition == "" ||
		job.TimeLimitS != 600 || job.Cores != 3 || !slices.Equal(job.Nodes, testbed.Nodes()) {
		t.Errorf("the job is %+v", job)
	}
	s.Write(t, stop, "")
	if job = s.awaitOne(t, submitted, inState(wire.Failed)); *job.ExitCode != 7 {
		t.Errorf("the exit code is %d", *job.ExitCode)
	}
}

// inError has a job that Grid Engine lists on its nodes for a second, and then as Eqw.
func (s *site) inError(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{Scheduler: sge.Name, Ranks: 3, Options: []string{"-o", "/nowhere/out"}, Script: "true"})
	rig.Eventually(t, "the job to be in error", func() (bool, any) {
		listed := s.Run(t, "qstat", "-j", submitted.ID)
		return strings.Contains(listed, "error reason"), listed
	})
	// Once a later job is known, the poller has seen this one's error.
	s.awaitOne(t, s.submit(t, testbed.Spec{Name: "after-error", Scheduler: sge.Name, Options: []string{"-h"}, Script: "true"}), inState(wire.Pending))
	s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Pending && j.StartedAt == nil })
}

func (s *site) awaitSettledAction(t *testing.T, job api.Job) (action api.PolicyAction) {
	t.Helper()
	rig.Eventually(t, "the policy", func() (bool, any) {
		var page api.ActionPage
		if s.server.Get(t, fmt.Sprint("/actions?job=", job.ID), &page); len(page.Actions) > 0 {
			action = page.Actions[0]
		}
		return action.State == wire.ActionDone || action.State == wire.ActionFailed, page
	})
	return action
}

// awaitAction waits for the policy to have acted on a job, and checks its record.
func (s *site) awaitAction(t *testing.T, job api.Job, want wire.Action) {
	t.Helper()
	action := s.awaitSettledAction(t, job)
	if action.State != wire.ActionDone || action.Action != want || action.Poller == "" || !action.Evidence.Proved || action.Evidence.Culprits.String() != "2" {
		t.Errorf("the audit record is %+v", action)
	}
}

func (s *site) policyCancels(t *testing.T, path testbed.Path) {
	submitted := s.run(t, path.Scheduler, path.Launcher+" "+s.hang[path.MPI], "-A", "liable")
	s.awaitAction(t, s.awaitOne(t, submitted, inState(wire.Cancelled)), wire.Cancel)
}

// policyRequeues has a job that hangs each time, under a policy of one requeue.
func (s *site) policyRequeues(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 4, Options: []string{"-A", "liable"}, Script: "srun --mpi=pmi2 " + s.hang[rig.MPICH],
	})
	s.restartNow(t, submitted)
	s.wantRequeueThenCancel(t, submitted)
}

func (s *site) wantRequeueThenCancel(t *testing.T, submitted *testbed.Job) {
	t.Helper()
	runs := s.await(t, submitted, 2, func(j api.Job) bool { return j.State.Over() && j.Size == 4 })
	if runs[0].Attempt != 0 || runs[1].Attempt != 1 {
		t.Errorf("the runs are %+v", runs)
	}
	s.awaitAction(t, runs[0], wire.Requeue)
	s.awaitAction(t, runs[1], wire.Cancel)
}

// restartNow waits for a Slurm job to be requeued, and spares it the usual two minutes.
func (s *site) restartNow(t *testing.T, job *testbed.Job) {
	t.Helper()
	rig.Eventually(t, "the requeue", func() (bool, any) {
		state := strings.Fields(s.Run(t, "squeue", "-h", "-j", job.ID, "-O", "State,RestartCnt"))
		return slices.Equal(state, []string{"PENDING", "1"}), state
	})
	s.Run(t, "scontrol", "update", "JobId="+job.ID, "StartTime=now")
}

// onN1 and moveToN2 keep a rerun off the host of the run before it. There Grid
// Engine may lose it, and leave the first run going: see observed.md.
func onN1() []string { return []string{"-pe", "smp", "4", "-l", "h=n1"} }

func (s *site) moveToN2(t *testing.T, job *testbed.Job) {
	t.Helper()
	s.Run(t, "qalter", "-l", "h=n2", job.ID)
}

// policyReruns is policyRequeues under Grid Engine.
func (s *site) policyReruns(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: sge.Name, Options: append(onN1(), "-A", "liable"),
		Script: "echo started; until [ -e moved ]; do sleep 0.2; done; mpirun.mpich " + s.hang[rig.MPICH],
	})
	submitted.AwaitOutput(t, "started")
	s.moveToN2(t, submitted)
	s.Write(t, "moved", "")
	s.wantRequeueThenCancel(t, submitted)
}

// policyCannotRerun meets a refusal that qmod gives with exit status 0.
func (s *site) policyCannotRerun(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: sge.Name, Ranks: 4, Options: []string{"-A", "liable", "-r", "n"}, Script: "mpirun.mpich " + s.hang[rig.MPICH],
	})
	action := s.awaitSettledAction(t, s.awaitOne(t, submitted, proved))
	if action.State != wire.ActionFailed || !strings.Contains(action.Detail, "not restartable") {
		t.Errorf("the audit record is %+v", action)
	}
}

func (s *site) rerun(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: sge.Name, Options: onN1(), Script: "mpirun.mpich -n 2 " + s.ticker[rig.MPICH] + " rerun.stop",
	})
	s.awaitOne(t, submitted, healthy)
	s.awaitSettled(t, submitted)
	s.moveToN2(t, submitted)
	s.Run(t, "qmod", "-rj", submitted.ID)
	s.await(t, submitted, 2, func(j api.Job) bool { return (j.Attempt == 0 && j.State.Over()) || (j.Attempt == 1 && healthy(j)) })
	s.Write(t, "rerun.stop", "")
	s.await(t, submitted, 2, func(j api.Job) bool { return j.Attempt == 0 || j.State == wire.Completed })
}

func (s *site) array(t *testing.T, scheduler wire.Scheduler, launcher, task string, options ...string) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: scheduler, Ranks: 3, Options: options, Script: launcher + " sh -c 'echo task $" + task + "'",
	})
	for _, job := range s.await(t, submitted, 2, func(j api.Job) bool { return j.State == wire.Completed && j.Size == 3 }) {
		s.awaitOutput(t, job.ID, 2, "task "+strings.TrimPrefix(job.SchedulerID, submitted.ID+"_")+"\n")
	}
}

// TestTroubledCluster has a scheduler that kills nothing it did not start, and
// an MPICH without the test bed's workaround.
func TestTroubledCluster(t *testing.T) {
	s := newSite(t, wire.Cancel, "TESTBED_PROCTRACK=linuxproc", "TESTBED_MPICH_FIX=0", "TESTBED_SLURM_EXTRA=SlurmdTimeout=300")
	t.Run("cut", s.cutAndHeal)
	t.Run("cut_in_a_hang", s.cutInAHang)
	together(t, "job", map[string]func(*testing.T){"finalize": s.finalizeHang, "dead_collector": s.deadCollector})
	s.wantNothingLeft(t)
}

func (s *site) cutAndHeal(t *testing.T) {
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Name: "cut", Ranks: 3, Env: s.userEnv,
		Script: s.Binary + " run -- srun --mpi=pmix " + s.ticker[rig.OpenMPI] + " cut.stop",
	})
	job := s.awaitOne(t, submitted, healthy)
	s.awaitRanks(t, job, 3, api.Running)

	s.Do(t, "cut", "n2")
	verdict := s.server.AwaitVerdict(t, job.ID, finds(api.LostNode, "n2"))
	if ranks := s.ranks(t, job.ID, job.LaunchID); verdict.Proved || ranks[1].State != api.Lost || ranks[0].State == api.Lost {
		t.Errorf("with n2 cut: %s %+v", verdict.Summary, ranks)
	}
	rig.Eventually(t, "n2 alone to be a suspect", func() (bool, any) {
		var page api.SuspectPage
		s.server.Get(t, "/nodes/suspects", &page)
		return len(page.Nodes) == 1 && page.Nodes[0].Name == "n2" && page.Nodes[0].Lost == 1, page
	})
	s.Do(t, "heal", "n2")
	s.awaitRanks(t, job, 3, api.Running)

	s.Write(t, "cut.stop", "")
	s.awaitOne(t, submitted, inState(wire.Completed))
	var want strings.Builder
	for line := range strings.Lines(submitted.Output()) {
		if strings.HasPrefix(line, "rank 1 ") {
			want.WriteString(line)
		}
	}
	if got := s.awaitOutput(t, job.ID, 1, "done on n2"); got != want.String() {
		t.Errorf("n2's output is stored as\n%s\nand was\n%s", got, &want)
	}
}

// cutInAHang silences the only node of two hung jobs, one proved and one not, for
// longer than the server waits for a launch that no scheduler vouches for.
func (s *site) cutInAHang(t *testing.T) {
	const cutFor = time.Minute
	incidents := map[*testbed.Job]int64{}
	for name, hang := range map[string]string{"proved": "skipped-allreduce", "unproved": "stuck-beside-busy-thread"} {
		ranks := map[string]string{"proved": "-n4", "unproved": "-n2"}[name]
		submitted := s.submit(t, testbed.Spec{
			Scheduler: slurm.Name, Name: name, Env: s.userEnv, Options: []string{ranks, "-w", "n2", "-N1"},
			Script: s.Binary + " run --stall-after 8s -- srun --mpi=pmix " + s.Compile(t, rig.OpenMPI, rig.Case(t, hang), name),
		})
		incidents[submitted] = s.awaitOne(t, submitted, func(j api.Job) bool { return j.Kind != api.StuckInInit && j.IncidentID != 0 }).IncidentID
	}
	s.Do(t, "cut", "n2")
	time.Sleep(cutFor) // the point is that nothing happens
	s.Do(t, "heal", "n2")

	for submitted, incident := range incidents {
		job := s.awaitOne(t, submitted, func(j api.Job) bool {
			return j.Health.Alarming() && !slices.ContainsFunc(s.ranks(t, j.ID, j.LaunchID), func(r api.Rank) bool { return r.State == api.Lost })
		})
		if job.IncidentID != incident {
			t.Errorf("the %s job had incident %d, and now has %d", submitted.Name, incident, job.IncidentID)
		}
		s.kill(t, submitted)
		job = s.awaitOne(t, submitted, func(j api.Job) bool { return j.State == wire.Cancelled && j.IncidentID == 0 })
		var page api.IncidentPage
		if s.server.Get(t, fmt.Sprint("/incidents?job=", job.ID), &page); page.Incidents[0].ID != incident || !job.Health.Alarming() {
			t.Errorf("the killed %s job is %s, with the incidents %+v", submitted.Name, job.Health, page.Incidents)
		}
	}
}

// deadCollector kills n2's collector and keeps it from coming back, while its
// rank goes on with the others.
func (s *site) deadCollector(t *testing.T) {
	binary := s.Copy(t, s.Binary, "doomed")
	submitted := s.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Ranks: 3, Env: s.userEnv, Script: binary + " run -- srun --mpi=pmix " + s.ticker[rig.OpenMPI] + " doomed.stop",
	})
	job := s.awaitOne(t, submitted, healthy)
	s.awaitRanks(t, job, 3, api.Running)

	s.awaitSettled(t, submitted)
	s.Run(t, "chmod", "-x", binary)
	pid := s.Run(t, s.AsUser("n2", "pgrep", "-xf", binary+" collect")...)
	s.Run(t, s.AsUser("n2", "kill", "-KILL", pid)...)
	if verdict := s.server.AwaitVerdict(t, job.ID, finds(api.NoCollector, "n2")); verdict.Health.Alarming() {
		t.Errorf("with a dead collector: %s", verdict.Summary)
	}
	// The forwarder has tried to start another by now. A folder would outlast a kill.
	if left := s.Run(t, s.AsRoot("n2", "find", "/dev/shm", "-name", folderPattern(job))...); left != "" {
		t.Errorf("%s has come back", left)
	}
	s.Run(t, "chmod", "+x", binary)
	s.awaitRanks(t, job, 3, api.Running)
	s.Write(t, "doomed.stop", "")
	s.awaitOne(t, submitted, inState(wire.Completed))
}

// finalizeHang meets a race in MPICH, which a newer one may not have. Then all
// launches must be seen, and the job must end.
func (s *site) finalizeHang(t *testing.T) {
	app := s.Compile(t, rig.MPICH, "testdata/late_finalize.c", "finalize")
	submitted := s.runImpatiently(t, slurm.Name, "sh -c 'for try in 1 2 3 4 5 6; do srun --mpi=pmi2 "+app+"; done'")
	job := s.awaitOne(t, submitted, func(j api.Job) bool {
		return j.State == wire.Completed || (j.Health.Alarming() && j.Kind == api.StuckInFinalize)
	})
	t.Logf("the job is %s: %s", job.State, job.Summary)
	if job.State == wire.Completed {
		s.awaitOne(t, submitted, func(j api.Job) bool { return j.IncidentID == 0 && len(s.launches(t, j.ID)) == 6 })
	} else if waiting := s.server.Verdict(t, job.ID).Waiting["MPI_Finalize"]; waiting.String() == "" {
		t.Errorf("no rank is shown in MPI_Finalize")
	}
}
