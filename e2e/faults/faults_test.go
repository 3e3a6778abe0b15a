//go:build cluster

package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

func TestFaults(t *testing.T) {
	// They mostly wait, so all run at once, which t.Parallel would limit to the cores.
	var running sync.WaitGroup
	defer running.Wait()
	for name, fault := range map[string]func(*testing.T){
		"server killed":      serverKilled,
		"Postgres killed":    postgresKilled,
		"Postgres stopped":   postgresStopped,
		"database disk full": databaseDiskFull,
		"spool disk full":    spoolDiskFull,
		"shared memory full": sharedMemoryFull,
		"collector killed":   collectorKilled,
		"forwarder killed":   forwarderKilled,
		"clock skewed":       clockSkewed,
		"node cut":           nodeCut,
		"quota met":          quotaMet,
	} {
		running.Go(func() { t.Run(name, fault) })
	}
}

// recovers wants the job to be seen again, and then to end whole.
func (j *job) recovers() {
	j.t.Helper()
	j.awaitNews()
	j.server.AwaitVerdict(j.t, j.id, func(v api.Verdict) bool { return v.Health == api.OK })
	j.finish(false)
}

func serverKilled(t *testing.T) {
	server := serve(t)
	j := start(t, server, setup{})
	server.Kill(t)
	j.printFor(outage)
	// What is spooled by now must outlive the collector too.
	_ = syscall.Kill(j.pidOf(isCollector), syscall.SIGKILL)
	server.Start(t)
	j.recovers()
}

func signalPostgres(t *testing.T, server *rig.Server, signal syscall.Signal) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(server.Data, "postgres", "postmaster.pid"))
	first, _, _ := strings.Cut(string(text), "\n")
	postmaster, _ := strconv.Atoi(first)
	if postmaster <= 1 {
		t.Fatalf("find Postgres: %q, %v", text, err)
	}
	// Stopped first, so that it starts no process that would be missed.
	_ = syscall.Kill(postmaster, syscall.SIGSTOP)
	for _, pid := range append(proc.Descendants(postmaster, 1000), postmaster) {
		_ = syscall.Kill(pid, signal) // a backend may just have ended
	}
}

func postgresKilled(t *testing.T) {
	server := serveAlone(t)
	j := start(t, server, setup{})
	signalPostgres(t, server, syscall.SIGKILL)
	j.printFor(outage)
	j.recovers()
}

func postgresStopped(t *testing.T) {
	server := serveAlone(t)
	j := start(t, server, setup{})
	signalPostgres(t, server, syscall.SIGSTOP)
	resume := sync.OnceFunc(func() { signalPostgres(t, server, syscall.SIGCONT) })
	defer resume()
	j.printFor(time.Minute)
	resume()
	j.recovers()
}

