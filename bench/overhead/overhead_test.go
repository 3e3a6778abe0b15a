package overhead

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/e2e/rig"
)

func BenchmarkStartUp(b *testing.B) {
	server := rig.Serve(b)
	for _, mpi := range rig.Both() {
		command := mpi.Launch(2, mpi.Compile(b, "testdata/empty.c")...)
		b.Run(string(mpi), func(b *testing.B) {
			report(b, "ms", pairs(b, server.Env, b.TempDir(), command, func(plain, watched float64) float64 { return 1000 * (watched - plain) }))
		})
	}
}

func BenchmarkLAMMPS(b *testing.B) { lammps(b, "4000") }

// BenchmarkLongRun tells what watching costs a second from what it costs a launch.
func BenchmarkLongRun(b *testing.B) { lammps(b, "40000") }

func lammps(b *testing.B, steps string) {
	b.Helper()
	input := rig.Path("bench", "overhead", "testdata", "in.liquid")
	slowdown(b, b.TempDir(), "lmp", "-log", "none", "-var", "steps", steps, "-in", input)
}

func BenchmarkHPCC(b *testing.B) {
	// HPCC reads one value from the start of each line: here a problem of order
	// 2,000 on a grid of 1 by 2 ranks.
	const values = "HPCC input HPL.out 8 1 2000 1 80 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 1200 0 40"
	dir := b.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "hpccinf.txt"), []byte(strings.ReplaceAll(values+" ", " ", "\n")), 0o600); err != nil {
		b.Fatal(err)
	}
	slowdown(b, dir, "hpcc")
}

// slowdown runs two ranks as a site does, each bound to a core on which it spins.
func slowdown(b *testing.B, dir string, program ...string) {
	b.Helper()
	command := rig.OpenMPI.Launch(2, program...)
	command[slices.Index(command, "--bind-to")+1] = "core"
	command[slices.Index(command, "mpi_yield_when_idle")+1] = "0"
	percent := func(plain, watched float64) float64 { return 100 * (watched/plain - 1) }
	b.Run("server=elsewhere", func(b *testing.B) { report(b, "%", pairs(b, sink(b), dir, command, percent)) })
	b.Run("server=here", func(b *testing.B) { report(b, "%", pairs(b, rig.Serve(b).Env, dir, command, percent)) })
}

// pairs compares the seconds of each pair of runs. Which goes first alternates,
// so that a drift in the machine's speed cancels out.
func pairs(b *testing.B, env []string, dir string, command []string, compare func(plain, watched float64) float64) (added []float64) {
	b.Helper()
	commands := [2][]string{command, slices.Concat([]string{rig.Binary(b), "run", "--"}, command)}
	seconds := func(command []string) float64 {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Env = dir, append(slices.Clip(env), "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1")
		start := time.Now()
		if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "rankwatch:") {
			b.Fatalf("%q: %v\n%s", command, err, out)
		}
		return time.Since(start).Seconds()
	}
	seconds(commands[1]) // warms the caches
	var plain float64
	for b.Loop() {
		var took [2]float64
		first := len(added) % 2
		took[first] = seconds(commands[first])
		took[1-first] = seconds(commands[1-first])
		added, plain = append(added, compare(took[0], took[1])), plain+took[0]
	}
	b.ReportMetric(plain/float64(len(added)), "s-unwatched")
	return added
}

func report(b *testing.B, unit string, added []float64) {
	b.Helper()
	n := float64(len(added))
	var mean, variance float64
	for _, value := range added {
		mean += value / n
	}
	for _, value := range added {
		variance += (value - mean) * (value - mean) / max(n-1, 1)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(mean, unit+"-added-mean")
	b.ReportMetric(math.Sqrt(variance/n), unit+"-added-stderr")
	b.ReportMetric(slices.Min(added), unit+"-added-min")
	b.ReportMetric(slices.Max(added), unit+"-added-max")
}
