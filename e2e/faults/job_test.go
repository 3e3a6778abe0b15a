//go:build cluster

package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/e2e/rig"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const (
	// Outages last longer than stallAfter, so that one mistaken for a stall shows.
	stallAfter = "10s"
	outage     = 15 * time.Second
)

// starting lets one server start at a time. A dozen at once would starve those that run.
var starting sync.Mutex

// serve starts a server whose Postgres is shared, and so not to be broken.
func serve(t *testing.T, flags ...string) *rig.Server {
	t.Helper()
	return serveAlone(t, append(flags, "--database-url", pgtest.URL(t))...)
}

func serveAlone(t *testing.T, flags ...string) *rig.Server {
	t.Helper()
	starting.Lock()
	defer starting.Unlock()
	return rig.Serve(t, append([]string{"--stall-after", stallAfter}, flags...)...)
}

// job is testdata/lines.c under watch.
type job struct {
	t       *testing.T
	server  *rig.Server
	id      int64
	ranks   int
	dir     string        // where it looks for files that steer it
	printed func() string // the job's own stdout
	process *rig.Process  // nil under a scheduler
}

// setup is how a job differs from the usual one.
type setup struct {
	name       string
	env        []string
	before     []string // a command that runs `rankwatch run`
	floodLines int
}

// start runs two ranks on this machine, and waits until both report.
func start(t *testing.T, server *rig.Server, s setup) *job {
	t.Helper()
	name := t.Name() + s.name
	program := append(rig.MPICH.Compile(t, "testdata/lines.c"), strconv.Itoa(s.floodLines))
	command := slices.Concat(s.before, []string{rig.Binary(t), "run", "--name", name, "--"}, rig.MPICH.Launch(2, program...))
	process := rig.Start(t, slices.Concat(server.Env, s.env), command...)
	j := &job{t: t, server: server, ranks: 2, dir: process.Cmd.Dir, printed: process.Stdout, process: process}
	j.awaitStart(name)
	return j
}

func (j *job) awaitStart(name string) {
	j.t.Helper()
	j.id = j.server.AwaitJob(j.t, name, func(job api.Job) bool { return job.LaunchID != 0 }).ID
	j.awaitNews()
}

// awaitNews waits until the server has more output of every rank than it has now.
func (j *job) awaitNews() {
	j.t.Helper()
	for rank := range j.ranks {
		seen := -1
		rig.Eventually(j.t, fmt.Sprint("new output of rank ", rank), func() (bool, any) {
			stored, err := j.stored(rank)
			if err == nil && seen < 0 {
				seen = len(stored)
			}
			return err == nil && len(stored) > seen, err
		})
	}
}

func (j *job) stored(rank int) (string, error) {
	text, err := j.server.Fetch(fmt.Sprintf("/api/v1/jobs/%d/output?rank=%d&stream=stdout", j.id, rank), "text/plain")
	return string(text), err
}

// printFor waits while the job prints for at least that long, which shows that
// it is not held up by the fault.
func (j *job) printFor(d time.Duration) {
	j.t.Helper()
	lines := func() int { return strings.Count(j.printed(), "rank 1 line") }
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		before := lines()
		rig.Eventually(j.t, "the job to print", func() (bool, any) { return lines() > before, before })
	}
}

func (j *job) touch(name string) {
	j.t.Helper()
	if err := os.WriteFile(filepath.Join(j.dir, name), nil, 0o600); err != nil {
		j.t.Fatal(err)
	}
}

// pidOf finds one of the job's processes by its command line.
func (j *job) pidOf(matches func(args []string) bool) (found int) {
	j.t.Helper()
	rig.Eventually(j.t, "a process of the job", func() (bool, any) {
		for _, pid := range j.process.Descendants() {
			if args := proc.Cmdline(pid); len(args) > 0 && matches(args) {
				found = pid
			}
		}
		return found != 0, nil
	})
	return found
}

