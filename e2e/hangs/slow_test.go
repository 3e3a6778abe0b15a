//go:build cluster

package hangs

import (
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func TestSlowCases(t *testing.T) { runCases(t, func(c hangCase) bool { return !c.quick() }) }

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

func TestTheOutOfMemoryKiller(t *testing.T) {
	s, mpi := serve(t), rig.OpenMPI
	join := rig.InMemory(t, 500, false)
	s.Run(t, "leak", append(join, mpi.Launch(3, append(mpi.Compile(t, "testdata/dies.c"), "memory", "1", "2")...)...)...).Wait()
	v := s.Verdict(t, s.AwaitJob(t, "leak", crashed).ID)
	if v.Culprits.String() != "1" || v.Crash.Cause != api.ByMemory || v.Crash.LimitMiB != 500 {
		t.Fatalf("%s %+v", v.Summary, v.Crash)
	}
	if curve := v.Crash.Memory; len(curve) < 2 || curve[len(curve)-1].MiB <= curve[0].MiB {
		t.Errorf("its memory went %v", curve)
	}
}
