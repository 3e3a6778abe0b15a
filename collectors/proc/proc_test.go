package proc

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// start runs a script whose stdin stays open and empty.
func start(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir = t.TempDir()
	_, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

func await[T comparable](t *testing.T, want T, get func() T) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); get() != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("got %+v, want %+v", get(), want)
		}
	}
}

func TestBlockedSaysInWhatAndOnWhat(t *testing.T) {
	for script, want := range map[string][2]string{
		"exec cat":                         {"read", "stdin"},
		"mkfifo mesh.in; exec cat mesh.in": {"open", "mesh.in"},
		"exec cat /dev/stdin":              {"read", "pipe"},
		"exec sleep 100":                   {"sleep", ""},
	} {
		pid := start(t, script).Process.Pid
		await(t, want, func() [2]string {
			blocked := ReadBlocked(pid, pid, wire.ProcSleeping)
			return [2]string{blocked.Syscall, blocked.Target}
		})
	}
}

func TestProcessThroughItsLife(t *testing.T) {
	cmd := start(t, "kill -STOP $$; exit 7")
	process, err := Open(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	defer process.Close()
	var sample Sample
	state := func() wire.ProcState {
		sample, _ = process.Sample()
		return sample.State
	}
	await(t, wire.ProcStopped, state)
	if sample.PPID != os.Getpid() || sample.RSS == 0 || sample.IO.Read == 0 || sample.Traced {
		t.Errorf("stopped: %+v", sample)
	}
	process.Signal(syscall.SIGCONT)
	await(t, wire.ProcExited, state)
	if sample.Exit != 7 {
		t.Errorf("the status is %d", sample.Exit)
	}
	_ = cmd.Wait()
	if _, err := process.Sample(); !IsGone(err) {
		t.Errorf("after its end: %v", err)
	}
}

func TestFamily(t *testing.T) {
	parent := start(t, "exec 3<&0; (cat <&3; true); true").Process.Pid
	await(t, 2, func() int { return len(Descendants(parent, 10)) })
	if got := Descendants(parent, 1); len(got) != 1 {
		t.Errorf("a limit of 1 gave %v", got)
	}
	args := Ancestor(Descendants(parent, 10)[1], func(program string) bool { return program == os.Args[0] })
	if !slices.Equal(args, os.Args) {
		t.Errorf("the ancestor is %q", args)
	}
}

func TestFilesLeaveOutPipes(t *testing.T) {
	script := "exec 3>data >log 4</dev/zero 5>&1; printf 12345 >&3; printf ab; read line" // another program would open files as it starts
	cmd := start(t, script)
	await(t, 4, func() int { return int(ReadFiles(cmd.Process.Pid).Redirected) })
	if got := ReadFiles(cmd.Process.Pid); got.Position != 5 || !got.Endless || !slices.Equal(got.Names, []string{filepath.Join(cmd.Dir, "data")}) {
		t.Errorf("got %+v", got)
	}
}

func TestStatWithAHostileName(t *testing.T) {
	stat, err := parseStat([]byte("7 (a) Z (b) D 3 0 0 0 0 0 0 0 0 0 20 5 0 0 0 0 4 0 900 0 1"))
	if err != nil || stat.Name != "a) Z (b" || stat.State != wire.ProcInKernel || stat.PPID != 3 || stat.CPU != 25*Tick || stat.Threads != 4 {
		t.Errorf("got %+v, %v", stat, err)
	}
	for _, text := range []string{"", "7 (a", "7 )a( R", "7 (a)"} {
		if _, err := parseStat([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