// end stops the job, checks its own output and status, and returns what each rank wrote.
func (j *job) end() []string {
	j.t.Helper()
	j.touch("stop")
	if j.process == nil {
		rig.Eventually(j.t, "the job to end well", func() (bool, any) { return strings.Contains(j.printed(), "status 0\n"), nil })
	} else if status := j.process.Wait(); status != 0 || j.process.Stderr() != "" {
		j.t.Fatalf("the job ended with %d", status)
	}
	// The launcher mixes the ranks' output, in the middle of a line during a flood.
	own, written, size := j.printed(), make([]string, j.ranks), 0
	for rank := range written {
		end := regexp.MustCompile(fmt.Sprintf(`rank %d end (\d+)\n`, rank)).FindStringSubmatch(own[max(0, len(own)-1<<16):])
		if end == nil {
			j.t.Fatalf("rank %d did not print its last line", rank)
		}
		count, _ := strconv.ParseUint(end[1], 10, 64)
		written[rank] = numbered(rank, count) + end[0]
		size += len(written[rank])
	}
	if own = strings.TrimSuffix(own, "status 0\n"); len(own) != size || !interleaves(own, written) {
		j.t.Fatalf("the job's own output is not what its ranks wrote: %d bytes of %d", len(own), size)
	}
	return written
}

// numbered is what testdata/lines.c prints.
func numbered(rank int, count uint64) string {
	var text strings.Builder
	for line := range count {
		noise := line * 0x9e3779b97f4a7c15
		fmt.Fprintf(&text, "rank %d line %d %016x\n", rank, line, noise^noise>>29)
	}
	return text.String()
}

// interleaves reports whether each part's bytes are in the whole, in order.
func interleaves(whole string, parts []string) bool {
	for _, part := range parts {
		for i := 0; i < len(whole) && part != ""; i++ {
			if whole[i] == part[0] {
				part = part[1:]
			}
		}
		if part != "" {
			return false
		}
	}
	return true
}

// pieces reads all that is stored of a rank's stdout.
func (j *job) pieces(rank int) (all []api.Piece, err error) {
	for cursor := ""; ; {
		var page api.OutputPage
		path := fmt.Sprintf("/api/v1/jobs/%d/output?rank=%d&stream=stdout&limit=5000&cursor=%s", j.id, rank, cursor)
		body, err := j.server.Fetch(path, "application/json")
		if err == nil {
			err = json.Unmarshal(body, &page)
		}
		if all, cursor = append(all, page.Pieces...), page.Next; err != nil || cursor == "" {
			return all, err
		}
	}
}

// missing returns the size of the gaps, and an error unless every other byte of
// written is stored once and in its place. It reads pieces because plain text
// does not tell whether the line end before a gap's marker is the rank's own.
func (j *job) missing(rank int, written string) (total int64, err error) {
	pieces, err := j.pieces(rank)
	if err != nil {
		return 0, err
	}
	var end int64
	for _, p := range pieces {
		if p.Gap < 0 || p.Offset != end+p.Gap {
			return 0, fmt.Errorf("a piece at %d with a gap of %d follows one that ends at %d", p.Offset, p.Gap, end)
		}
		end, total = p.Offset+int64(len(p.Text)), total+p.Gap
		if end > int64(len(written)) || written[p.Offset:end] != p.Text {
			return 0, fmt.Errorf("bytes %d to %d are not those written", p.Offset, end)
		}
	}
	if end != int64(len(written)) {
		return 0, fmt.Errorf("what is stored ends at %d of %d", end, len(written))
	}
	return total, nil
}

// finish ends the job, and wants all that it wrote stored, with gaps only where allowed.
func (j *job) finish(gapsAllowed bool) (lost int64) {
	j.t.Helper()
	for rank, written := range j.end() {
		var gaps int64
		rig.Eventually(j.t, fmt.Sprint("all output of rank ", rank), func() (bool, any) {
			var err error
			gaps, err = j.missing(rank, written)
			return err == nil, err
		})
		if lost += gaps; gaps > 0 && (rank > 0 || !gapsAllowed) {
			j.t.Errorf("%d bytes of rank %d are missing", gaps, rank)
		}
	}
	var list struct{ Incidents []api.Incident }
	if j.server.Get(j.t, "/incidents", &list); len(list.Incidents) > 0 {
		j.t.Errorf("a false incident: %+v", list.Incidents[0])
	}
	if j.process != nil {
		rig.Eventually(j.t, "the job's processes to go", func() (bool, any) {
			left := j.process.Descendants()
			return len(left) == 0, left
		})
	}
	return lost
}
