package stacks

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

// timings runs work on each rank in turn, and returns the sorted times.
func timings(count int, pids []int, work func(pid int)) []time.Duration {
	times := make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		work(pids[i%len(pids)])
		times[i] = time.Since(start)
		time.Sleep(5 * time.Millisecond) // stacks are taken now and then, not in a loop
	}
	slices.Sort(times)
	return times
}

func quantile(sorted []time.Duration, q float64) float64 {
	return float64(sorted[int(q*float64(len(sorted)-1))]) / float64(time.Millisecond)
}

// deadlockedRanks starts two ranks that poll in MPI_Send for good.
func deadlockedRanks(b *testing.B, mpi rig.MPI) (pids []int) {
	b.Helper()
	program := mpi.Compile(b, rig.Case(b, "head-to-head-send"))[0]
	launcher := rig.Start(b, rig.CleanEnv(b), mpi.Launch(2, program)...)
	sampler := stacks.NewSampler(&symbols.Table{})
	rig.Eventually(b, "both ranks to be in MPI_Send", func() (bool, any) {
		pids = slices.DeleteFunc(launcher.Descendants(), func(pid int) bool {
			command := proc.Cmdline(pid)
			return len(command) == 0 || command[0] != program
		})
		samples := sampler.SampleAll(b.Context(), pids)
		sending := 0
		for _, sample := range samples {
			if len(sample.Threads) > 0 && slices.ContainsFunc(sample.Threads[0].Frames, func(f wire.StackFrame) bool { return f.Call == "MPI_Send" }) {
				sending++
			}
		}
		return sending == 2, samples
	})
	return pids
}

// BenchmarkOneRank reports medians, for all threads of a rank with names and lines.
func BenchmarkOneRank(b *testing.B) {
	for _, mpi := range rig.Both() {
		b.Run(string(mpi), func(b *testing.B) {
			pids := deadlockedRanks(b, mpi)
			tool := func(command ...string) func(int) {
				return func(pid int) {
					cmd := exec.Command(command[0], append(command[1:], "-p", strconv.Itoa(pid))...)
					cmd.Env = append(os.Environ(), "DEBUGINFOD_URLS=")
					if out, err := cmd.CombinedOutput(); !strings.Contains(string(out), "main") {
						b.Fatalf("%s: %v: %s", command[0], err, out)
					}
				}
			}
			var pauses []time.Duration
			sampler := stacks.NewSampler(&symbols.Table{})
			for b.Loop() {
				cold := timings(9, pids, func(pid int) { stacks.NewSampler(&symbols.Table{}).Sample(b.Context(), pid) })
				warm := timings(300, pids, func(pid int) { pauses = append(pauses, sampler.Sample(b.Context(), pid).Threads[0].Held) })
				eu := timings(15, pids, tool("eu-stack"))
				gdb := timings(3, pids, tool("gdb", "-nx", "-batch", "-ex", "thread apply all bt"))
				slices.Sort(pauses)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(quantile(cold, 0.5), "cold-ms")
				b.ReportMetric(quantile(warm, 0.5), "warm-ms")
				b.ReportMetric(quantile(pauses, 0.5), "pause-ms")
				b.ReportMetric(quantile(pauses, 0.99), "pause-p99-ms")
				b.ReportMetric(quantile(eu, 0.5), "eu-stack-ms")
				b.ReportMetric(quantile(gdb, 0.5), "gdb-ms")
				b.ReportMetric(quantile(eu, 0.5)/quantile(warm, 0.5), "times-eu-stack")
			}
		})
	}
}

// simulatedThread has 20 frames of the application, on one of 16 paths, and 10
// of MPI, whose innermost vary as they do in a polling loop.
func simulatedThread(rank int) wire.ThreadStack {
	frames := make([]wire.StackFrame, 30)
	for depth := range frames {
		variant := 0
		if depth >= 27 {
			variant = rank % 7
		} else if depth >= 12 && depth < 20 {
			variant = rank / 3 % 16
		}
		site := wire.Site{Function: fmt.Sprintf("solver::step_%d_%d", depth, variant), File: "solver.cpp", Line: int32(depth)}
		frames[len(frames)-1-depth] = wire.StackFrame{Site: site, Module: "solver"}
	}
	frames[9].Call = "MPI_Allreduce"
	return wire.ThreadStack{TID: int32(rank), Frames: frames, Moving: 3, Samples: 5}
}

// BenchmarkMerge decodes the reports of 100,000 simulated ranks, 125 a node,
// and merges them into a tree and its text.
func BenchmarkMerge(b *testing.B) {
	const size, perNode = 100_000, 125
	var reports [][]byte
	for first := 0; first < size; first += perNode {
		report := wire.StackReport{Node: "n" + strconv.Itoa(first/perNode)}
		for rank := first; rank < first+perNode; rank++ {
			report.Stacks = append(report.Stacks, wire.Stack{Rank: int32(rank), Threads: []wire.ThreadStack{simulatedThread(rank)}})
		}
		encoded, err := wire.EncodeStacks(report)
		if err != nil {
			b.Fatal(err)
		}
		reports = append(reports, encoded)
	}

	var decoding, merging time.Duration
	for b.Loop() {
		start := time.Now()
		nodes := make([]stacktree.Node, len(reports))
		for i, encoded := range reports {
			report, err := wire.DecodeStacks(encoded)
			if err != nil {
				b.Fatal(err)
			}
			nodes[i] = stacktree.Node{Name: report.Node, Stacks: report.Stacks}
		}
		decoded := time.Now()
		if text := stacktree.Merge(size, nodes, start).Text(false); !strings.HasPrefix(text, "Stacks of 100000 of 100000") {
			b.Fatal(text)
		}
		decoding, merging = decoding+decoded.Sub(start), merging+time.Since(decoded)
	}
	b.ReportMetric(decoding.Seconds()*1000/float64(b.N), "decode-ms")
	b.ReportMetric(merging.Seconds()*1000/float64(b.N), "merge-ms")
}
