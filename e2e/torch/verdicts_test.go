//go:build torch

package torch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const keyError = "Rank 1 ended on the exception KeyError at @raises"

func TestVerdictsUnderTorchrun(t *testing.T) {
	s := serve(t)
	for _, c := range []struct {
		name   string
		ranks  int
		health api.Health
		words  string
	}{
		{"both_receive", 2, api.Hung, "rank 0 waits in recv at @receive for a message from rank 1 with tag 7"},
		{"both_send", 2, api.Hung, "rank 1 waits in send at @send to send to rank 0*batch_isend_irecv"},
		{"uneven_fsdp", 2, api.Hung, "rank 0 called all_gather_into_tensor at @sharded*same number of batches"},
		{"future", 2, api.Stalled, "Rank 1 is blocked*at @absent*in all_reduce #4 on the default group at @future"},
		{"subprocess_stuck", 2, api.Stalled, "Rank 1 is waiting at @subprocess for python*at @sleeper"},
		{"lone_group", 2, api.Stalled, "in new_group at @group*Every rank must call new_group"},
		{"late_start", 2, api.Stalled, "at @late, before init_process_group*in init_process_group at @init"},
		{"exception_behind_thread", 2, api.Stalled, "Rank 1 raised KeyError at @raises, which nothing caught"},
		{"exception_with_clean_up", 3, api.Crashed, keyError + ". Ranks 0,2 were ended as a result"},
		{"loader_raises", 2, api.Crashed, "Rank 1 ended on the exception IndexError at @collate"},
		{"times_out", 2, api.Crashed, "at @timeout, inside monitored_barrier. Rank 1 had not come to that call"},
		{"early_exit", 2, api.Crashed, "Rank 1 exited with status 0*still needed it"},
		{"sender_leaves", 3, api.Crashed, "Rank 2 *Ranks 0-1 were ended as a result*still needed it"},
		{"receiver_leaves", 2, api.Crashed, "Rank 1 *Rank 0 was ended as a result*still needed it"},
		{"receive_times_out", 3, api.Crashed, "at @unanswered, inside recv. Rank 2 had not come to that call"},
		{"early_close", 2, api.Crashed, "Rank 1 had closed a process group, and was then killed by SIGTERM*Rank 0 was ended as a result*still needed it"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			job, _ := run(t, s, rig.Torch.Torchrun(t, c.ranks, faults, c.name))
			if v := await(t, s, job, c.health, c.words); strings.Contains(v.Summary+v.NextStep, "MPI") {
				t.Errorf("it speaks of MPI: %s %s", v.Summary, v.NextStep)
			}
		})
	}
}

func TestWaitsThatEndAreNeverProved(t *testing.T) {
	s := rig.Serve(t)
	for _, name := range []string{"late_thread", "timed_wait"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job, process := run(t, s, rig.Torch.Torchrun(t, 2, faults, name))
			if status := process.Wait(); status != 0 {
				t.Fatalf("status %d", status)
			}
			await(t, s, job, api.OK, "Both ranks have finished")
			var history api.HistoryPage
			s.Get(t, fmt.Sprintf("/jobs/%d/history", job.ID), &history)
			if slices.ContainsFunc(history.Changes, func(c api.HealthChange) bool { return c.Health.Alarming() }) {
				t.Errorf("a false alarm: %+v", history.Changes)
			}
		})
	}
}

func TestEveryOperationOnEveryRelease(t *testing.T) {
	s := serve(t)
	for _, torch := range rig.Torches() {
		t.Run(string(torch), func(t *testing.T) {
			t.Parallel()
			job, _ := run(t, s, torch.Torchrun(t, 2, faults, "every_operation"))
			if v := await(t, s, job, api.Hung, "Rank 1 never sent that message"); len(v.Findings) > 0 {
				t.Errorf("findings: %+v", v.Findings)
			}
			var rank api.RankDetail
			s.Get(t, fmt.Sprintf("/jobs/%d/ranks/0", job.ID), &rank)
			const want = "broadcast reduce all_gather all_gather_into_tensor gather scatter reduce_scatter_tensor all_to_all_single monitored_barrier barrier"
			if len(rank.Communicators) != 1 || strings.Join(rank.Communicators[0].Recent, " ") != want {
				t.Errorf("rank 0 has %+v", rank.Communicators)
			}
		})
	}
}

