package stacks

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// awaitCalls waits until stacks have shown the given ranks in the given calls.
// A rank that polls is caught in its call only now and then, so sightings add up.
func awaitCalls(t *testing.T, pids []int, want map[string]string) {
	t.Helper()
	sampler, seen := stacks.NewSampler(&symbols.Table{}), map[string]rankset.Set{}
	rig.Eventually(t, fmt.Sprint("ranks in ", want), func() (bool, any) {
		for rank, sample := range sampler.SampleAll(t.Context(), pids) {
			if len(sample.Threads) > 0 {
				call, _ := sample.Threads[0].Call()
				seen[call] = seen[call].Union(rankset.Of(int32(rank)))
			}
		}
		for call, ranks := range want {
			if set, _ := rankset.Parse(ranks); !set.Minus(seen[call]).Empty() {
				return false, seen
			}
		}
		return true, nil
	})
}

// outsideFrame is a frame as eu-stack prints it.
type outsideFrame struct {
	address  uint64
	function string
	source   string // file:line
}

var (
	threadLine = regexp.MustCompile(`^TID (\d+):`)
	frameLine  = regexp.MustCompile(`^#\d+\s+(0x[0-9a-f]+) ?(.*)`)
	sourceLine = regexp.MustCompile(`^\s+(\S+?:\d+)`)
)

func euStack(t *testing.T, pid int) map[int][]outsideFrame {
	t.Helper()
	command := exec.Command("eu-stack", "--source", "--raw", "-n", "0", "-p", strconv.Itoa(pid))
	command.Env = []string{} // with no DEBUGINFOD_URLS
	out, err := command.CombinedOutput()
	threads, tid := map[int][]outsideFrame{}, 0
	for line := range strings.Lines(string(out)) {
		if match := threadLine.FindStringSubmatch(line); match != nil {
			tid, _ = strconv.Atoi(match[1])
		} else if match := frameLine.FindStringSubmatch(line); match != nil {
			address, _ := strconv.ParseUint(match[1], 0, 64)
			threads[tid] = append(threads[tid], outsideFrame{address: address, function: match[2]})
		} else if match := sourceLine.FindStringSubmatch(line); match != nil {
			threads[tid][len(threads[tid])-1].source = filepath.Base(match[1])
		}
	}
	if len(threads) == 0 {
		t.Fatalf("eu-stack: %v: %s", err, out)
	}
	return threads
}

// wantAgreement stops a rank, so that both tools see the same moment, and
// compares every frame of every thread.
func wantAgreement(t *testing.T, sampler *stacks.Sampler, pid int) (frames int) {
	t.Helper()
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	defer syscall.Kill(pid, syscall.SIGCONT) //nolint:errcheck // the rank is ended next anyway
	var ours stacks.Sample
	rig.Eventually(t, "all threads to stop", func() (bool, any) {
		ours = sampler.Sample(t.Context(), pid)
		ours.Threads = slices.DeleteFunc(ours.Threads, func(thread stacks.Thread) bool { return thread.Child != "" })
		moving := func(thread stacks.Thread) bool { return thread.State != wire.ProcStopped }
		tids, _ := proc.TIDs(pid)
		return len(ours.Threads) == len(tids) && !slices.ContainsFunc(ours.Threads, moving), ours.Missing
	})
	theirs := euStack(t, pid)
	if len(theirs) != len(ours.Threads) {
		t.Errorf("%d threads, and eu-stack has %d", len(ours.Threads), len(theirs))
	}
	for _, thread := range ours.Threads {
		if !thread.Whole || !slices.EqualFunc(thread.Addresses, theirs[thread.TID], func(a uint64, b outsideFrame) bool { return a == b.address }) {
			t.Errorf("thread %d has\n%x\n%v\nand eu-stack has\n%x", thread.TID, thread.Addresses, thread.Frames, theirs[thread.TID])
			continue
		}
		for i, frame := range thread.Frames {
			wantSameName(t, frame, theirs[thread.TID][i])
		}
		frames += len(thread.Frames)
	}
	return frames
}

// wantSameName leaves out the C library, where most functions have several names.
func wantSameName(t *testing.T, ours wire.StackFrame, theirs outsideFrame) {
	t.Helper()
	if symbols.IsCLibrary(ours.Module) || ours.Function == wire.SignalFrame || theirs.function == "" {
		return
	}
	name, _, _ := strings.Cut(theirs.function, "@")
	alias := ours.Call != "" || strings.Contains(strings.ToLower(name), "mpi_")
	sameLine := theirs.source == fmt.Sprintf("%s:%d", ours.File, ours.Line)
	// With debug information eu-stack takes names from there, without their modules.
	if !alias && !sameLine && ours.Function != symbols.Readable(name) || cmp.Or(theirs.source, ours.File) != "" && !sameLine {
		t.Errorf("%+v, and eu-stack has %+v", ours, theirs)
	}
}

func TestFramesAgreeWithEuStackOnLAMMPS(t *testing.T) {
	input, _ := filepath.Abs("testdata/melt.lammps")
	launcher, pids := startUnwatched(t, rig.OpenMPI, 2, "lmp", "-log", "none", "-in", input)
	sampler := stacks.NewSampler(&symbols.Table{})
	rig.Eventually(t, "the run to begin", func() (bool, any) {
		return strings.Contains(fmt.Sprint(sampler.Sample(t.Context(), pids[0]).Threads), "LAMMPS_NS::Verlet::run"), launcher.Stdout()
	})
	frames := 0
	for i := range 6 {
		frames += wantAgreement(t, sampler, pids[i%2])
		time.Sleep(20 * time.Millisecond) // to be somewhere else
	}
	t.Logf("compared %d frames", frames)
}

func TestFramesAgreeWithEuStackThroughASignalHandler(t *testing.T) {
	_, pids := startUnwatched(t, rig.OpenMPI, 6, rig.OpenMPI.Compile(t, rig.Case(t, "seed-3-gather-stuck"))...)
	rig.Eventually(t, "rank 1 to stop", func() (bool, any) {
		stat, err := proc.ReadStat(pids[1])
		return stat.State == wire.ProcStopped, err
	})
	wantAgreement(t, stacks.NewSampler(&symbols.Table{}), pids[1])
}
