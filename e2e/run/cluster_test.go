//go:build cluster

package run

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/e2e/testbed"
)

// cluster is a test bed with a server.
type cluster struct {
	*testbed.Bed
	server *rig.Server
}

func (c cluster) submit(t *testing.T, spec testbed.Spec) *testbed.Job {
	t.Helper()
	spec.Env = []string{"RANKWATCH_SERVER=" + c.server.URL, "RANKWATCH_TOKEN=" + c.server.Token}
	spec.Script = fmt.Sprintf("%s run -- %s; echo status $?", c.Binary, spec.Script)
	return c.Submit(t, spec)
}

// awaitAll waits for each rank's stored stdout to be a line with its number.
func (c cluster) awaitAll(t *testing.T, name string, ranks int, format string) {
	t.Helper()
	id := c.server.AwaitJob(t, name, func(job api.Job) bool { return job.Size == ranks }).ID
	for rank := range ranks {
		rig.Eventually(t, fmt.Sprint("the output of rank ", rank), func() (bool, any) {
			got := c.server.Output(t, id, rank, "stdout")
			return got == fmt.Sprintf(format, rank), got
		})
	}
}

// Commands that list what rankwatch has on a node.
const (
	files     = `find /dev/shm /tmp /var/tmp -maxdepth 2 -path '*/rankwatch-[0-9]*'`
	processes = `grep -s rankwatch /proc/[0-9]*/comm`
)

func (c cluster) awaitClean(t *testing.T) {
	t.Helper()
	c.awaitNone(t, files+";"+processes)
}

func (c cluster) awaitNone(t *testing.T, list string) {
	t.Helper()
	rig.Eventually(t, "nothing to be left on the nodes", func() (bool, any) {
		var left string
		for _, node := range testbed.Nodes() {
			left += c.Run(t, c.AsRoot(node, "sh", "-c", list+"; true")...)
		}
		return left == "", left
	})
}

func TestJobsArriveWholeAndLeaveNothing(t *testing.T) {
	bed := testbed.Up(t, testbed.Both())
	c := cluster{bed, rig.ServeOn(t, bed.Head)}
	hello := map[rig.MPI]string{}
	for _, mpi := range rig.Both() {
		hello[mpi] = bed.Compile(t, mpi, "testdata/hello.c", "hello")
	}

	// Only Slurm's backfill starts such a job, every 30 s, so it is submitted early,
	// and behind the others.
	parts := c.submit(t, testbed.Spec{
		Scheduler: slurm.Name, Name: "parts", Options: []string{"--nice=1000", "-n", "1", "-w", "n1", ":", "--nice=1000", "-n", "2", "-w", "n2"},
		Script: "srun sh -c 'echo $SLURM_PROCID' : sh -c 'echo $SLURM_PROCID'",
	})

	for _, path := range testbed.Paths() {
		t.Run(path.Name, func(t *testing.T) {
			j := c.submit(t, testbed.Spec{Scheduler: path.Scheduler, Name: path.Name, Ranks: 4, Script: path.Launcher + " " + hello[path.MPI]})
			j.AwaitOutput(t, "status 0")
			if got := strings.Count(j.Output(), "\n"); got != 2*4+1 {
				t.Errorf("the job's output has %d lines", got)
			}
			c.awaitAll(t, path.Name, 4, "hello from %d\n")
			c.awaitClean(t)
		})
	}

	t.Run("heterogeneous", func(t *testing.T) {
		parts.AwaitOutput(t, "status 0")
		c.awaitAll(t, "parts", 3, "%d\n")
		c.awaitClean(t)
	})

	t.Run("crashed", func(t *testing.T) {
		// Each rank dies as soon as its forwarder has passed the line on.
		const script = `w="last words of $SLURM_PROCID"; echo $w; until grep -q "$w" crashed.out; do sleep 0.01; done; kill -KILL $$`
		c.submit(t, testbed.Spec{Scheduler: slurm.Name, Name: "crashed", Ranks: 3, Script: "srun sh -c '" + script + "'"}).AwaitOutput(t, "status 137")
		c.awaitAll(t, "crashed", 3, "last words of %d\n")
		c.awaitClean(t)
	})

	for name, path := range map[string]testbed.Path{"scancel": testbed.Paths()[0], "qdel": testbed.Paths()[5]} {
		t.Run(name, func(t *testing.T) { c.cancelled(t, name, path, hello[path.MPI]) })
	}
}

// cancelled also shows that pages with no name still serve: a new collector
// finds them, and so does the MPI program that a rank's script starts late.
func (c cluster) cancelled(t *testing.T, name string, path testbed.Path, hello string) {
	// Cancel ends the ranks that qdel misses, if their program is the test bed's own.
	sleep := c.Copy(t, "/bin/sleep", name+"-sleep")
	script := fmt.Sprintf("echo $PMI_RANK; until [ -e %s.go ]; do sleep 0.2; done; %s 2>/dev/null && exec %s 600", name, hello, sleep)
	j := c.submit(t, testbed.Spec{Scheduler: path.Scheduler, Name: name, Ranks: 3, Script: path.Launcher + " sh -c '" + script + "'"})
	c.awaitAll(t, name, 3, "%d\n")
	c.awaitNone(t, files)
	c.Run(t, c.AsRoot("n2", "sh", "-c", `kill -KILL $(grep -slxz 'c[o]llect' /proc/[0-9]*/cmdline | cut -d/ -f3)`)...)
	c.Write(t, name+".go", "")
	c.awaitAll(t, name, 3, "%d\nhello from %[1]d\n")
	c.awaitNone(t, files)
	j.Cancel()
	c.awaitClean(t)
}
