package collector

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	settle = 5 * time.Second
	window = 30 * time.Second
	// Much is read less often as a job gets older, up to this age.
	mature = 4 * time.Minute
)

var ranks = flag.Int("ranks", 128, "simulated ranks on the node")

func BenchmarkCollector(b *testing.B) {
	server := rig.Serve(b, "--stall-after", "1h")
	job := server.Run(b, "ranks", rig.MPICH.Launch(*ranks, simulatedRank(b))...)
	rig.Eventually(b, "all ranks to start", func() (bool, any) { return strings.Count(job.Stdout(), "ready") == *ranks, nil })
	server.AwaitVerdict(b, server.AwaitJob(b, "ranks", nil).ID, func(v api.Verdict) bool { return v.Source == wire.FromProbe })
	collector, forwarders := find(b, job)

	b.ReportMetric(percentOfCore(b, collector), "%core-young")
	time.Sleep(mature - 2*settle - window)
	b.ReportMetric(percentOfCore(b, collector), "%core-advancing")
	touch(b, job, "still")
	time.Sleep(window)
	b.ReportMetric(percentOfCore(b, collector), "%core-still")
	status, err := collector.NewStatus()
	check(b, err)
	threads, err := procfs.AllThreads(collector.PID)
	check(b, err)
	b.ReportMetric(float64(len(threads)), "threads")
	b.ReportMetric(float64(status.VmHWM)/1e6, "MB-peak")
	b.ReportMetric(float64(status.RssAnon)/1e6, "MB-own")
	b.ReportMetric(float64(pageBytes(b, collector)+forwarderBytes(b, forwarders))/float64(*ranks)/1e6, "MB/rank")
	b.ReportMetric(0, "ns/op")
	touch(b, job, "stop")
	job.Wait()
}

func simulatedRank(b *testing.B) string {
	b.Helper()
	dir := b.TempDir()
	library, program := filepath.Join(dir, "libmpi.so"), filepath.Join(dir, "app")
	check(b, exec.Command("gcc", "-DLIBRARY", "-shared", "-fPIC", "-o", library, "testdata/ranks.c").Run())
	check(b, exec.Command("gcc", "-g", "-o", program, "testdata/ranks.c", library).Run())
	return program
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func touch(b *testing.B, job *rig.Process, name string) {
	b.Helper()
	check(b, os.WriteFile(filepath.Join(job.Cmd.Dir, name), nil, 0o600))
}

func find(b *testing.B, job *rig.Process) (collector procfs.Proc, forwarders []procfs.Proc) {
	b.Helper()
	for _, pid := range job.Descendants() {
		process, _ := procfs.NewProc(pid) // one that has gone has no command line
		switch args, _ := process.CmdLine(); {
		case len(args) == 2 && args[1] == "collect":
			collector = process
		case len(args) > 0 && args[0] == "rankwatch-fwd":
			forwarders = append(forwarders, process)
		}
	}
	if collector.PID == 0 || len(forwarders) != *ranks {
		b.Fatalf("found collector %d and %d forwarders", collector.PID, len(forwarders))
	}
	return collector, forwarders
}

// percentOfCore uses the scheduler's count, as ticks are too coarse for so little.
func percentOfCore(b *testing.B, process procfs.Proc) float64 {
	b.Helper()
	used := func() (total time.Duration) {
		threads, err := procfs.AllThreads(process.PID)
		check(b, err)
		for _, thread := range threads {
			stat, err := thread.Schedstat()
			check(b, err)
			total += time.Duration(stat.RunningNanoseconds)
		}
		return total
	}
	time.Sleep(settle)
	before := used()
	time.Sleep(window)
	return 100 * float64(used()-before) / float64(window)
}

func pageBytes(b *testing.B, collector procfs.Proc) (total uint64) {
	b.Helper()
	environ, err := collector.Environ()
	check(b, err)
	for _, page := range probe.List(identity.Parse(environ)[probe.EnvDir]) {
		var stat syscall.Stat_t
		check(b, syscall.Stat(page, &stat))
		total += uint64(stat.Blocks) * 512
	}
	return total
}

func forwarderBytes(b *testing.B, forwarders []procfs.Proc) (total uint64) {
	b.Helper()
	for _, forwarder := range forwarders {
		memory, err := forwarder.ProcSMapsRollup()
		check(b, err)
		status, err := forwarder.NewStatus()
		check(b, err)
		total += memory.Pss + status.VmPTE
	}
	return total
}
