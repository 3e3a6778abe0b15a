//go:build cluster

package hangs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

// memoryCgroup makes one with a limit and no swap, and returns the file by which a process joins it.
func memoryCgroup(t *testing.T, mib int) string {
	own, err := os.ReadFile("/proc/self/cgroup")
	parent, limits := "/sys/fs/cgroup", map[string]int{"memory.max": mib << 20, "memory.swap.max": 0}
	if v1 := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(own); v1 != nil {
		parent, limits = parent+"/memory"+string(v1[1]), map[string]int{"memory.limit_in_bytes": mib << 20, "memory.swappiness": 0}
	}
	folder := filepath.Join(parent, fmt.Sprint("rankwatch-test-", os.Getpid()))
	err = errors.Join(err, os.Mkdir(folder, 0o700))
	for name, value := range limits {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), fmt.Append(nil, value), 0o600))
	}
	t.Cleanup(func() {
		rig.Eventually(t, "the cgroup to empty", func() (bool, any) {
			err := os.RemoveAll(folder)
			return err == nil, err
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, "cgroup.procs")
}

func TestTheOutOfMemoryKiller(t *testing.T) {
	s, mpi := serve(t), rig.OpenMPI
	join := []string{"sh", "-c", `echo $$ >"$0" && exec "$@"`, memoryCgroup(t, 500)}
	s.Run(t, "leak", append(join, mpi.Launch(3, append(mpi.Compile(t, "testdata/dies.c"), "memory", "1", "2")...)...)...).Wait()
	v := s.Verdict(t, s.AwaitJob(t, "leak", crashed).ID)
	if v.Culprits.String() != "1" || v.Crash.Cause != api.ByMemory || v.Crash.LimitMiB != 500 {
		t.Fatalf("%s %+v", v.Summary, v.Crash)
	}
	if curve := v.Crash.Memory; len(curve) < 2 || curve[len(curve)-1].MiB <= curve[0].MiB {
		t.Errorf("its memory went %v", curve)
	}
}
