package rig

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// Process is a command that a test started, with all that it starts in turn.
type Process struct {
	Cmd *exec.Cmd
	// Stdin stays open and empty unless the test writes to it, so a read blocks.
	Stdin io.WriteCloser

	t              testing.TB
	mark           string // in the environment of every descendant
	stdout, stderr string
	done           chan struct{}
}

// Start runs a command in a new folder. When the test ends, it and its
// descendants are ended; if the test failed, their last output is logged.
func Start(t testing.TB, env []string, command ...string) *Process {
	t.Helper()
	logs := t.TempDir()
	p := &Process{
		Cmd: exec.Command(command[0], command[1:]...), t: t, mark: "RIG_MARK=" + rand.Text(),
		stdout: filepath.Join(logs, "stdout"), stderr: filepath.Join(logs, "stderr"), done: make(chan struct{}),
	}
	stdout, stderr := create(t, p.stdout), create(t, p.stderr)
	defer stdout.Close()
	defer stderr.Close()
	p.Cmd.Stdout, p.Cmd.Stderr, p.Cmd.Dir = stdout, stderr, t.TempDir()
	p.Cmd.Env = append([]string{p.mark}, env...)
	var err error
	if p.Stdin, err = p.Cmd.StdinPipe(); err == nil {
		err = p.Cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.Cmd.Wait() // Wait reports the status
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			t.Logf("%q\nstdout: %s\nstderr: %s", command, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func create(t testing.TB, path string) *os.File {
	t.Helper()
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func tail(text string) string { return text[max(0, len(text)-3000):] }

// Stdout is what the command has written there so far.
func (p *Process) Stdout() string { return readAll(p.stdout) }

// Stderr is what the command has written there so far.
func (p *Process) Stderr() string { return readAll(p.stderr) }

func readAll(path string) string {
	text, _ := os.ReadFile(path) // Start made it
	return string(text)
}

// Exited reports whether the command has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the command's exit status, which is -1 after a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * Patience):
		p.t.Fatalf("%q did not end", p.Cmd.Args)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Descendants returns the live processes that came from the command, itself
// included, also those that have left its session.
func (p *Process) Descendants() []int {
	var pids []int
	files, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is well formed
	for _, file := range files {
		if environ, _ := os.ReadFile(file); bytes.Contains(environ, []byte(p.mark)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Stop asks the command to end, and kills whatever is left after a few seconds.
func (p *Process) Stop() {
	_ = p.Cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if p.Exited() && len(p.Descendants()) == 0 {
			return
		}
	}
	for _, pid := range p.Descendants() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	<-p.done
}
