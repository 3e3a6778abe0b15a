package hangs

import (
	"flag"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

var everyMPI = flag.Bool("every-mpi", false, "run every case on each of its MPIs, not on one")

// basic cases always run on both MPIs.
func (c hangCase) basic() bool {
	return slices.Contains([]string{"skipped-allreduce", "stopped-rank", "healthy-rapid-bcast", "healthy-long-compute", "python-exception"}, c.name)
}

// quick cases need not wait for a threshold.
func (c hangCase) quick() bool {
	return c.basic() || c.Outcome == "crash" || c.Proved != nil && *c.Proved
}

// runCases runs the chosen cases, most of them on one MPI, taken in turn.
func runCases(t *testing.T, chosen func(hangCase) bool) {
	t.Helper()
	s := serve(t)
	for i, c := range readCases(t) {
		for j, mpi := range c.MPI {
			if mpi != gloo && chosen(c) && (c.basic() || *everyMPI || j == i%len(c.MPI)) {
				c.run(t, s, mpi)
			}
		}
	}
}

func TestQuickCases(t *testing.T) { runCases(t, hangCase.quick) }

func TestIncidentResolvesAndOpensAgainAndOutlivesItsJob(t *testing.T) {
	s := serve(t)
	mpi := rig.OpenMPI
	process := s.Run(t, "steady", mpi.Launch(3, mpi.Compile(t, "testdata/steady.c")...)...)
	job := s.AwaitJob(t, "steady", func(j api.Job) bool { return j.Health == api.OK })
	rig.Eventually(t, "the first steps", func() (bool, any) {
		return strings.Contains(process.Stdout(), "rank 2 step 3") && strings.Contains(process.Stdout(), "rank 1 step 3"), process.Stdout()
	})
	signal := func(rank int, signal syscall.Signal) {
		if err := syscall.Kill(s.PID(t, job.ID, rank), signal); err != nil {
			t.Fatal(err)
		}
	}
	blames := func(rank string) func(api.Verdict) bool {
		return func(v api.Verdict) bool { return v.Health == api.Stalled && v.Culprits.String() == rank }
	}

	signal(1, syscall.SIGSTOP)
	v := s.AwaitVerdict(t, job.ID, blames("1"))
	if lines := v.Roles[0].LastOutput; len(lines) == 0 || !strings.HasPrefix(lines[0], "rank 1 step") || v.NextStep == "" {
		t.Errorf("the verdict lacks the culprit's last output or a next step: %+v", v)
	}
	signal(1, syscall.SIGCONT)
	s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool { return v.Health == api.OK })
	signal(2, syscall.SIGSTOP)
	s.AwaitVerdict(t, job.ID, blames("2"))
	// SIGKILL, because a launcher that is asked to stop first lets its ranks run on.
	signal(2, syscall.SIGKILL)
	process.Wait()

	var incidents struct{ Incidents []api.Incident }
	rig.Eventually(t, "both incidents to be resolved", func() (bool, any) {
		s.Get(t, "/incidents", &incidents)
		return len(incidents.Incidents) == 2 && incidents.Incidents[0].ResolvedAt != nil, incidents
	})
	if last, first := incidents.Incidents[0], incidents.Incidents[1]; first.Resolution != "recovered" || last.Resolution != "ended" {
		t.Errorf("the incidents were resolved as %q and %q", first.Resolution, last.Resolution)
	}
	s.AwaitJob(t, "steady", func(j api.Job) bool { return j.State == wire.Failed })
	if v := s.Verdict(t, job.ID); !blames("2")(v) || !strings.Contains(v.Summary, "stopped by a signal") {
		t.Errorf("the killed job did not keep its verdict: %s: %s", v.Health, v.Summary)
	}
}
