package run

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestTheCommandRunsAsItWould(t *testing.T) {
	t.Parallel()
	s := newSite(t)

	t.Run("streams and status", func(t *testing.T) {
		j := s.run(t, "LD_PRELOAD=libm.so.6", "sh", "-c", `read line; echo "$line ${LD_PRELOAD%%:*}"; echo oops >&2; exit 7`)
		j.answer()
		j.finish(7)
		if j.Stdout() != "go on libm.so.6\n" || j.Stderr() != "oops\n" {
			t.Error("the output differs")
		}
		j.await(func(job api.Job) bool { return job.State == wire.Failed && job.ExitCode != nil && *job.ExitCode == 7 })
	})

	t.Run("signals", func(t *testing.T) {
		j := s.run(t, "sh", "-c", `trap 'echo checkpoint' USR1; echo ready; `+untilStopped)
		j.awaitPrinted("ready")
		_ = j.Cmd.Process.Signal(syscall.SIGUSR1)
		j.awaitPrinted("checkpoint")
		_ = j.Cmd.Process.Signal(syscall.SIGTERM)
		j.finish(-1)
		j.await(func(job api.Job) bool { return job.State == wire.Cancelled })
	})

	t.Run("a crash", func(t *testing.T) {
		j := s.run(t, "sh", "-c", "ulimit -c 0; kill -SEGV $$")
		j.finish(-1)
		if status, _ := j.Cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGSEGV || j.Stderr() != "" {
			t.Errorf("it ended as %v", j.Cmd.ProcessState)
		}
	})

	t.Run("one interrupt from the terminal", func(t *testing.T) {
		const count = `import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print("ready", flush=True); ` +
			`signal.sigwait([2]); print("again:", signal.sigtimedwait([2], 0.5))`
		cmd := exec.CommandContext(t.Context(), rig.Binary(t), "run", "/usr/bin/python3", "-c", count)
		cmd.Env = s.Env
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		defer terminal.Close()
		_, _ = io.ReadFull(terminal, make([]byte, len("ready")))
		fmt.Fprint(terminal, "\x03")
		rest, _ := io.ReadAll(terminal) // a terminal ends with an error
		if err := cmd.Wait(); err != nil || !strings.Contains(string(rest), "again: None") {
			t.Errorf("%v: %s", err, rest)
		}
	})

	t.Run("a script with no first line", func(t *testing.T) {
		script := filepath.Join(t.TempDir(), "job")
		if err := os.WriteFile(script, []byte("exit $1\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		s.run(t, script, "5").finish(5)
	})

	for name, test := range map[string]struct {
		words  []string
		status int
		says   string
	}{
		"no command":        {[]string{"--"}, 1, "say what to run"},
		"no such command":   {[]string{"./missing"}, 127, "./missing"},
		"not a program":     {[]string{"/etc/passwd"}, 126, "permission denied"},
		"a bad pattern":     {[]string{"--progress", "step (", "true"}, 1, "missing closing )"},
		"no group":          {[]string{"--progress", "step", "true"}, 1, "needs one around the number"},
		"a bad threshold":   {[]string{"--stall-after", "soon", "true"}, 1, "--stall-after"},
		"an unknown action": {[]string{"--on-hang", "panic", "true"}, 1, "neither report nor kill"},
	} {
		t.Run(name, func(t *testing.T) {
			j := s.run(t, test.words...)
			if j.finish(test.status); !strings.Contains(j.Stderr(), test.says) {
				t.Errorf("it does not say %q", test.says)
			}
		})
	}

	for name, test := range map[string]struct{ variables, warning string }{
		"server down":           {"RANKWATCH_SERVER=http://" + rig.FreeAddress(t, "127.0.0.1"), "connection refused"},
		"no server":             {"RANKWATCH_SERVER= HOME=" + t.TempDir(), "no server is known"},
		"wrong token":           {"RANKWATCH_TOKEN=wrong", "401"},
		"no room for the probe": {"RANKWATCH_PROBE_DIR=/dev/null/probe", "RANKWATCH_PROBE_DIR"},
		"no shared memory":      {"RANKWATCH_SHM=/dev/null/shm", ""},
		"no spool":              {"RANKWATCH_SPOOL=/dev/null/spool", ""},
		"opted out":             {"RANKWATCH_DISABLE=1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			j := s.run(t, append(strings.Fields(test.variables), rig.MPICH.Launch(2, s.hello[rig.MPICH])...)...)
			j.finish(0)
			stdout, _ := lines(j.Stdout())
			stderr, warnings := lines(j.Stderr())
			if stdout != "hello from 0\nhello from 1\n" || stderr != "complaint from 0\ncomplaint from 1\n" {
				t.Error("the output differs")
			}
			if len(warnings) != min(len(test.warning), 1) || !strings.Contains(strings.Join(warnings, ""), test.warning) {
				t.Errorf("the warnings are %q", warnings)
			}
		})
	}
}
