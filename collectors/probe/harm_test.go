package probe_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// outcome is what the owner of a job sees.
type outcome struct {
	Status         int
	Stdout, Stderr string
}

func (j *job) outcome() outcome {
	j.t.Helper()
	return outcome{j.start().wait(), j.stdout.String(), j.stderr.String()}
}

// bothWays runs a script with the probe and without, wants the same of each, and
// returns the watched job. In the script, `rank` starts a program as a rank.
func bothWays(t *testing.T, script string, want outcome) *job {
	t.Helper()
	script = `rank() { PMI_RANK=0 "$@"; }; ` + script
	same(t, "unwatched", newJob(t, "bash", "-c", script).with("LD_PRELOAD=").outcome(), want)
	j := newJob(t, "bash", "-c", script)
	same(t, "watched", j.outcome(), want)
	return j
}

func habits(t *testing.T) string {
	t.Helper()
	return compile(t, []string{"gcc"}, "habits.c")
}

func TestHabitsComeOutAsTheyDoUnwatched(t *testing.T) {
	const fourWriters = `for c in a b c d; do rank $APP writes_lines $c & done`
	app := "APP=" + habits(t) + "; "
	for name, c := range map[string]struct {
		script string
		want   outcome
		ranks  int
	}{
		"a full disk": {`rank $APP checks_writes >/dev/full`, outcome{3, "", "line 0: No space left on device\n"}, 1},
		"a file that may not grow": {
			`head -c 2048000 /dev/zero >out; trap '' XFSZ; ulimit -f 2001; rank $APP checks_writes >>out`,
			outcome{3, "", "line 113: File too large\n"}, 1,
		},
		"a file as a file":  {`rank $APP treats_stdout_as_a_file >out; cat out`, outcome{0, "count=1\nbody\n", "failed 0, size 13, at 17\n"}, 1},
		"appended lines":    {fourWriters + ` >>out; wait; sort out | uniq -c | cut -c1-9`, outcome{0, "   5000 a\n   5000 b\n   5000 c\n   5000 d\n", ""}, 4},
		"lines in one pipe": {`{ ` + fourWriters + `; wait; } | sort | uniq -c | cut -c1-9`, outcome{0, "   5000 a\n   5000 b\n   5000 c\n   5000 d\n", ""}, 4},
		"a subreaper":       {`$APP subreaper`, outcome{0, "reaped 1\n", ""}, 1},
		"one after another": {`for i in 1 2 3 4 5; do rank /bin/echo $i; echo and; done`, outcome{0, "1\nand\n2\nand\n3\nand\n4\nand\n5\nand\n", ""}, 5},
		"a reader of one stream at a time": {
			`mkfifo out err; rank sh -c 'seq 30000 >&2; exec 2>&-; echo done' >out 2>err & exec 3<out; tail -n 1 err; cat <&3`,
			outcome{0, "30000\ndone\n", ""}, 1,
		},
		"a probe that is removed": {`rank sh -c 'rm -f librankwatch*; exec /bin/echo still'`, outcome{0, "still\n", ""}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, "ranks", len(bothWays(t, app+c.script, c.want).open()), c.ranks)
		})
	}
}

func TestProgramOfAnotherLibraryStarts(t *testing.T) {
	j := bothWays(t, "rank "+compile(t, []string{"musl-gcc"}, "habits.c")+" greets", outcome{5, "hello\n", ""})
	page := j.finishedPage()
	stdout, _ := recorded(t, page, wire.Stdout)
	same(t, "recorded, and what is known of MPI", [2]any{stdout, snapshot(t, page).Phase}, [2]any{"hello\n", wire.Unseen})
}

