//go:build cluster

package hangs

import (
	"slices"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestSlowCases(t *testing.T) { runCases(t, func(c hangCase) bool { return !c.quick() }) }

func TestStragglerIsAFindingAndNoAlarm(t *testing.T) {
	s := serve(t)
	mpi := rig.OpenMPI
	s.Run(t, "uneven", mpi.Launch(3, append(mpi.Compile(t, "testdata/steady.c"), "2")...)...)
	job := s.AwaitJob(t, "uneven", nil)
	isStraggler := func(f api.Finding) bool { return f.Kind == api.Straggler }
	v := s.AwaitVerdict(t, job.ID, func(v api.Verdict) bool { return slices.ContainsFunc(v.Findings, isStraggler) })
	if f := v.Findings[slices.IndexFunc(v.Findings, isStraggler)]; v.Health != api.OK || f.Ranks.String() != "2" || f.Share < 0.4 {
		t.Errorf("%s, with the finding %+v", v.Health, f)
	}
}

func TestProgramWithoutMPIIsIdleUnlessItAsks(t *testing.T) {
	s := serve(t)
	s.Run(t, "idle", rig.MPICH.Launch(2, "sleep", "600")...)
	s.Command(t, append([]string{"run", "--name", "asks", "--stall-after", "5s", "--"}, rig.MPICH.Launch(2, "sleep", "600")...)...)
	v := s.AwaitVerdict(t, s.AwaitJob(t, "asks", nil).ID, func(v api.Verdict) bool { return v.Health.Alarming() })
	if v.Kind != api.Silence || v.Proved {
		t.Errorf("%s, proved %t: %s", v.Kind, v.Proved, v.Summary)
	}
	job := s.AwaitJob(t, "idle", func(j api.Job) bool { return j.Idle })
	if job.Health != api.OK || job.IncidentID != 0 || !strings.Contains(job.Summary, "asleep") {
		t.Errorf("%s: %s", job.Health, job.Summary)
	}
}
