package python_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/collectors/python"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start returns once the script has printed a line. Its descriptor 3 leads to the file.
func start(t *testing.T, interpreter, script string) (pid int, told *os.File) {
	t.Helper()
	told, tell, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, interpreter, "testdata/"+script)
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = []string{"LC_ALL=C.UTF-8"}, []*os.File{tell}, os.Stderr
	stdout := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Wait(), told.Close() })
	_ = tell.Close()
	must(bufio.NewReader(stdout).ReadString('\n'))
	return cmd.Process.Pid, told
}

func find(pid int) (*python.Interpreter, error) {
	return python.Find(must((&symbols.Table{}).Process(pid)), pid)
}

func TestDebiansPython(t *testing.T) { testInterpreter(t, "/usr/bin/python3") }

func testInterpreter(t *testing.T, program string) {
	t.Run("stacks are those of traceback", func(t *testing.T) {
		pid, told := start(t, program, "threads.py")
		var want map[int][]wire.Site
		if err := json.NewDecoder(told).Decode(&want); err != nil || len(want) != 9 {
			t.Fatalf("the script told of %d threads: %v", len(want), err)
		}
		interpreter, got := must(find(pid)), map[int][]wire.Site{}
		rig.Eventually(t, "the main thread to pause with the GIL", func() (bool, any) {
			paused, holders := false, 0
			clear(got)
			for _, thread := range must(interpreter.Threads()) {
				if thread.HoldsGIL {
					holders++
				}
				if thread.TID == pid {
					paused = thread.HoldsGIL && len(thread.Frames) == 1 && thread.Frames[0].Line == 105
					continue
				}
				for _, frame := range thread.Frames {
					got[thread.TID] = append(got[thread.TID], frame.Site)
				}
			}
			return paused && holders == 1, holders
		})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-traceback +read):\n%s", diff)
		}
		stdout := interpreter.Stream(wire.Stdout)
		if all, end := string(stdout.Unflushed(4096)), string(stdout.Unflushed(2)); all != "bytes\ntext\ngrößer" || end != "er" {
			t.Errorf("it has not flushed %q, which ends in %q", all, end)
		}
		if text := interpreter.Stream(wire.Stderr).Unflushed(4096); len(text) > 0 {
			t.Errorf("stderr holds %q", text)
		}
	})

	t.Run("a running thread has no line that it was never at", func(t *testing.T) {
		pid, _ := start(t, program, "busy.py")
		interpreter, inner := must(find(pid)), 0
		lines := map[string][2]int32{"from_9": {4, 5}, "from_14": {8, 9}, "<module>": {12, 14}}
		callers := map[string]string{"from_9": "from_14", "from_14": "<module>"}
		rig.Eventually(t, "the functions to be seen", func() (bool, any) {
			for range 2000 {
				stack := must(interpreter.Threads())[0].Frames
				for i, f := range stack {
					caller := ""
					if i+1 < len(stack) {
						caller, inner = stack[i+1].Function, inner+1
					}
					if own := lines[f.Function]; f.Line != 0 && (f.Line < own[0] || f.Line > own[1]) || caller != callers[f.Function] {
						t.Fatalf("read %v", stack)
					}
				}
			}
			return inner > 0, inner
		})
	})
}

func TestAProgramWithNoPython(t *testing.T) {
	if _, err := find(os.Getpid()); !errors.Is(err, python.ErrNotPython) {
		t.Errorf("got %v", err)
	}
}
