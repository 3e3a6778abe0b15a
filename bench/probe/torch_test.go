//go:build torch

package probe_test

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

// world starts ranks on one core, and returns what times them once, and what ends them.
func world(b *testing.B, size int, how string) (round func() float64, end func()) {
	var inputs []io.WriteCloser
	var outputs []io.Reader
	var commands []*exec.Cmd
	port, folder := rig.FreePort(b), ""
	for rank := range size {
		line := slices.Concat([]string{"taskset", "-c", "0"}, rig.Torch.Python("testdata/all_reduce.py", strconv.Itoa(rank), strconv.Itoa(size), port))
		cmd := exec.Command(line[0], line[1:]...)
		if cmd.Env = os.Environ(); how == "watched" {
			cmd, folder = watched(b, line...)
		}
		cmd.Env = append(cmd.Env, "PYTHONHASHSEED=0", "TORCH_FR_BUFFER_SIZE="+map[bool]string{true: "2000", false: "0"}[how == "recorder"])
		inputs, outputs, commands = append(inputs, must(cmd.StdinPipe())), append(outputs, must(cmd.StdoutPipe())), append(commands, cmd)
		must(0, cmd.Start())
	}
	round = func() (ns float64) {
		for _, input := range inputs {
			must(fmt.Fprintln(input))
		}
		for _, output := range outputs {
			must(fmt.Fscanln(output, &ns))
		}
		return ns
	}
	return round, func() {
		if how == "watched" && must(must(probe.Open(probe.List(folder)[0])).Snapshot(false)).Threads[0].Position == 0 {
			b.Fatal("nothing was recorded")
		}
		for _, input := range inputs {
			_ = input.Close()
		}
		for _, cmd := range commands {
			must(0, cmd.Wait())
		}
	}
}

// Processes differ by more than the probe costs, so there are many sets of them, each timed in shuffled turns.
func BenchmarkAllReduce(b *testing.B) {
	const sets, rounds = 10, 31
	order := rand.New(rand.NewPCG(1, 2))
	ways := []string{"bare", "watched", "recorder"}
	for _, size := range []int{1, 2} {
		b.Run(fmt.Sprint("ranks=", size), func(b *testing.B) {
			var bare float64
			added := make([][]float64, len(ways))
			for range sets {
				run, end, ratios := make([]func() float64, len(ways)), make([]func(), len(ways)), make([][]float64, len(ways))
				for _, i := range order.Perm(len(ways)) {
					run[i], end[i] = world(b, size, ways[i])
				}
				var times []float64
				for range rounds {
					took := make([]float64, len(ways))
					for _, i := range order.Perm(len(ways)) {
						took[i] = run[i]()
					}
					times = append(times, took[0])
					for i := range ways {
						ratios[i] = append(ratios[i], took[i]/took[0])
					}
				}
				bare += slices.Sorted(slices.Values(times))[rounds/2] / sets
				for i := range ways {
					if end[i](); i > 0 {
						added[i] = append(added[i], 100*(slices.Sorted(slices.Values(ratios[i]))[rounds/2]-1))
					}
				}
			}
			b.ReportMetric(bare, "ns/op")
			for i := 1; i < len(ways); i++ {
				var mean, squares float64
				for _, percent := range added[i] {
					mean, squares = mean+percent/sets, squares+percent*percent/sets
				}
				b.ReportMetric(mean, ways[i]+"-%")
				b.ReportMetric(math.Sqrt((squares-mean*mean)/(sets-1)), ways[i]+"-standard-error-%")
			}
		})
	}
}
