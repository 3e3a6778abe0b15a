package run

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func TestWhatReachesTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, mpi := range rig.Both() {
		t.Run("a short job under "+string(mpi), func(t *testing.T) { shortJob(t, s, mpi) })
	}
	for name, test := range map[string]func(*testing.T, *site){
		"a rank that reads while one polls":  readerAndPoller,
		"a program with no MPI":              noMPI,
		"two launches":                       twoLaunches,
		"a displaced probe":                  displacedProbe,
		"a static program":                   staticProgram,
		"a site's CA":                        siteCA,
		"Open MPI over a remote shell":       remoteShell,
		"a page that is destroyed":           destroyedPage,
		"a wait that outlasts its collector": restartedCollector,
		"run after the launcher":             runAsRank,
		"output left alone":                  outputOff,
		"a cancelled job":                    cancelledJob,
		"a hang that is killed":              killedHang,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func shortJob(t *testing.T, s *site, mpi rig.MPI) {
	j := s.run(t, append([]string{"FI_MY_SECRET=x"}, mpi.Launch(3, s.hello[mpi])...)...)
	j.finish(0)
	j.await(func(job api.Job) bool { return job.State == wire.Completed && job.Size == 3 })
	node := j.awaitNode("the last frame", func(n diagnose.Node) bool { return n.Frame.Final })
	if len(node.Frame.Ranks) != 3 || node.Library == "" || node.Settings["UCX_TLS"] != "self,sm" || node.Settings["FI_MY_SECRET"] != "" {
		t.Errorf("the node is %+v", node)
	}
	for rank, beat := range node.Frame.Ranks {
		if beat.State != wire.ProcExited || beat.Exit != 0 || beat.Phase != wire.Finalized {
			t.Errorf("rank %d ended as %+v", rank, beat)
		}
		j.awaitStored(rank, "stdout", fmt.Sprintf("hello from %d\n", rank))
		j.awaitStored(rank, "stderr", fmt.Sprintf("complaint from %d\n", rank))
	}
}

func readerAndPoller(t *testing.T, s *site) {
	j := s.run(t, rig.MPICH.Launch(2, s.hello[rig.MPICH], "wait")...)
	j.awaitNode("rank 0 to read and rank 1 to poll", func(n diagnose.Node) bool {
		ranks := n.Frame.Ranks
		if len(ranks) != 2 || ranks[0].Detail == nil || !ranks[0].Detail.Full {
			return false
		}
		reader, poller := ranks[0].Detail.Threads[0], ranks[1]
		return reader.Syscall == "read" && reader.Target == "stdin" && ranks[0].SinceFileIO > time.Second &&
			poller.Call == "MPI_Test" && poller.Polling && poller.For > time.Second && filepath.Base(poller.Site.File) == "hello.c"
	})
	j.answer()
	j.finish(0)
}

func noMPI(t *testing.T, s *site) {
	const script = `echo "step 4$PMI_RANK"; until [ -e stop ]; do sleep 0.1; done; exit $PMI_RANK`
	j := s.run(t, append([]string{"--progress", `step (\d+)`, "--stall-after", "1h"}, rig.MPICH.Launch(2, "sh", "-c", script)...)...)
	j.awaitNode("both steps", func(n diagnose.Node) bool {
		return len(n.Frame.Ranks) == 2 && n.Frame.Ranks[0].Step == 40 && n.Frame.Ranks[1].Step == 41
	})
	var own bool
	err := s.db.QueryRow(t.Context(), `SELECT stall_after = '1 hour' FROM jobs WHERE name = $1`, t.Name()).Scan(&own)
	if err != nil || !own {
		t.Errorf("the job's threshold was not kept: %v", err)
	}
	j.stop()
	j.finish(1)
	j.awaitNode("rank 1 to fail", func(n diagnose.Node) bool { return n.Frame.Final && n.Frame.Ranks[1].Exit == 1 })
}

func twoLaunches(t *testing.T, s *site) {
	launcher := func(ranks int) string { return strings.Join(rig.MPICH.Launch(ranks, s.hello[rig.MPICH]), " ") }
	j := s.run(t, "sh", "-c", launcher(1)+" & "+launcher(2)+"; wait; "+launcher(2))
	j.finish(0)
	id := j.await(nil).ID
	rig.Eventually(t, "three launches", func() (bool, any) {
		var page api.LaunchPage
		s.Get(t, fmt.Sprintf("/jobs/%d/launches", id), &page)
		launches := page.Launches
		return len(launches) == 3 && launches[0].Size+launches[1].Size+launches[2].Size == 5, launches
	})
}

func displacedProbe(t *testing.T, s *site) {
	displace := []string{"-genv", "LD_PRELOAD", "libm.so.6"}
	t.Run("alone", func(t *testing.T) {
		j := s.run(t, rig.MPICH.Launch(2, append(displace, s.hello[rig.MPICH], "wait")...)...)
		j.awaitNode("heartbeats and a note", func(n diagnose.Node) bool {
			return n.Source == wire.FromProcess && strings.Contains(n.Note, "rankwatch exec") &&
				len(n.Frame.Ranks) == 2 && n.Frame.Ranks[0].State == wire.ProcSleeping
		})
		j.answer()
		j.finish(0)
	})
	t.Run("with exec", func(t *testing.T) {
		j := s.run(t, rig.MPICH.Launch(2, append(displace, rig.Binary(t), "exec", s.hello[rig.MPICH])...)...)
		j.finish(0)
		j.awaitNode("MPI detail", func(n diagnose.Node) bool { return n.Source == wire.FromProbe && n.Note == "" && n.Library != "" })
	})
}

func staticProgram(t *testing.T, s *site) {
	program := filepath.Join(t.TempDir(), "static")
	if out, err := exec.Command("cc", "-static", "testdata/static.c", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, command := range map[string][]string{"alone": {program}, "with exec": {rig.Binary(t), "exec", program}} {
		t.Run(name, func(t *testing.T) {
			j := s.run(t, rig.OpenMPI.Launch(2, command...)...)
			j.awaitNode("heartbeats and a note", func(n diagnose.Node) bool {
				return n.Source == wire.FromProcess && strings.Contains(n.Note, "statically") && len(n.Frame.Ranks) == 2
			})
			if len(command) > 1 {
				j.awaitStored(1, "stdout", "static\n")
			}
			j.stop()
			j.finish(0)
		})
	}
}

// The remote shell is a script that, like ssh, starts from an empty environment.
func remoteShell(t *testing.T, s *site) {
	shell := filepath.Join(t.TempDir(), "shell")
	if err := os.WriteFile(shell, []byte("touch used; shift; exec env -i PATH=\"$PATH\" sh -c \"$*\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	j := s.run(t, rig.OpenMPI.Launch(1, "--mca", "plm_rsh_agent", "sh "+shell, "-H", "127.0.0.2", s.hello[rig.OpenMPI])...)
	j.finish(0)
	j.awaitStored(0, "stdout", "hello from 0\n")
	if _, err := os.Stat(filepath.Join(j.Cmd.Dir, "used")); err != nil {
		t.Errorf("the rank was started without the shell: %v", err)
	}
}

func destroyedPage(t *testing.T, s *site) {
	j := s.run(t, rig.MPICH.Launch(1, "sh", "-c", "echo ready; "+untilStopped+"; echo done")...)
	j.awaitStored(0, "stdout", "ready\n")
	pages, _ := filepath.Glob(filepath.Join(j.local, "*", "*.page"))
	if len(pages) != 1 {
		t.Fatalf("the pages are %q", pages)
	}
	page, err := os.OpenFile(pages[0], os.O_WRONLY, 0)
	if err == nil {
		_, err = page.WriteString("garbage!")
	}
	if err := errors.Join(err, page.Close()); err != nil {
		t.Fatal(err)
	}
	j.awaitNode("heartbeats and a note", func(n diagnose.Node) bool {
		return strings.Contains(n.Note, "overwritten") && !n.Frame.Ranks[0].State.Gone()
	})
	j.stop()
	if j.finish(0); j.Stdout() != "ready\ndone\n" {
		t.Error("the output differs")
	}
}

func restartedCollector(t *testing.T, s *site) {
	const long = 7 * time.Second
	j := s.run(t, rig.MPICH.Launch(2, s.hello[rig.MPICH], "wait")...)
	j.awaitNode("a long wait", func(n diagnose.Node) bool { return len(n.Frame.Ranks) == 2 && n.Frame.Ranks[1].For > long })
	for _, pid := range j.Descendants() {
		if args := proc.Cmdline(pid); slices.Contains(args, "collect") {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	rig.Eventually(t, "the next collector", func() (bool, any) {
		const query = `SELECT count(*) FROM latest_frames JOIN launch_nodes n ON n.id = node_id WHERE n.launch_id = $1`
		var collectors int
		err := s.db.QueryRow(t.Context(), query, j.await(nil).LaunchID).Scan(&collectors)
		return collectors > 1, err
	})
	after := j.awaitNode("its frame", func(diagnose.Node) bool { return true })
	// A collector that began anew would have seen the wait for a second a frame.
	if waited := after.Frame.Ranks[1].For; waited < time.Duration(after.Frame.Seq+1)*time.Second {
		t.Errorf("the wait is %v old in frame %d", waited, after.Frame.Seq)
	}
	j.answer()
	j.finish(0)
}

func runAsRank(t *testing.T, s *site) {
	j := s.run(t, rig.MPICH.Launch(2, rig.Binary(t), "run", "--", s.hello[rig.MPICH])...)
	j.finish(0)
	j.awaitNode("both ranks in one launch", func(n diagnose.Node) bool { return n.Frame.Final && len(n.Frame.Ranks) == 2 })
}

func outputOff(t *testing.T, s *site) {
	j := s.run(t, append([]string{"RANKWATCH_OUTPUT=off"}, rig.MPICH.Launch(1, "sh", "-c", "$0; true", s.hello[rig.MPICH])...)...)
	j.awaitNode("the last frame", func(n diagnose.Node) bool { return n.Frame.Final && n.Source == wire.FromProbe })
	j.finish(0)
	if stored := s.Output(t, j.await(nil).ID, 0, "stdout"); stored != "" || !strings.HasPrefix(j.Stdout(), "hello from 0\n") {
		t.Errorf("%q is stored", stored)
	}
}

func cancelledJob(t *testing.T, s *site) {
	const script = `trap 'echo last words; exit 1' TERM; echo ready; ` + untilStopped
	j := s.run(t, rig.OpenMPI.Launch(1, "sh", "-c", script)...)
	j.awaitStored(0, "stdout", "ready\n")
	// As a scheduler does, but for the launcher, which would kill the rank before it speaks.
	for _, pid := range j.Descendants() {
		if args := proc.Cmdline(pid); len(args) > 0 && !identity.IsLauncher(args[0]) && pid != j.Cmd.Process.Pid {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
	j.finish(1)
	j.awaitStored(0, "stdout", "ready\nlast words\n")
}

func killedHang(t *testing.T, s *site) {
	program := rig.OpenMPI.Compile(t, rig.Case(t, "skipped-allreduce"))
	// Under a script, which would leave its launcher running if only it were ended.
	j := s.run(t, "--on-hang=kill", "sh", "-c", untilStopped+"; "+strings.Join(rig.OpenMPI.Launch(4, program...), " ")+"; echo after")
	// The hang is not on the first page of the job's launches.
	const earlier = `INSERT INTO launches (job_id, key, ended_at) SELECT $1, n, now() FROM generate_series(1, 250) n`
	if _, err := s.db.Exec(t.Context(), earlier, j.await(nil).ID); err != nil {
		t.Fatal(err)
	}
	j.stop()
	j.finish(launch.StatusHung)
	if !strings.Contains(j.Stderr(), "rankwatch: hung: ") || strings.Contains(j.Stdout(), "after") {
		t.Error("the verdict is not printed, or the script went on")
	}
	j.await(func(job api.Job) bool { return job.State == wire.Cancelled })
}
