package probe_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// watched returns a command under the probe, and the folder of its pages.
func watched(b *testing.B, command ...string) (*exec.Cmd, string) {
	folder := must(os.MkdirTemp("/dev/shm", "rankwatch-bench-"))
	b.Cleanup(func() { _ = os.RemoveAll(folder) })
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "UCX_TLS=self,sm", probe.EnvDir+"="+folder, "LD_PRELOAD="+must(probe.Install(b.TempDir())))
	return cmd, folder
}

// sample reads the pages ten times as often as a collector does, until done is
// closed. It returns the most calls that it saw a rank make.
func sample(folder string, done <-chan struct{}) (changes uint64) {
	for {
		select {
		case <-done:
			return changes
		case <-time.After(100 * time.Millisecond):
		}
		for _, path := range probe.List(folder) {
			if page, err := probe.Open(path); err == nil {
				for _, thread := range must(page.Snapshot(true)).Threads {
					changes = max(changes, thread.Changes)
				}
				_ = page.Close()
			}
		}
	}
}

func BenchmarkCall(b *testing.B) {
	for _, mpi := range rig.Both() {
		yardstick := mpi.Compile(b, "testdata/timed.c", "-O2", "-shared", "-fPIC")[0]
		program := mpi.Compile(b, "testdata/overhead.c", "-O2", yardstick)
		cmd, folder := watched(b, mpi.Launch(1, program...)...)
		// Yielding in each poll would drown what is measured.
		if at := slices.Index(cmd.Args, "mpi_yield_when_idle"); at >= 0 {
			cmd.Args[at+1] = "0"
		}
		var report []byte
		done := make(chan struct{})
		go func() {
			report = must(cmd.Output())
			close(done)
		}()
		if sample(folder, done) == 0 {
			b.Fatal("the probe recorded nothing")
		}
		for line := range strings.Lines(string(report)) {
			var name string
			var bare, added, timed float64
			must(fmt.Sscan(line, &name, &bare, &added, &timed))
			b.Run(string(mpi)+"/"+name, func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(bare, "bare-ns/call")
				b.ReportMetric(added, "probe-ns/call")
				b.ReportMetric(1+added/bare, "watched/bare")
				b.ReportMetric(timed, "two-clocks-ns/call")
				b.ReportMetric(added/timed, "probe/two-clocks")
			})
		}
	}
}

// BenchmarkMemory leaves out the library's code, of which a node holds one copy.
func BenchmarkMemory(b *testing.B) {
	cmd, folder := watched(b, rig.MPICH.Launch(1, rig.MPICH.Compile(b, "testdata/quiet.c")...)...)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	must(0, cmd.Start())
	must(bufio.NewReader(stdout).ReadString('\n'))

	page := must(probe.Open(probe.List(folder)[0]))
	defer page.Close()
	info := must(page.Info())
	file := float64(must(os.Stat(page.Path())).Sys().(*syscall.Stat_t).Blocks) / 2
	var forwarder float64
	for _, pid := range []int{info.ForwarderPID, info.RelayPID} {
		status := must(must(procfs.NewProc(pid)).NewStatus())
		forwarder += float64(status.RssAnon+status.VmPTE) / 1024
	}
	library := privateKiB(info.PID, probe.FileName())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(file, "page+rings-KiB")
	b.ReportMetric(forwarder, "forwarder+relay-KiB")
	b.ReportMetric(library, "library-KiB")
	b.ReportMetric(file+forwarder+library, "total-KiB/rank")
	must(0, stdin.Close())
	must(0, cmd.Wait())
}

// privateKiB adds up the anonymous memory of a library's mappings, and of the
// nameless one that follows them.
func privateKiB(pid int, library string) (total float64) {
	var ours, previous bool
	for line := range strings.Lines(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))))) {
		fields := strings.Fields(line)
		if !strings.HasSuffix(fields[0], ":") {
			named := filepath.Base(fields[len(fields)-1]) == library
			ours, previous = named || previous && len(fields) == 5, named
		} else if ours && fields[0] == "Anonymous:" {
			var size float64
			must(fmt.Sscan(fields[1], &size))
			total += size
		}
	}
	return total
}

func timeOf(cmd *exec.Cmd) time.Duration {
	start := time.Now()
	must(0, cmd.Run())
	return time.Since(start)
}

// BenchmarkStart is the time added to a rank's start and exit together.
func BenchmarkStart(b *testing.B) {
	template, _ := watched(b, "true")
	var added []time.Duration
	for range 101 {
		rank := exec.Command("true")
		rank.Env = append(slices.Clone(template.Env), "PMI_RANK=0")
		added = append(added, timeOf(rank)-timeOf(exec.Command("true")))
	}
	slices.Sort(added)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(added[len(added)/2].Seconds()*1000, "ms-added/rank")
}

func BenchmarkForwarder(b *testing.B) {
	const megabytes = 1000
	cmd, _ := watched(b, "dd", "if=/dev/zero", "bs=1MB", fmt.Sprint("count=", megabytes))
	cmd.Env, cmd.Stdout = append(cmd.Env, "PMI_RANK=0"), io.Discard // a pipe
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes/timeOf(cmd).Seconds(), "MB/s")
}
