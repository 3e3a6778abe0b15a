package stacks

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func compile(t testing.TB, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "subject")
	if out, err := exec.Command("cc", append([]string{"-pthread", "testdata/subject.c", "-o", program}, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

type subject struct {
	*exec.Cmd
	pid    int
	stdin  io.WriteCloser
	stdout io.Reader
}

func start(t testing.TB, program, mode string) *subject {
	t.Helper()
	s := &subject{Cmd: exec.Command(program, mode)}
	s.stdin, _ = s.StdinPipe()
	stdout, _ := s.StdoutPipe()
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = s.Process.Kill()
		_ = s.Wait()
	})
	s.pid, s.stdout = s.Process.Pid, stdout
	if !bufio.NewScanner(stdout).Scan() {
		t.Fatal("the subject did not get ready")
	}
	return s
}

func eventually(t testing.TB, what string, check func() (bool, any)) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		ok, saw := check()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s; last saw %+v", what, saw)
		}
	}
}

// path is a thread's functions, outermost first.
func path(thread Thread) string {
	var names []string
	for _, frame := range slices.Backward(thread.Frames) {
		names = append(names, frame.Function)
	}
	return strings.Join(names, " > ")
}

// awaitPath returns the first sample whose main thread's functions end as given.
func awaitPath(t testing.TB, sampler *Sampler, pid int, end string) (sample Sample) {
	t.Helper()
	eventually(t, end, func() (bool, any) {
		sample = sampler.Sample(t.Context(), pid)
		return len(sample.Threads) > 0 && strings.HasSuffix(path(sample.Threads[0]), end), sample
	})
	return sample
}

func newSampler() *Sampler { return NewSampler(&symbols.Table{}) }

func TestStacksReachMain(t *testing.T) {
	for _, flags := range []string{"-O0 -g", "-O2 -fomit-frame-pointer", "-O2 -static", "-O1 -no-pie"} {
		program := compile(t, strings.Fields(flags)...)
		for mode, want := range map[string]string{
			"spin":  "main > spin",
			"large": "main > large_frame > spin",
			"fault": "main > fault > " + wire.SignalFrame + " > handler > spin",
		} {
			t.Run(flags+" "+mode, func(t *testing.T) {
				sample := awaitPath(t, newSampler(), start(t, program, mode).pid, want)
				if len(sample.Threads) != 2 || !sample.Threads[0].Whole {
					t.Errorf("want two threads, the first whole: %+v", sample.Threads)
				}
				if string(sample.Stdout) != "not flushed yet" || len(sample.Stderr) != 0 {
					t.Errorf("unflushed: %q and %q", sample.Stdout, sample.Stderr)
				}
			})
		}
	}
}

func TestAThreadAsleepInASignalHandlerShowsWhatItInterrupted(t *testing.T) {
	for _, flags := range []string{"-O0 -g", "-O2 -fomit-frame-pointer", "-O2 -fno-omit-frame-pointer", "-O0 -static"} {
		t.Run(flags, func(t *testing.T) {
			pid, sampler := start(t, compile(t, strings.Fields(flags)...), "parked").pid, newSampler()
			var thread Thread
			eventually(t, "the handler to sleep", func() (bool, any) {
				sample := sampler.Sample(t.Context(), pid)
				if len(sample.Threads) > 0 {
					thread = sample.Threads[0]
				}
				return thread.Held == 0 && strings.Contains(path(thread), "pause"), sample
			})
			want := "main > fault > " + wire.SignalFrame + " > sleeping_handler"
			if !thread.Whole || !strings.Contains(path(thread), want) {
				t.Errorf("got %s, want %s", path(thread), want)
			}
		})
	}
}

func TestEveryInstructionUnwinds(t *testing.T) {
	pid, sampler := start(t, compile(t, "-O2"), "time").pid, newSampler()
	for range 200 {
		if sample := sampler.Sample(t.Context(), pid); len(sample.Threads) > 0 {
			if got := path(sample.Threads[0]); !sample.Threads[0].Whole || !strings.Contains(got, "main > tell_time") {
				t.Fatalf("got %s", got)
			}
		}
	}
	awaitPath(t, sampler, pid, "")
}

func TestADeepRecursionKeepsBothEnds(t *testing.T) {
	thread := awaitPath(t, newSampler(), start(t, compile(t), "deep").pid, "recurse > spin").Threads[0]
	if got := path(thread); len(thread.Frames) > wire.MaxStackFrames || !strings.Contains(got, "main > recurse") || !strings.Contains(got, "(more frames)") {
		t.Errorf("%d frames: %s", len(thread.Frames), got)
	}
}

