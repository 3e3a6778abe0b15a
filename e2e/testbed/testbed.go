// Package testbed gives a test real Slurm and Grid Engine clusters on three
// nodes of this machine, through the script beside it. It needs root.
package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// User owns the jobs.
const User = "mpitest"

// Nodes are the compute nodes. The schedulers run on "ctl".
func Nodes() []string { return []string{"n1", "n2", "n3"} }

// Bed is a running test bed.
type Bed struct {
	// Head is this machine's address as the nodes reach it: give it to rig.ServeOn.
	Head string
	// Shared is the one folder that this machine, the nodes and User all have.
	Shared string
	// Binary is a copy of rankwatch in Shared.
	Binary string
	// MungeSocket is munged's socket, here and on every node, once Slurm is up.
	MungeSocket string
	// Env finds the schedulers' commands. It holds no variable of rankwatch's.
	Env []string

	dir    string
	script string
}

// Up starts the schedulers on a test bed of their own, which is taken down when
// the test ends, or its process dies. Settings are the script's variables, such
// as "TESTBED_MPICH_FIX=0".
func Up(t testing.TB, schedulers []wire.Scheduler, settings ...string) *Bed {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("the test bed needs root")
	}
	number, lock := reserve(t)
	defer lock.Close()
	net := fmt.Sprintf("10.77.%d", number)
	dir := fmt.Sprintf("/var/tmp/rankwatch-testbed-%d", number)
	b := &Bed{
		Head: net + ".1", Shared: dir + "/shared", MungeSocket: dir + "/slurm/munge/socket",
		dir: dir, script: rig.Path("e2e", "testbed", "testbed"),
	}
	b.Env = slices.Clip(append([]string{
		"PATH=" + dir + "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"TESTBED_DIR=" + dir, "TESTBED_NET=" + net,
		"SLURM_CONF=" + dir + "/slurm/slurm.conf", "SGE_ROOT=" + dir + "/sge", "SGE_CELL=default",
	}, settings...))

	b.Do(t, "down") // what a crash of the machine may have left
	b.takeDownAtEnd(t, lock)
	up := []string{"up"}
	for _, scheduler := range schedulers {
		up = append(up, string(scheduler))
	}
	b.Do(t, up...)
	b.Binary = b.Copy(t, rig.Binary(t), "rankwatch")
	return b
}

// reserve locks a number for the test bed's network and folder.
func reserve(t testing.TB) (int, *os.File) {
	t.Helper()
	for number := 40; number < 100; number++ {
		lock, err := os.OpenFile(fmt.Sprintf("/run/rankwatch-testbed-%d.lock", number), os.O_CREATE|os.O_RDONLY, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			return number, lock
		}
		lock.Close()
	}
	t.Fatal("too many test beds are up")
	return 0, nil
}

// takeDownAtEnd leaves the work to a process that waits for its stdin to close,
// because a test that times out or is interrupted runs no clean-up.
func (b *Bed) takeDownAtEnd(t testing.TB, lock *os.File) {
	t.Helper()
	var out bytes.Buffer
	cmd := exec.Command("/bin/sh", "-c", `read -r _; exec "$0" down`, b.script)
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.ExtraFiles = b.Env, "/", &out, []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	alive, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		alive.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("take the test bed down: %v: %s", err, &out)
		}
	})
}

// Try runs a command on this machine, in Shared, and returns its trimmed stdout.
// The schedulers' commands, such as sbatch and qmod, are found by name.
func (b *Bed) Try(env []string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/usr/bin/env", command...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = slices.Concat(b.Env, env), &stderr, rig.Patience
	if _, err := os.Stat(b.Shared); err == nil {
		cmd.Dir = b.Shared
	}
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s%s", command, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Run is Try for a command that must succeed.
func (b *Bed) Run(t testing.TB, command ...string) string {
	t.Helper()
	out, err := b.Try(nil, command...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Do runs a verb of the script, such as "cut", "n2".
func (b *Bed) Do(t testing.TB, args ...string) string {
	t.Helper()
	return b.Run(t, append([]string{b.script}, args...)...)
}

// AsRoot returns the command line that runs a command on a node, for Run, Try or
// rig.Start. It must be given Env.
func (b *Bed) AsRoot(node string, command ...string) []string {
	return append([]string{b.script, "exec", node}, command...)
}

// AsUser is AsRoot for User.
func (b *Bed) AsUser(node string, command ...string) []string {
	return append([]string{b.script, "exec", "-u", node}, command...)
}

// Write makes an executable file in Shared, and returns its path.
func (b *Bed) Write(t testing.TB, name, content string) string {
	t.Helper()
	// Another process writes it: a descriptor that a parallel test's fork
	// inherited would make the file "busy" when it is run.
	path := filepath.Join(b.Shared, name)
	cmd := exec.Command("install", "-m", "755", "/dev/stdin", path)
	cmd.Stdin = strings.NewReader(content)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("write %s: %v: %s", path, err, out)
	}
	return path
}

// Copy puts a file of this machine in Shared, and returns its path there.
func (b *Bed) Copy(t testing.TB, source, name string) string {
	t.Helper()
	path := filepath.Join(b.Shared, name)
	b.Run(t, "install", "-m", "755", source, path)
	return path
}

// Compile builds an MPI program into Shared, and returns its path.
func (b *Bed) Compile(t testing.TB, mpi rig.MPI, source, name string, flags ...string) string {
	t.Helper()
	return b.Copy(t, mpi.Compile(t, source, flags...)[0], name+"."+string(mpi))
}
