package hangs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func crashed(j api.Job) bool { return j.Health == api.Crashed && j.State.Over() }

func TestHowARankDies(t *testing.T) {
	s := serve(t)
	dies := func(mpi rig.MPI, how string) []string {
		return mpi.Launch(3, append(mpi.Compile(t, "testdata/dies.c"), how, "1", "2")...)
	}
	for name, c := range map[string]struct {
		command []string
		says    string
	}{
		"error":     {dies(rig.MPICH, "error"), `hit a fatal MPI error in MPI_Send at dies.c:18`},
		"exit":      {dies(rig.OpenMPI, "exit"), `exited with status 3 without MPI_Finalize`},
		"quit":      {dies(rig.OpenMPI, "quit"), `exited with status 0 without MPI_Finalize`},
		"fortran":   {rig.OpenMPI.Launch(3, rig.OpenMPI.Compile(t, "testdata/dies.f90")...), `died of SIGSEGV .* at dies.f90:9`},
		"exception": {rig.OpenMPI.Launch(3, slices.Insert(rig.OpenMPI.Compile(t, "testdata/dies.py"), 1, "-m", "mpi4py")...), `ended on the exception KeyError at dies.py:5`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.Run(t, name, c.command...).Wait()
			job := s.AwaitJob(t, name, crashed)
			if !regexp.MustCompile(`^Rank 1 \S+ `+c.says).MatchString(job.Summary) || strings.Contains(job.Summary, "private") || job.IncidentID != 0 {
				t.Errorf("it says: %s", job.Summary)
			}
		})
	}
}

func TestWhyAndCheckTellOfACrash(t *testing.T) {
	s := serve(t)
	s.Run(t, "solver", rig.OpenMPI.Launch(3, append(rig.OpenMPI.Compile(t, "testdata/dies.c"), "segfault", "1", "2")...)...).Wait()
	job := s.AwaitJob(t, "solver", crashed)
	why := s.Command(t, "why")
	status := why.Wait()
	for _, part := range []string{"CRASHED", "dies.c:15", "last words of rank 1", "Stack of rank 1", api.JobURL(s.URL, job.ID)} {
		if status != 0 || !strings.Contains(why.Stdout(), part) || strings.Count(why.Stdout(), "\n") > 30 {
			t.Fatalf("why exited with %d, and should say %q on one screen:\n%s", status, part, why.Stdout())
		}
	}
	if check := s.Command(t, "check", fmt.Sprint(job.ID)); check.Wait() != 5 {
		t.Errorf("check exited with %d: %s", check.Wait(), check.Stdout())
	}
}

func TestCtrlCIsNoCrash(t *testing.T) {
	s := serve(t)
	for _, mpi := range rig.Both() {
		process := s.Run(t, string(mpi), mpi.Launch(3, append(mpi.Compile(t, "testdata/dies.c"), "never", "0", "1000000")...)...)
		rig.Eventually(t, "the first steps", func() (bool, any) { return strings.Contains(process.Stdout(), "step 3"), process.Stdout() })
		if err := process.Cmd.Process.Signal(syscall.SIGINT); err != nil {
			t.Fatal(err)
		}
		process.Wait()
		job := s.AwaitJob(t, string(mpi), func(j api.Job) bool {
			return j.State != wire.Running && j.Health != api.Unknown && strings.Contains(j.Summary, "ended")
		})
		if job.Health != api.OK {
			t.Errorf("under %s it is %s: %s", mpi, job.Health, job.Summary)
		}
	}
}

func TestAProvedHangIsWrittenOnceIntoTheJobsStderr(t *testing.T) {
	s := serve(t)
	command := rig.OpenMPI.Launch(4, rig.OpenMPI.Compile(t, rig.Case(t, "skipped-allreduce"))...)
	proved := func(j api.Job) bool { return j.Proved }
	quiet := s.Run(t, "quiet", append([]string{"env", "RANKWATCH_NOTICE=off"}, command...)...)
	s.AwaitJob(t, "quiet", proved)
	told := s.Run(t, "told", command...)
	job := s.AwaitJob(t, "told", proved)
	rig.Eventually(t, "the notice", func() (bool, any) {
		return strings.Contains(told.Stderr(), api.JobURL(s.URL, job.ID)+"\n"), told.Stderr()
	})
	told.Stop()
	if strings.Count(told.Stderr(), "This job is hung") != 1 || strings.Contains(told.Stdout()+quiet.Stdout()+quiet.Stderr(), "This job is hung") {
		t.Errorf("one job has:\n%s\nand the other:\n%s", told.Stderr(), quiet.Stderr())
	}
	for rank := range 4 {
		if kept := s.Output(t, job.ID, rank, "stderr"); strings.Contains(kept, "rankwatch") {
			t.Errorf("it passes for rank %d's own output: %s", rank, kept)
		}
	}
}
