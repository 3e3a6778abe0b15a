package stacks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func TestWatchedJobs(t *testing.T) {
	s := rig.Serve(t, "--stall-after", "2s")
	started := func(job api.Job) bool { return job.Size > 0 }

	t.Run("an incident keeps stacks, unflushed text and pending messages", func(t *testing.T) {
		run := s.Run(t, "pending", rig.MPICH.Launch(2, rig.MPICH.Compile(t, "testdata/pending.c")...)...)
		job := s.AwaitJob(t, "pending", started)
		id := strconv.FormatInt(job.ID, 10)
		s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool { return v.Health.Alarming() && v.Waiting["MPI_Recv"].Has(0) })
		rig.Eventually(t, "stacks to be taken by themselves", func() (bool, any) {
			_, err := s.Fetch(fmt.Sprintf("/api/v1/jobs/%d/stacks", job.ID), "application/json")
			return err == nil, err
		})
		parts := []string{"await_halo at pending.c:11", "about to wait for the halo", "not yet flushed",
			"MPI_Recv from rank 1, tag 7, 800 bytes", "MPI_Isend to rank 0, tag 8, 1048576 bytes"}

		live := s.Command(t, "stacks", id)
		live.Wait()
		wantText(t, live.Stdout(), append(parts, "Stacks of 2 of 2 ranks", `\x1b[31m`)...)
		if strings.Contains(live.Stdout(), "\x1b") {
			t.Error("the job's escape sequence reached the terminal")
		}

		run.Stop()
		s.AwaitJob(t, "pending", func(job api.Job) bool { return job.State.Over() })
		rig.Eventually(t, "the kept stacks", func() (bool, any) {
			kept := s.Command(t, "stacks", id)
			return kept.Wait() == 0 && strings.Contains(kept.Stderr(), "these were taken at"), kept.Stderr()
		})
		report := s.Command(t, "report", id, "--format", "markdown")
		report.Wait()
		wantText(t, report.Stdout(), parts...)
	})

	t.Run("stacks name the rank that counters cannot", func(t *testing.T) {
		s.Run(t, "odd", rig.OpenMPI.Launch(3, rig.OpenMPI.Compile(t, "testdata/odd.c")...)...)
		job := s.AwaitJob(t, "odd", started)
		verdict := s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool { return strings.Contains(v.Summary, "combine") })
		if verdict.Culprits.String() != "1" || verdict.Proved {
			t.Errorf("want rank 1 suspected, got %+v", verdict)
		}
		command := s.Command(t, "stacks", strconv.FormatInt(job.ID, 10), "--json")
		command.Wait()
		wantText(t, decode[*stacktree.Tree](t, command.Stdout()).Text(false), "rank 1 stayed in combine inside MPI_Allreduce", "combine at odd.c:10")
	})

	t.Run("attach reports to the server until it is interrupted", func(t *testing.T) {
		launcher, pids := startUnwatched(t, rig.OpenMPI, 2, rig.OpenMPI.Compile(t, "testdata/pending.c")...)
		attach := s.Command(t, "attach", "--pid", strconv.Itoa(launcher.Cmd.Process.Pid), "--stall-after", "2s")
		job := s.AwaitJob(t, "app", started)
		verdict := s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool { return v.Health.Alarming() && v.Waiting["MPI_Recv"].Has(0) })
		if verdict.Culprits.String() != "1" || verdict.Proved || verdict.Source != "stacks" {
			t.Errorf("want rank 1 suspected from stacks, got %+v", verdict)
		}
		wantText(t, takeStacks(t, s, job.ID).Text(false), "Stacks of 2 of 2 ranks", "await_halo at pending.c:11", "ranks 0-1: unavailable")

		attach.Stop()
		if status := attach.Wait(); status != 0 {
			t.Errorf("attach ended with status %d", status)
		}
		wantText(t, attach.Stderr(), "found 2 of 2 ranks", fmt.Sprintf("/jobs/%d", job.ID))
		if alive := launcher.Descendants(); !slices.Contains(alive, pids[0]) || !slices.Contains(alive, pids[1]) {
			t.Errorf("ranks %v did not outlive attach: %v", pids, alive)
		}
	})
}
