//go:build cluster

package stacks

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func wantGatherStuck(t *testing.T, tree *stacktree.Tree) {
	t.Helper()
	want := map[string]string{"MPI_Gather": "0-1", "MPI_Barrier": "2-5"}
	if !maps.Equal(inCalls(tree), want) || len(tree.Missing) > 0 {
		t.Errorf("want one tree with %v, got\n%s", want, tree.Text(true))
	}
	wantText(t, tree.Text(false), "rank 1, stopped", "freeze at main.c:10")
}

func settled(v api.Verdict) bool {
	return v.Health.Alarming() && v.Culprits.String() == "1" && v.Waiting["MPI_Barrier"].Len() == 4 && v.Waiting["MPI_Gather"].Len() == 2
}

// attachOnBed attaches as the job's user, from a machine that has none of its ranks.
func attachOnBed(t *testing.T, b *testbed.Bed, job *testbed.Job, flags ...string) *rig.Process {
	t.Helper()
	command := append([]string{b.Binary, "attach", "--" + string(job.Scheduler), job.ID, "--json"}, flags...)
	return rig.Start(t, b.Env, b.AsUser("ctl", command...)...)
}

func TestOnTheTestBed(t *testing.T) {
	b := testbed.Up(t, testbed.Both())
	s := rig.ServeOn(t, b.Head, "--stall-after", "2s")
	server := []string{"RANKWATCH_SERVER=" + s.URL, "RANKWATCH_TOKEN=" + s.Token}
	stuck := map[rig.MPI]string{}
	for _, mpi := range rig.Both() {
		stuck[mpi] = b.Compile(t, mpi, rig.Case(t, "seed-3-gather-stuck"), "stuck")
	}

	for _, path := range testbed.Paths() {
		launch := path.Launcher + " " + stuck[path.MPI]
		t.Run("run/"+path.Name, func(t *testing.T) {
			name := "run-" + path.Name
			queued := b.Submit(t, testbed.Spec{Scheduler: path.Scheduler, Name: name, Ranks: 6, Env: server, Script: b.Binary + " run --name " + name + " -- " + launch})
			queued.AwaitOutput(t, "round 9 gathered")
			job := s.AwaitJob(t, name, func(job api.Job) bool { return job.Size == 6 })
			s.AwaitVerdict(t, job.ID, settled)
			start := time.Now()
			wantGatherStuck(t, takeStacks(t, s, job.ID))
			t.Logf("the tree took %s", time.Since(start).Round(time.Millisecond))
		})
		t.Run("attach/"+path.Name, func(t *testing.T) {
			job := b.Submit(t, testbed.Spec{Scheduler: path.Scheduler, Name: "attach-" + path.Name, Ranks: 6, Script: launch})
			job.AwaitOutput(t, "round 9 gathered")
			attach := attachOnBed(t, b, job, "--stall-after", "2s")
			if status := attach.Wait(); status != 0 {
				t.Fatalf("status %d", status)
			}
			wantText(t, attach.Stderr(), "found 6 of 6 ranks on 3 nodes")
			got := decode[sight](t, attach.Stdout())
			wantGatherStuck(t, got.Stacks)
			if got.Verdict.Culprits.String() != "1" || got.Verdict.Proved {
				t.Errorf("want rank 1 suspected, got %+v", got.Verdict)
			}
		})
	}

	t.Run("attach by pid, and as root through a remote shell", func(t *testing.T) {
		script := "mpirun.mpich " + stuck[rig.MPICH] + " & echo pid $!; wait"
		job := b.Submit(t, testbed.Spec{Scheduler: slurm.Name, Name: "other-ways", Ranks: 6, Script: script})
		job.AwaitOutput(t, "round 9 gathered")
		_, pid, _ := strings.Cut(job.Output(), "pid ")
		shell := b.Write(t, "rsh", "#!/bin/sh\nexec "+strings.Join(b.AsRoot("$1", "sh", "-c", `"$2"`), " ")+"\n")
		for _, command := range [][]string{
			b.AsUser("n1", b.Binary, "attach", "--pid", strings.Fields(pid)[0]),
			{b.Binary, "attach", "--slurm", job.ID, "--rsh", shell},
		} {
			attach := rig.Start(t, b.Env, append(command, "--json", "--stall-after", "1s")...)
			attach.Wait()
			wantGatherStuck(t, decode[sight](t, attach.Stdout()).Stacks)
		}
	})

	for _, path := range []testbed.Path{testbed.Paths()[0], testbed.Paths()[4]} {
		t.Run("healthy/"+path.Name, func(t *testing.T) {
			app := b.Compile(t, path.MPI, endlessBcast(t), "bcast")
			job := b.Submit(t, testbed.Spec{Scheduler: path.Scheduler, Name: "healthy-" + path.Name, Ranks: 6, Script: path.Launcher + " " + app})
			healthy := func() (bool, any) {
				attach := attachOnBed(t, b, job)
				if attach.Wait() != 0 {
					return false, attach.Stderr()
				}
				got := decode[sight](t, attach.Stdout())
				if got.Verdict.Health.Alarming() && got.Verdict.Waiting["MPI_Init"].Empty() {
					t.Fatalf("a healthy loop got %+v", got.Verdict)
				}
				return got.Verdict.Health == api.OK && inCalls(got.Stacks)["MPI_Bcast"] != "", got.Verdict
			}
			rig.Eventually(t, "attach to see the loop advance", healthy)

			// The job must outlive an attach that is killed while its agents are at work.
			killed := attachOnBed(t, b, job, "--stall-after", "1h")
			rig.Eventually(t, "attach to begin", func() (bool, any) { return strings.Contains(killed.Stderr(), "sampling"), killed.Stderr() })
			for _, pid := range killed.Descendants() {
				if command, _ := os.ReadFile(procFile(pid, "cmdline")); strings.HasPrefix(string(command), b.Binary+"\x00attach\x00") {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			rig.Eventually(t, "the loop to go on", healthy)
		})
	}

	t.Run("a lost node is listed", func(t *testing.T) {
		script := b.Binary + " run --name cut -- srun --mpi=pmi2 " + stuck[rig.MPICH]
		b.Submit(t, testbed.Spec{Scheduler: slurm.Name, Name: "cut", Ranks: 6, Env: server, Script: script}).AwaitOutput(t, "round 9 gathered")
		job := s.AwaitJob(t, "cut", func(job api.Job) bool { return job.Size == 6 })
		s.AwaitVerdict(t, job.ID, settled)
		b.Do(t, "cut", "n3")
		defer b.Do(t, "heal", "n3")
		wantText(t, takeStacks(t, s, job.ID).Text(false), "rank 1, stopped", "5 (n3): node lost")
	})
}

// expectation is the part of a hang case's expect.json that says where its ranks end up.
type expectation struct {
	Ranks        int
	MPI          []rig.MPI
	Outcome      string
	Kind         string
	Waiting      map[string][]int32
	MaybeOutside []int32 `json:"maybe_outside"`
}

func TestFramesAgreeWithEuStackOnEveryHang(t *testing.T) {
	files, _ := filepath.Glob(rig.Path("e2e", "hangs", "testdata", "*", "expect.json"))
	if len(files) == 0 {
		t.Fatal("there are no hang cases")
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		name, want := filepath.Base(filepath.Dir(file)), decode[expectation](t, string(text))
		if want.Outcome != "hang" || want.Kind == "stuck_in_launcher" { // which has no rank left
			continue
		}
		calls := map[string]string{}
		for call, ranks := range want.Waiting {
			calls[call] = rankset.Of(ranks...).Minus(rankset.Of(want.MaybeOutside...)).String()
		}
		for _, mpi := range want.MPI {
			if !slices.Contains(rig.Both(), mpi) {
				continue // make test-cluster does not install PyTorch
			}
			t.Run(name+"/"+string(mpi), func(t *testing.T) {
				_, pids := startUnwatched(t, mpi, want.Ranks, mpi.Compile(t, rig.Case(t, name))...)
				awaitCalls(t, pids, calls)
				sampler := stacks.NewSampler(&symbols.Table{})
				wantAgreement(t, sampler, pids[0])
				wantAgreement(t, sampler, pids[len(pids)-1])
				for _, pid := range pids { // quicker than the launcher's own way
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			})
		}
	}
}