func TestFileIsReadBackUnlessItIsShared(t *testing.T) {
	page := bothWays(t, `echo earlier >out; rank /bin/echo mine >>out; echo later >>out; cat out`, outcome{0, "earlier\nmine\nlater\n", ""}).finishedPage()
	stdout, _ := recorded(t, page, wire.Stdout)
	ring, _ := rings(t, page)
	same(t, "alone", [2]any{stdout, ring.Route}, [2]any{"mine\n", probe.File})

	j := newJob(t, "bash", "-c", `for i in 0 1; do PMI_RANK=$i sh -c 'read _ <&3; echo $PMI_RANK' & done 3<&0 >out; wait; sort out`)
	stdin := j.feed()
	j.start().until("both know of the other", func() bool {
		shared := 0
		for _, page := range j.open() {
			if ring, _ := rings(t, page); ring.Route == probe.SharedFile {
				shared++
			}
		}
		return shared == 2
	})
	must(t, stdin.Close())
	same(t, "status and file", [2]any{j.wait(), j.stdout.String()}, [2]any{0, "0\n1\n"})
	for _, page := range j.open() {
		stdout, _ := recorded(t, page, wire.Stdout)
		same(t, "recorded of a shared file", stdout, "")
	}
}

// The helpers are stopped, so the words can have arrived only if the rank waited for them.
func TestMPILastWordsGoBeforeTheAbort(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		scenes := m.scenes(t)
		for scene, words := range map[string]string{"aborts": "FATAL: no mesh", "fails": "Invalid rank"} {
			if scene == "fails" && m.name != "mpich" {
				continue // Open MPI has its launcher print this
			}
			fifo := filepath.Join(t.TempDir(), "stderr")
			must(t, syscall.Mkfifo(fifo, 0o600))
			reader, err := unix.Open(fifo, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			must(t, err)
			defer unix.Close(reader)
			j := m.launch(t, 1, "sh", "-c", `LD_PRELOAD=$PROBE exec "$0" "$1" 2>"$2"`, scenes, scene, fifo)
			j.with("LD_PRELOAD=", "PROBE="+j.library).start().until("it is ready", func() bool { return strings.Contains(j.stdout.String(), "ready") })
			rank := snapshot(t, j.page())
			must(t, syscall.Kill(rank.ForwarderPID, syscall.SIGSTOP))
			must(t, syscall.Kill(rank.RelayPID, syscall.SIGSTOP))
			must(t, os.WriteFile(filepath.Join(j.Dir, "go"), nil, 0o600))
			j.until("the rank has gone", func() bool { return snapshot(t, j.page()).State.Gone() })
			buffer := make([]byte, 64<<10)
			size, _ := unix.Read(reader, buffer)
			if said := string(buffer[:max(size, 0)]); !strings.Contains(said, words) {
				t.Errorf("by the time that it %s, its reader has only %q", scene, said)
			}
			_ = syscall.Kill(rank.RelayPID, syscall.SIGCONT) // they may have left
			_ = syscall.Kill(rank.ForwarderPID, syscall.SIGCONT)
			j.wait()
		}
	})
}

func TestMPIProgramMayChangeItsEnvironment(t *testing.T) {
	eachMPI(t, func(t *testing.T, m mpi) {
		j := m.launch(t, 1, "env", "MALLOC_PERTURB_=165", "SLURM_JOB_ID=1", m.scenes(t), "clears_environment")
		same(t, "outcome", j.outcome(), outcome{})
	})
}

func TestTightLimitsLeaveTheRankUnwatched(t *testing.T) {
	for limit, named := range map[string]string{"-v 600000": "ulimit -v", "-d 100000": "ulimit -d"} {
		t.Run(limit, func(t *testing.T) {
			// A hook that notes what it is told.
			const hook = `printf '#!/bin/sh\necho "$@" >>told\n' >hook; chmod +x hook; export RANKWATCH_HOOK=$PWD/hook; `
			j := bothWays(t, hook+"ulimit "+limit+"; for i in 0 1; do PMI_RANK=$i sh -c '/bin/echo out'; done", outcome{0, "out\nout\n", ""})
			told, err := os.ReadFile(filepath.Join(j.Dir, "told"))
			must(t, err)
			same(t, "pages and reports", [2]int{len(j.open()), strings.Count(string(told), "--unwatched")}, [2]int{0, 1})
			if !strings.Contains(string(told), named) {
				t.Errorf("the reason is %q", told)
			}
		})
	}
}