// smallDisk mounts a file system of that size.
func smallDisk(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,size="+size); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

// fill takes all the room that is left, and returns a function that gives it back.
func fill(t *testing.T, dir string) (empty func()) {
	t.Helper()
	file, err := os.Create(filepath.Join(dir, "ballast"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	return func() { _ = os.Remove(file.Name()) }
}

func databaseDiskFull(t *testing.T) {
	disk := smallDisk(t, "160m")
	server := serveAlone(t, "--data", filepath.Join(disk, "data"))
	j := start(t, server, setup{floodLines: 20_000})
	empty := fill(t, disk)
	j.touch("flood")
	rig.Eventually(t, "Postgres to run out of room", func() (bool, any) {
		return strings.Contains(server.Stderr(), "No space left on device"), nil
	})
	j.printFor(outage)
	empty()
	j.recovers()
}

// With no room on disk, the spool has its memory, and then the ring its latest.
func spoolDiskFull(t *testing.T) {
	server, disk := serve(t), smallDisk(t, "1m")
	fill(t, disk)
	env := []string{"RANKWATCH_SPOOL=" + disk}
	quiet := start(t, server, setup{env: env})
	loud := start(t, server, setup{name: " loud", env: env, floodLines: 1_200_000})
	server.Kill(t)
	loud.touch("flood")
	rig.Eventually(t, "the flood", func() (bool, any) { return len(loud.printed()) > 40e6, nil })
	quiet.printFor(outage)
	server.Start(t)
	quiet.recovers()
	// A job that ends is waited for only briefly, so its backlog must have drained first.
	floodEnd := regexp.MustCompile(`rank 0 line 12\d{5} `)
	rig.Eventually(t, "the end of the flood to be stored", func() (bool, any) {
		stored, err := loud.stored(0)
		last := stored[max(0, len(stored)-200):]
		return floodEnd.MatchString(last), []any{last, err}
	})
	if lost := loud.finish(true); lost == 0 {
		t.Error("no bound was met")
	}
	if left, _ := filepath.Glob(filepath.Join(disk, "rankwatch*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func sharedMemoryFull(t *testing.T) {
	server, shm := serve(t), smallDisk(t, "1m")
	fill(t, shm)
	program := rig.MPICH.Compile(t, "testdata/lines.c")
	command := append([]string{rig.Binary(t), "run", "--name", t.Name(), "--"}, rig.MPICH.Launch(2, program...)...)
	process := rig.Start(t, append(server.Env, "RANKWATCH_SHM="+shm), command...)
	j := &job{t: t, server: server, ranks: 2, dir: process.Cmd.Dir, printed: process.Stdout, process: process}
	id := server.AwaitJob(t, t.Name(), func(job api.Job) bool { return job.Size == 2 }).ID
	server.AwaitVerdict(t, id, func(v api.Verdict) bool {
		return slices.ContainsFunc(v.Findings, func(f api.Finding) bool { return strings.Contains(f.Text, "/dev/shm is full") })
	})
	j.end()
}

func isCollector(args []string) bool { return args[len(args)-1] == "collect" }

func collectorKilled(t *testing.T) {
	j := start(t, serve(t), setup{})
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGTERM, syscall.SIGKILL} {
		_ = syscall.Kill(j.pidOf(isCollector), signal)
		j.printFor(3 * time.Second)
		j.awaitNews()
	}
	j.recovers()
}

// The forwarder and its relay each take over from the other.
func forwarderKilled(t *testing.T) {
	j := start(t, serve(t), setup{})
	for _, name := range []string{"rankwatch-fwd", "output-relay"} {
		_ = syscall.Kill(j.pidOf(func(args []string) bool { return args[0] == name }), syscall.SIGKILL)
		j.printFor(3 * time.Second)
		j.awaitNews()
	}
	j.recovers()
}

// A time namespace shifts the clocks that count from boot. They are the only
// ones that a collector reports; nothing that it sends holds a time of day.
func clockSkewed(t *testing.T) {
	server := serveAlone(t)
	j := start(t, server, setup{before: []string{"unshare", "--time", "--fork", "--monotonic", "3600", "--boottime", "3600"}})
	j.printFor(outage)
	var misdated int
	const query = `SELECT count(*) FROM (SELECT at FROM output UNION ALL SELECT at FROM frames) AS stored
		WHERE at NOT BETWEEN now() - interval '10 minutes' AND now() + interval '1 minute'`
	if err := server.DB(t).QueryRow(t.Context(), query).Scan(&misdated); err != nil || misdated > 0 {
		t.Errorf("%d rows are misdated: %v", misdated, err)
	}
	j.recovers()
}

func nodeCut(t *testing.T) {
	// Slurm must not give the node up while it is cut.
	bed := testbed.Up(t, []wire.Scheduler{slurm.Name}, "TESTBED_SLURM_EXTRA=SlurmdTimeout=600")
	server := rig.ServeOn(t, bed.Head, "--stall-after", stallAfter, "--database-url", pgtest.URL(t))
	program := bed.Compile(t, rig.OpenMPI, "testdata/lines.c", "lines")
	submitted := bed.Submit(t, testbed.Spec{
		Scheduler: slurm.Name, Name: "cut", Ranks: 3,
		Env:    []string{"RANKWATCH_SERVER=" + server.URL, "RANKWATCH_TOKEN=" + server.Token},
		Script: bed.Binary + " run -- srun --mpi=pmix " + program + "; echo status $?",
	})
	j := &job{t: t, server: server, ranks: 3, dir: bed.Shared, printed: submitted.Output}
	j.awaitStart("cut")
	bed.Do(t, "cut", "n3")
	server.AwaitVerdict(t, j.id, func(v api.Verdict) bool {
		return slices.ContainsFunc(v.Findings, func(f api.Finding) bool { return slices.Contains(f.Nodes, "n3") })
	})
	j.printFor(outage)
	bed.Do(t, "heal", "n3")
	j.recovers()
	rig.Eventually(t, "the nodes to be clean", func() (bool, any) {
		var left string
		for _, node := range testbed.Nodes() {
			left += bed.Run(t, bed.AsRoot(node, "find", "/dev/shm", "/tmp", "/var/tmp", "-maxdepth", "1", "-name", "rankwatch-[0-9]*")...)
		}
		return left == "", left
	})
}

func quotaMet(t *testing.T) {
	const quota = 8 << 20
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte("server:\n  ingest:\n    output_quota: 8MB\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := serve(t, "--config", config)
	quiet := start(t, server, setup{})
	loud := start(t, server, setup{name: " loud", floodLines: 2_800_000}) // over 100 MB
	loud.touch("flood")
	rig.Eventually(t, "the flood", func() (bool, any) {
		time.Sleep(time.Second) // it is a lot to read
		return len(loud.printed()) > 100e6, nil
	})
	quiet.recovers()
	loud.finish(true)
	rig.Eventually(t, "the start and the latest output, within the quota", func() (bool, any) {
		stored, err := loud.stored(0)
		return err == nil && len(stored) <= quota && strings.HasPrefix(stored, numbered(0, 1)), len(stored)
	})
}
