package probe_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// envRole makes the test binary play a part of rankwatch.
const envRole = "PROBE_TEST_ROLE"

// envLibrary names the probe to that part, which must not load it itself.
const envLibrary = "PROBE_TEST_LIBRARY"

func TestMain(m *testing.M) {
	switch os.Getenv(envRole) {
	case "exec":
		library := os.Getenv(envLibrary)
		_ = os.Setenv("LD_PRELOAD", library) // the name is valid
		fmt.Println(probe.Exec(library, os.Args[1], os.Args[1:], os.Environ()))
	case "collect":
		collect(os.Getenv(probe.EnvDir))
	default:
		m.Run()
	}
}

// collect is the least that a collector does. It logs its pid and its preload.
func collect(folder string) {
	lock, err := probe.Lock(folder)
	if err != nil {
		return
	}
	defer lock.Release()
	log, err := os.OpenFile(folder+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	fmt.Fprintln(log, os.Getpid(), os.Getenv("LD_PRELOAD"))
	for paths := probe.List(folder); len(paths) > 0; paths = probe.List(folder) {
		time.Sleep(20 * time.Millisecond)
		if page, err := probe.Open(paths[0]); err == nil {
			if page.Finished() {
				_ = os.Remove(paths[0])
			}
			_ = page.Close()
		}
	}
}

func testBinary(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	must(t, err)
	return path
}

func (j *job) withCollector() *job {
	return j.with(envRole+"=collect", probe.EnvBin+"="+testBinary(j.t))
}

// collector waits for the nth collector, and returns its pid.
func (j *job) collector(n int) int {
	j.t.Helper()
	var lines []string
	j.until(fmt.Sprint("collector ", n, " runs"), func() bool {
		log, _ := os.ReadFile(j.folder + ".log")
		lines = strings.Split(string(log), "\n")
		return len(lines) > n
	})
	pid, err := strconv.Atoi(strings.TrimSpace(lines[n-1])) // which also shows that it has no preload
	must(j.t, err)
	return pid
}

func (j *job) awaitNothingLeft() {
	j.t.Helper()
	j.until("the folder is gone", func() bool {
		_, err := os.Stat(j.folder)
		return err != nil
	})
}

func TestCollectorIsStartedRestartedAndWoken(t *testing.T) {
	j := newJob(t, "dash", "-c", "exec 7<&0; for i in 0 1 2; do PMI_RANK=$i cat <&7 & done; wait").withCollector()
	stdin := j.feed()
	first := j.start().collector(1)
	inherited, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/7", first))
	output, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/1", first))
	same(t, "descriptors", [2]any{strings.HasPrefix(inherited, "pipe"), output}, [2]any{false, os.DevNull})

	must(t, syscall.Kill(first, syscall.SIGKILL))
	second, err := procfs.NewProc(j.collector(2))
	must(t, err)
	stopped := func() bool {
		stat, err := second.Stat()
		return err == nil && stat.State == "T"
	}
	must(t, syscall.Kill(second.PID, syscall.SIGSTOP))
	j.until("it has stopped", stopped)
	j.until("it is woken", func() bool { return !stopped() })

	must(t, stdin.Close())
	j.wait()
	j.awaitNothingLeft()
}

func TestShortRankIsCollectedToo(t *testing.T) {
	j := newRank(t, "true").withCollector()
	j.start().wait()
	j.collector(1)
	j.awaitNothingLeft()
}

func TestRankUnderSlurmLingers(t *testing.T) {
	j := newRank(t, "echo last; exit 6").with("SLURM_JOB_ID=1", probe.EnvBin+"=/bin/true")
	page := j.start().page()
	j.until("it lingers", func() bool { return snapshot(t, page).Lingering })
	ring, _ := rings(t, page)
	same(t, "ring", ring, probe.Ring{Captured: true, Written: 5, Closed: true, Route: probe.Relayed})
	same(t, "end", [2]any{snapshot(t, page).State, snapshot(t, page).Exit}, [2]any{wire.ProcExited, uint8(6)})
	must(t, page.Release())
	same(t, "status", j.wait(), 6)
}

func TestReleaseLeavesALatePage(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "job")
	lock, err := probe.Lock(folder)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, "1-1.page"), nil, 0o600))
	lock.Release()
	same(t, "pages left", len(probe.List(folder)), 1)
}
