package stacks

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwatch/rankwatch/collectors/stacks/unwind"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// tracerVariable makes the test binary a collector that is about to be killed.
const tracerVariable = "STACKS_TEST_TRACE"

func TestMain(m *testing.M) {
	if pid, err := strconv.Atoi(os.Getenv(tracerVariable)); err == nil {
		holdForEver(pid, os.Args[1] == "in-signal")
	}
	m.Run()
}

// holdForEver pauses a thread and never lets go. With inSignal it tries until
// it has caught the thread about to take a signal.
func holdForEver(tid int, inSignal bool) {
	for {
		onDisposableThread(func() {
			if inSignal { // left to run, it stops at its next signal
				if ptrace(unix.PTRACE_SEIZE, tid, 0, 0) != nil {
					return
				}
				if signal, _, _ := awaitStop(tid, time.Now()); signal != 0 {
					fmt.Println("holding")
					time.Sleep(time.Hour)
				}
				return
			}
			_, _ = trace(tid, func(unwind.Registers) {
				fmt.Println("holding")
				time.Sleep(time.Hour)
			})
		})
	}
}

// hold starts a tracer, and returns once it holds the subject. The result kills it.
func hold(t *testing.T, pid int, when string) (kill func()) {
	t.Helper()
	tracer := exec.Command(os.Args[0], when)
	tracer.Env = append(os.Environ(), tracerVariable+"="+strconv.Itoa(pid))
	stdout, _ := tracer.StdoutPipe()
	if err := tracer.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = tracer.Process.Kill()
		_ = tracer.Wait()
	}
	t.Cleanup(kill)
	if !bufio.NewScanner(stdout).Scan() {
		t.Fatal("the tracer ended")
	}
	return kill
}

func awaitState(t *testing.T, pid int, letter string) {
	t.Helper()
	eventually(t, "state "+letter+" and no tracer", func() (bool, any) {
		state := statusField(pid, "State")
		return strings.HasPrefix(state, letter) && statusField(pid, "TracerPid") == "0", state
	})
}

func TestARankIsLeftAsItWas(t *testing.T) {
	program := compile(t, "-O2")
	for name, disturb := range map[string]func(*testing.T, int){
		"by a sample":           func(t *testing.T, pid int) { awaitPath(t, newSampler(), pid, "main > spin") },
		"by a killed collector": func(t *testing.T, pid int) { hold(t, pid, "now")() },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, program, "spin")
			awaitPath(t, newSampler(), s.pid, "main > spin")
			disturb(t, s.pid)
			awaitState(t, s.pid, "R")

			_ = s.Process.Signal(unix.SIGSTOP)
			awaitState(t, s.pid, "T")
			disturb(t, s.pid)
			awaitState(t, s.pid, "T")

			_ = s.Process.Signal(unix.SIGCONT)
			awaitState(t, s.pid, "R")
		})
	}
}

func TestNoSignalIsLost(t *testing.T) {
	s := start(t, compile(t, "-O2"), "signals")
	sampler := newSampler()
	for range 300 {
		sampler.Sample(t.Context(), s.pid)
	}
	for range 3 {
		hold(t, s.pid, "in-signal")()
	}
	awaitPath(t, sampler, s.pid, "raise") // it has run on since
	_ = s.stdin.Close()
	if err := s.Wait(); err != nil {
		t.Errorf("the subject missed a signal: %v", err)
	}
}

func TestASleeperIsReadWholeWithoutBeingWoken(t *testing.T) {
	// A frame pointer is needed that only a stop would reveal.
	for _, flags := range []string{"-O0", "-O2", "-O2 -fno-omit-frame-pointer", "-O0 -static"} {
		s, sampler := start(t, compile(t, strings.Fields(flags)...), "variable"), newSampler()
		awaitState(t, s.pid, "S")
		before := statusField(s.pid, "voluntary_ctxt_switches")
		thread := sampler.Sample(t.Context(), s.pid).Threads[0]
		if !thread.Whole || !strings.Contains(path(thread), " > main > variable_frame > await_events > ") {
			t.Errorf("with %s the stack is %s", flags, path(thread))
		}
		if after := statusField(s.pid, "voluntary_ctxt_switches"); after != before || thread.Held != 0 {
			t.Errorf("with %s it was woken", flags)
		}
	}
}

// crowd confines the main threads of processes to one processor.
func crowd(t *testing.T, pids ...int) {
	t.Helper()
	var allowed, one unix.CPUSet
	err := unix.SchedGetaffinity(0, &allowed)
	for cpu := 0; err == nil && one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	for _, pid := range pids {
		err = errors.Join(err, unix.SchedSetaffinity(pid, &one))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestALongWriteIsNeverCutShort(t *testing.T) {
	program := compile(t, "-O0")
	// A reader that shares the writer's processor can keep it from ever sleeping.
	for name, place := range map[string]func(t *testing.T, writer, reader int){
		"anywhere":          func(*testing.T, int, int) {},
		"beside its reader": func(t *testing.T, writer, reader int) { crowd(t, writer, reader) },
		"in a crowd":        func(t *testing.T, writer, reader int) { crowd(t, writer, reader, start(t, program, "spin").pid) },
	} {
		t.Run(name, func(t *testing.T) {
			s, sampler := start(t, program, "write"), newSampler()
			awaitPath(t, sampler, s.pid, "write") // blocked, as nothing reads yet
			reader := exec.Command("cat")
			reader.Stdin = s.stdout
			if err := reader.Start(); err != nil {
				t.Fatal(err)
			}
			place(t, s.pid, reader.Process.Pid)
			for sampler.Sample(t.Context(), s.pid).Missing != wire.StackExited {
				continue
			}
			if err := errors.Join(reader.Wait(), s.Wait()); err != nil {
				t.Errorf("a write was short: %v", err)
			}
		})
	}
}

func TestARankThatGivesWayToABusyOneHasAStack(t *testing.T) {
	program := compile(t, "-O2")
	s := start(t, program, "yield")
	crowd(t, s.pid, start(t, program, "spin").pid)
	for range 5 {
		if got := newSampler().Sample(t.Context(), s.pid); len(got.Threads) == 0 || !strings.Contains(path(got.Threads[0]), "main > give_way") {
			t.Fatalf("got %+v", got)
		}
	}
}

func TestARankInTheKernelBlocksNothing(t *testing.T) {
	s, sampler := start(t, compile(t, "-O2"), "kernel"), newSampler()
	awaitState(t, s.pid, "D")
	if thread := awaitPath(t, sampler, s.pid, "vfork").Threads[0]; thread.State != wire.ProcInKernel || thread.Held != 0 {
		t.Errorf("got %+v", thread)
	}

	// It may also enter that state just as it is asked to stop.
	if _, err := pause(s.pid, func(unwind.Registers) {}); err == nil {
		t.Error("it stopped")
	}
	awaitState(t, s.pid, "D")
	_ = s.stdin.Close()
	awaitState(t, s.pid, "R")
}

func TestADebuggerIsNamedAsTheReason(t *testing.T) {
	s := start(t, compile(t, "-O0"), "spin")
	awaitPath(t, newSampler(), s.pid, "main > spin")

	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	if err := ptrace(unix.PTRACE_SEIZE, s.pid, 0, 0); err != nil {
		t.Fatal(err)
	}
	if got := newSampler().Sample(t.Context(), s.pid); got.Missing != wire.StackForbidden || got.Detail != "a debugger is attached" {
		t.Errorf("got %+v", got)
	}
}