func TestStrippedDeletedAndDamagedPrograms(t *testing.T) {
	t.Run("stripped", func(t *testing.T) {
		thread := awaitPath(t, newSampler(), start(t, compile(t, "-s", "-O2"), "spin").pid, "").Threads[0]
		if !thread.Whole || !strings.HasPrefix(path(thread), "subject+0x") {
			t.Errorf("got %s", path(thread))
		}
	})
	t.Run("replaced by another file", func(t *testing.T) {
		program := compile(t, "-g")
		pid := start(t, program, "spin").pid
		if err := os.Rename(compile(t, "-s", "-O2"), program); err != nil {
			t.Fatal(err)
		}
		awaitPath(t, newSampler(), pid, "main > spin")
	})
	t.Run("without its section headers", func(t *testing.T) {
		program := compile(t, "-g")
		info, _ := os.Stat(program)
		if err := os.Truncate(program, info.Size()-1000); err != nil {
			t.Fatal(err)
		}
		if thread := awaitPath(t, newSampler(), start(t, program, "spin").pid, "").Threads[0]; !thread.Whole {
			t.Errorf("got %s", path(thread))
		}
	})
	t.Run("without unwind tables or frame pointers", func(t *testing.T) {
		program := compile(t, "-O2", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
		thread := awaitPath(t, newSampler(), start(t, program, "spin").pid, "spin").Threads[0]
		if thread.Whole && !strings.Contains(path(thread), "_start") {
			t.Errorf("a partial stack passes for whole: %s", path(thread))
		}
	})
}

func TestTakeSaysWhatMovedAndWhoHasGone(t *testing.T) {
	program, sampler := compile(t), newSampler()
	spinning, ended := start(t, program, "spin"), start(t, program, "spin")
	awaitPath(t, sampler, spinning.pid, "main > spin")
	_ = ended.Process.Kill()
	eventually(t, "a zombie", func() (bool, any) { return sampler.Sample(t.Context(), ended.pid).Missing == wire.StackExited, nil })

	members := []wire.Member{{Rank: 4, PID: int32(spinning.pid)}, {Rank: 5, PID: int32(ended.pid)}, {Rank: 6}}
	eventually(t, "three samples", func() (bool, any) {
		got := sampler.Take(t.Context(), members, 3, time.Millisecond)
		if got[1].Missing != wire.StackExited || got[2].Missing != wire.StackExited || got[2].Rank != 6 {
			t.Fatalf("got %+v", got)
		}
		return len(got[0].Threads) > 0 && got[0].Threads[0].Samples == 3 && got[0].Threads[0].Moving == 0, got
	})
}

func TestSummarizeCountsTheFramesThatChanged(t *testing.T) {
	sample := func(outermostFirst string) Sample {
		var thread Thread
		for _, function := range slices.Backward(strings.Fields(outermostFirst)) {
			thread.Frames = append(thread.Frames, wire.StackFrame{Site: wire.Site{Function: function}})
		}
		return Sample{Threads: []Thread{thread}}
	}
	got := Summarize(0, []Sample{sample("main wait poll"), sample("main wait yield"), sample("main wait poll read"), sample("main wait poll read")})
	if thread := got.Threads[0]; thread.Samples != 4 || thread.Moving != 2 {
		t.Errorf("got %+v", thread)
	}
}

func TestCallNames(t *testing.T) {
	for _, c := range []struct{ function, module, want string }{
		{"PMPI_File_write_all", "libmpi.so.40", "MPI_File_write_all"},
		{"MPI_Bcast", "static-program", "MPI_Bcast"},
		{"mpi_allreduce", "libmpi_mpifh.so.40", "MPI_Allreduce"},
		{"ompi_waitall_f", "libmpi_mpifh.so.40", "MPI_Waitall"},
		{"MPI_BARRIER", "libmpichfort.so.12", "MPI_Barrier"},
		{"mpi_recv_f08ts", "libmpichfort.so.12", "MPI_Recv"},
		{"ompi_mpi_finalize", "libmpi.so.40", "MPI_Finalize"},
		{"mpi_setup", "solver", ""},
		{"MPIR_Bcast_impl", "libmpich.so.12", ""},
		{"ompi_request_default_wait", "libmpi.so.40", ""},
	} {
		if got := callName(wire.StackFrame{Site: wire.Site{Function: c.function}, Module: c.module}); got != c.want {
			t.Errorf("%s in %s: got %q, want %q", c.function, c.module, got, c.want)
		}
	}
}
