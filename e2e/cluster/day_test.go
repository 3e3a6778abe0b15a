//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/sge"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// lull is how long each job looks hung for, in seconds: a quarter more than the default threshold.
const lull = "38"

// serialWork has no parallel runtime. Each script has one core, of Slurm's unless it starts mpirun.
func serialWork() map[string]string {
	return map[string]string{
		"idle_shell":   "sleep $T | srun bash",
		"notebook":     `srun python3 -c "import asyncio; asyncio.run(asyncio.sleep($T))"`,
		"licence_wait": `srun sh -c 'for i in $(seq $((T / 2))); do sleep 2; done'`,
		"download":     `srun sh -c 'for i in $(seq $T); do sleep 1; echo data; done | sha256sum'`,
		"farm":         "for i in 1 2 3; do srun --overlap sleep $T & done; wait",
		"lock_wait":    "flock $PWD/day.lock sleep $T & sleep 1; srun flock $PWD/day.lock true",
		"log_follower": "srun timeout $T tail -f /etc/hostname; true",
		"server":       `srun python3 -c "import socket, signal, os; signal.signal(14, lambda *_: os._exit(0)); signal.alarm($T); socket.create_server(('127.0.0.1', 0)).accept()"`,
		"serial_steps": `srun sh -c 'for i in 1 2 3 4 5 6 7 8; do echo step $i; sleep 0.3; done; sleep $T'`,
		"mpirun_sleep": "mpirun.mpich sleep $T",
	}
}

// TestAnOrdinaryDay leaves every threshold at its default, and changes no job script.
func TestAnOrdinaryDay(t *testing.T) {
	s := newSiteWith(t, "", wire.Cancel)
	s.Run(t, s.Binary, "hook", "install-probe")
	s.installHooks(t)
	day := map[rig.MPI]string{}
	for _, mpi := range rig.Both() {
		day[mpi] = s.Compile(t, mpi, "testdata/day.c", "day")
	}
	start := func(name string, scheduler wire.Scheduler, ranks int, script string) *testbed.Job {
		return s.submit(t, testbed.Spec{Name: name, Scheduler: scheduler, Ranks: ranks, Env: []string{"T=" + lull}, Script: script})
	}
	finish := func(jobs []*testbed.Job) {
		for _, job := range jobs {
			if ended := s.awaitOne(t, job, inState(wire.Completed)); ended.Size != job.Ranks || ended.Health != api.OK {
				t.Errorf("%s ended %s, with %d ranks seen: %s", job.Name, ended.Health, ended.Size, ended.Summary)
			}
		}
	}

	var running []*testbed.Job
	for name, script := range serialWork() {
		scheduler := slurm.Name
		if strings.HasPrefix(script, "mpirun") {
			scheduler = sge.Name
		}
		running = append(running, start(name, scheduler, 1, script))
	}
	hang := start("real_hang", slurm.Name, 4, "srun --mpi=pmix "+s.hang[rig.OpenMPI])
	hung := s.awaitOne(t, hang, proved)
	s.kill(t, hang)

	// Ranks that wait spin, so few of these run at once.
	launched := 0
	for _, wave := range [][]string{
		{"serial_phase", "timed_sleep", "buffered_steps", "shared_counter"},
		{"child_computes", "waits_for_input_file", "steps_then_analysis", "after_finalize"},
		{"all_compute", "slow_pipe"},
		{"overlap", "checkpoint"},
	} {
		for _, kind := range wave {
			path := testbed.Paths()[launched%len(testbed.Paths())]
			launched++
			running = append(running, start(kind, path.Scheduler, 2, fmt.Sprint(path.Launcher, " ", day[path.MPI], " ", kind, " $T")))
		}
		finish(running)
		running = nil
	}

	var page api.IncidentPage
	if s.server.Get(t, "/incidents", &page); len(page.Incidents) != 1 || page.Incidents[0].JobID != hung.ID {
		t.Errorf("want one incident, of job %d: %+v", hung.ID, page.Incidents)
	}
	t.Run("a hook for large jobs", s.hookLeavesSmallJobsOut)
}

func (s *site) installHooks(t *testing.T, flags ...string) {
	t.Helper()
	for hook, scheduler := range map[string]wire.Scheduler{"task-prolog": slurm.Name, "starter": sge.Name} {
		command := []string{"RANKWATCH_MUNGE_SOCKET=" + s.MungeSocket, s.Binary, "--server", s.server.URL, "hook", string(scheduler)}
		s.Do(t, "hook", hook, s.Write(t, hook, s.Run(t, append(command, flags...)...)))
	}
}

// hookLeavesSmallJobsOut has a limit that no one node's share of a job reaches.
func (s *site) hookLeavesSmallJobsOut(t *testing.T) {
	s.installHooks(t, "--min-cores", "4", "--users", "someone,"+testbed.User, "--exclude-partitions", "other")
	for scheduler, launcher := range map[wire.Scheduler]string{slurm.Name: "srun", sge.Name: "mpirun.mpich"} {
		for ranks, seen := range map[int]int{3: 0, 4: 4} {
			job := s.submit(t, testbed.Spec{Name: fmt.Sprint(scheduler, ranks), Scheduler: scheduler, Ranks: ranks, Script: launcher + " sleep 2"})
			ended := s.awaitOne(t, job, inState(wire.Completed))
			if ended.Watched != (seen > 0) {
				t.Errorf("%s: watched is %t", job.Name, ended.Watched)
			} else if seen > 0 {
				s.awaitRanks(t, ended, seen, api.Exited)
			}
		}
	}
}