func TestOtherWaysToStart(t *testing.T) {
	s := serve(t)
	withMPI := "Deadlock: rank 0 waits in MPI_Barrier #1 on MPI_COMM_WORLD at @mpi for rank 1; rank 1 waits in all_reduce #4 on the default group at @torch"
	mpirun := []string{rig.Torch.Path("bin/mpirun"), "-iface", "lo", "-n", "2"}
	own := func(name, how string) []string { return rig.Torch.Python(faults, name, how, "2", rig.FreePort(t)) }
	for name, c := range map[string]struct {
		command  []string
		launches int
		health   api.Health
		words    string
	}{
		"spawn":         {own("lone_barrier", "spawn"), 1, api.Hung, "rank 0 called barrier at @lone*at @others"},
		"twice":         {own("lone_barrier", "twice"), 2, api.Hung, "rank 0 called barrier at @lone*at @others"},
		"spawn_crashes": {own("exception", "fork"), 1, api.Crashed, keyError},
		"spawn_is_late": {own("late_start", "fork"), 1, api.Stalled, "Rank 1 never reported*in init_process_group at @tcp"},
		"parent":        {slices.Concat(mpirun[:3], []string{"-n", "1"}, own("lone_barrier", "parent")), 1, api.Hung, "rank 0 called barrier at @lone*at @others"},
		"mpi_first":     {slices.Concat(mpirun, own("with_mpi", "mpi")), 1, api.Hung, withMPI},
		"torch_first": {slices.Concat(mpirun, []string{"sh", "-c", `RANK=$PMI_RANK WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$0 "$@"`, rig.FreePort(t)},
			rig.Torch.Python(faults, "with_mpi")), 1, api.Hung, withMPI},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job, _ := run(t, s, c.command)
			await(t, s, job, c.health, c.words)
			if all := launches(t, s, job); len(all) != c.launches || all[len(all)-1].Size != 2 {
				t.Errorf("the launches are %+v", all)
			}
		})
	}
}

func TestARestartIsALaunchAndTheEarlierKeepsItsPostMortem(t *testing.T) {
	s := serve(t)
	job, _ := run(t, s, rig.Torch.Torchrun(t, 2, "--max-restarts", "1", faults, "fails_once"))
	await(t, s, job, api.Hung, "called barrier at @lone")
	rig.Eventually(t, "the first launch's post-mortem", func() (bool, any) {
		all := launches(t, s, job)
		var first api.Verdict
		s.Get(t, fmt.Sprintf("/jobs/%d/diagnosis?launch=%d", job.ID, all[0].ID), &first)
		return len(all) == 2 && all[0].EndedAt != nil && first.Health == api.Crashed && says(t, first.Summary, keyError), all
	})
}

func TestAProvedHangIsToldAndEnded(t *testing.T) {
	s := serve(t)
	process := s.Command(t, append([]string{"run", "--on-hang=kill", "--"}, rig.Torch.Torchrun(t, 2, faults, "lone_barrier")...)...)
	if status := process.Wait(); status != 86 || !says(t, process.Stderr(), "called barrier at @lone") {
		t.Errorf("status %d", status)
	}
}

func TestTrainingIsTheSameWatchedAndUnwatched(t *testing.T) {
	s := rig.Serve(t)
	for _, how := range []string{"ddp", "fsdp"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			train := func() []string { return rig.Torch.Torchrun(t, 2, rig.Path("e2e/torch/testdata/train.py"), how) }
			bare := rig.Start(t, rig.CleanEnv(t), train()...)
			status := bare.Wait()
			job, watched := run(t, s, train())
			if status != 0 || watched.Wait() != 0 || strings.Count(bare.Stdout(), " loss 0x") != 30 || watched.Stdout() != bare.Stdout() {
				t.Fatalf("unwatched:\n%s\nwatched:\n%s", bare.Stdout(), watched.Stdout())
			}
			job = s.AwaitJob(t, job.Name, func(j api.Job) bool { return j.State == wire.Completed })
			await(t, s, job, api.OK, "Both ranks have finished")
			// The two ranks write to one file, and each has only its own lines.
			if first, second := s.Output(t, job.ID, 0, "stdout"), s.Output(t, job.ID, 1, "stdout"); first != bare.Stdout() || second != "" {
				t.Errorf("rank 0 has %q, and rank 1 %q", first, second)
			}
		})
	}
}
