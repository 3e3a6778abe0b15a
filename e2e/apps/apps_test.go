package apps

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	ranks      = 4
	quickStall = 6 * time.Second
)

// app is an application that Debian builds against Open MPI.
type app struct {
	name string
	// command runs it for a few seconds, or far longer than any test if endless.
	command func(t *testing.T, endless bool) []string
	// results matches the lines of its output that are the same in every run.
	results *regexp.Regexp
	// stallAfter is the threshold of its healthy run.
	stallAfter time.Duration
}

func apps() []app {
	return []app{
		{"LAMMPS", lammps, regexp.MustCompile(`(?m)^ +\d+ +[-\d.]+ +[-\d.]+ +[-\d.]+ *$`), quickStall},
		// RandomAccess computes between failed polls, which looks like waiting. On busy cores each poll
		// gives up a time slice, and a thousand of them outlast quickStall.
		{"HPCC", hpcc, regexp.MustCompile(`(?m)^(Success|HPL_[AXB]?norm\w+|HPL_RnormI|MPIRandomAccess_Errors|MPIFFT_maxErr)=.*$`), rig.Patience},
		{"HDF5", hdf5, regexp.MustCompile(`(?m)^round .*$`), quickStall},
	}
}

func length(endless bool, short, long int) string {
	if endless {
		return strconv.Itoa(long)
	}
	return strconv.Itoa(short)
}

func testdata(name string) string { return rig.Path("e2e", "apps", "testdata", name) }

func lammps(_ *testing.T, endless bool) []string {
	return rig.OpenMPI.Launch(ranks, "lmp", "-log", "none", "-var", "steps", length(endless, 400, 1e8), "-in", testdata("melt.in"))
}

// hpcc reads and writes files of fixed names in its folder.
func hpcc(_ *testing.T, endless bool) []string {
	script := `sed "s/SIZE/$1/" "$2" >hpccinf.txt && shift 2 && "$@" && cat hpccoutf.txt`
	return append([]string{"sh", "-c", script, "sh", length(endless, 320, 5000), testdata("hpccinf.txt")}, rig.OpenMPI.Launch(ranks, "hpcc")...)
}

func hdf5(t *testing.T, endless bool) []string {
	t.Helper()
	compile := exec.Command("h5pcc.openmpi", "-shlib", "-g", testdata("slabs.c"), "-o", "slabs")
	compile.Dir = t.TempDir()
	if out, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("compile the HDF5 program: %v\n%s", err, out)
	}
	return rig.OpenMPI.Launch(ranks, filepath.Join(compile.Dir, "slabs"), length(endless, 10, 1e8))
}

func TestApplications(t *testing.T) {
	s := rig.Serve(t, "--stall-after", quickStall.String())
	for _, a := range apps() {
		t.Run(a.name+" gives the same results", func(t *testing.T) { a.wantSameResults(t, s) })
		t.Run(a.name+" with a stopped rank", func(t *testing.T) { a.wantStoppedRankNamed(t, s) })
	}
}

func (a app) wantSameResults(t *testing.T, s *rig.Server) {
	t.Helper()
	command := a.command(t, false)
	results := func(p *rig.Process) []string {
		if status := p.Wait(); status != 0 {
			t.Fatalf("%s exited with status %d", a.name, status)
		}
		return a.results.FindAllString(p.Stdout(), -1)
	}
	alone := results(rig.Start(t, rig.CleanEnv(t), command...))
	run := append([]string{"run", "--name", a.name, "--stall-after", a.stallAfter.String(), "--"}, command...)
	if watched := results(s.Command(t, run...)); len(alone) < 5 || !slices.Equal(alone, watched) {
		t.Errorf("alone it gives\n%q\nand watched\n%q", alone, watched)
	}
	job := s.AwaitJob(t, a.name, func(j api.Job) bool { return j.State == wire.Completed && j.Health == api.OK })
	var page struct{ Incidents []api.Incident }
	s.Get(t, "/incidents", &page)
	if i := slices.IndexFunc(page.Incidents, func(in api.Incident) bool { return in.JobID == job.ID }); i >= 0 {
		t.Errorf("a healthy run had an incident: %+v", page.Incidents[i])
	}
	if v := s.Verdict(t, job.ID); job.Size != ranks || v.Source != wire.FromProbe {
		t.Errorf("%d ranks were seen, by way of %q", job.Size, v.Source)
	}
}

func (a app) wantStoppedRankNamed(t *testing.T, s *rig.Server) {
	t.Helper()
	name, victim, delay := a.name+" stopped", rand.IntN(ranks), rand.N(3*time.Second)
	s.Run(t, name, a.command(t, true)...)
	job := s.AwaitJob(t, name, func(j api.Job) bool { return j.Size == ranks })
	pid := s.PID(t, job.ID, victim)
	time.Sleep(delay) // the random moment
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(os.NewSyscallError("stop the rank", err))
	}
	v := s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool { return v.Health.Alarming() && v.Culprits.Has(int32(victim)) })
	t.Logf("rank %d, stopped after %v: %s", victim, delay, v.Summary)
	if v.Culprits.String() != fmt.Sprint(victim) || v.Proved {
		t.Errorf("blames %q, proved %t", v.Culprits, v.Proved)
	}
}
