//go:build cluster

package slow

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/e2e/rig"
)

type fault struct {
	name    string
	ranks   int
	kind    api.FindingKind
	says    string
	sampled bool // its share is known from heartbeats
	// seconds must be sampled for it to be sure to show.
	seconds float64
	prefix  func(*testing.T) []string
}

type site struct {
	*rig.Server
	program []string
}

func newSite(t *testing.T) site {
	return site{rig.Serve(t), rig.OpenMPI.Compile(t, "testdata/slow.c")}
}

type run struct {
	*rig.Process
	id   int64
	stop string
}

func (s site) start(t *testing.T, f fault, has string) run {
	t.Helper()
	r, name, prefix := run{stop: filepath.Join(t.TempDir(), "stop")}, f.name+has, []string{"env"}
	if f.prefix != nil {
		prefix = f.prefix(t)
	}
	r.Process = s.Run(t, name, rig.OpenMPI.Launch(f.ranks, slices.Concat(prefix, s.program, []string{f.name, has, r.stop})...)...)
	r.id = s.AwaitJob(t, name, nil).ID
	return r
}

// end returns the last verdict.
func (s site) end(t *testing.T, r run) api.Verdict {
	t.Helper()
	if err := os.WriteFile(r.stop, nil, 0o600); err != nil || r.Wait() != 0 {
		t.Fatal(err, r.Stderr())
	}
	return s.AwaitVerdict(t, r.id, func(v api.Verdict) bool { return v.Ending != "" })
}

func (s site) check(t *testing.T, f fault) {
	faulty, twin := s.start(t, f, "1"), s.start(t, f, "0")
	if f.sampled {
		f.seconds = max(f.seconds, rig.LeastSampled.Seconds())
	}
	s.AwaitSampled(t, faulty.id, f.seconds)
	v := s.AwaitVerdict(t, faulty.id, func(v api.Verdict) bool { return rig.FindingOf(v, f.kind, f.says) != nil })
	// Other tests' processes are real neighbours.
	if healthy := s.Verdict(t, twin.id); rig.FindingOf(healthy, f.kind, "") != nil && (f.kind != api.BusyCores || rig.OwnCost(t, twin.Stdout()) < 0.1) {
		t.Errorf("its twin has %+v", healthy.Findings)
	}
	if last := s.end(t, faulty); f.kind != api.MemoryGrowth { // which is a forecast
		v = last
	}
	rig.WantShare(t, v, rig.FindingOf(v, f.kind, f.says), rig.OwnCost(t, faulty.Stdout()), f.sampled)
}

func TestWhatTheKernelCounts(t *testing.T) {
	s := newSite(t)
	for _, f := range []fault{
		{name: "pinned", ranks: 2, kind: api.SharedCores, says: "2 busy threads of the job share 1 core"},
		{name: "threads", ranks: 1, kind: api.SharedCores, says: "2 busy threads of the job share 1 core"},
		{name: "neighbour", ranks: 1, kind: api.BusyCores},
		{name: "files", ranks: 1, kind: api.FileIO, seconds: 20, prefix: onDisk},
		{name: "swaps", ranks: 1, kind: api.Swapping, seconds: 20, prefix: func(t *testing.T) []string { return rig.InMemory(t, 150, true) }},
	} {
		t.Run(f.name, func(t *testing.T) {
			switch f.name {
			case "neighbour":
				rig.Start(t, os.Environ(), "sh", "-c", `exec taskset -c "$(taskset -cp $$ | grep -Po ': \K\d+')" sh -c 'while :; do :; done'`)
			case "swaps":
				addSwap(t)
			}
			s.check(t, f)
		})
	}
}

func onDisk(*testing.T) []string { return []string{"env", "-C", "/var/tmp"} }

// addSwap gives the machine some until the test ends.
func addSwap(t *testing.T) {
	file, err := os.CreateTemp("/var/tmp", "swap")
	if err != nil {
		t.Fatal(err)
	}
	shell := func(script string) {
		if out, err := exec.Command("sh", "-c", "PATH=$PATH:/usr/sbin; "+script, file.Name()).CombinedOutput(); err != nil {
			t.Errorf("%s: %v: %s", script, err, out)
		}
	}
	t.Cleanup(func() { shell(`swapoff "$0"; rm "$0"`) })
	file.Close()
	shell(`fallocate -l 512M "$0" && mkswap "$0" && swapon "$0"`)
}

func TestWhatHeartbeatsShow(t *testing.T) {
	s := newSite(t)
	var running sync.WaitGroup
	for _, f := range []fault{
		{name: "leaks", ranks: 1, kind: api.MemoryGrowth, says: "its limit of 1000 MiB", seconds: 30,
			prefix: func(t *testing.T) []string { return rig.InMemory(t, 1000, false) }},
		{name: "slows", ranks: 1, kind: api.Slowdown, seconds: 55},
		{name: "straggles", ranks: 3, kind: api.Straggler, says: "waiting for rank 2", sampled: true, seconds: 40},
		{name: "turns", ranks: 2, kind: api.Imbalance, says: "in MPI_Barrier at slow.c:", sampled: true, seconds: 60},
	} {
		running.Go(func() { t.Run(f.name, func(t *testing.T) { s.check(t, f) }) })
	}
	running.Wait()
}

func TestTheSummaryIsInWhyTheReportAndAComparison(t *testing.T) {
	s, f := newSite(t), fault{name: "pinned", ranks: 2}
	// Each figure comes at a time of its own: the kernel's counts lag the heartbeats by some seconds.
	for _, has := range []string{"0", "1"} {
		r := s.start(t, f, has)
		s.AwaitVerdict(t, r.id, func(v api.Verdict) bool {
			return v.Efficiency != nil && v.Efficiency.StepsPerSecond > 0 && (has == "0" || rig.FindingOf(v, api.SharedCores, "Ranks 0-1") != nil)
		})
		s.end(t, r)
	}
	for command, wants := range map[string][]string{
		"why 2":                      {"% useful work", "waiting for a core or swap", "Peak memory of a node", "Slow: Ranks 0-1", "a core of its own"},
		"report 2 --format markdown": {"## Where the time goes", "- Slow: Ranks 0-1"},
		"report 2":                   {"Useful work", "share 1 core"},
		"compare 2":                  {"JOB 1", "Step rate", "shared cores", "Open MPI"},
	} {
		p := s.Command(t, strings.Fields(command)...)
		p.Wait()
		for _, want := range wants {
			if !strings.Contains(strings.Join(strings.Fields(p.Stdout()), " "), want) {
				t.Errorf("%s lacks %q:\n%.3000s%s", command, want, p.Stdout(), p.Stderr())
			}
		}
	}
}

func TestWorkBetweenPollsIsNoWait(t *testing.T) {
	// A rank whose polls yield a crowded core waits for its next turn inside MPI.
	unyielding := func(*testing.T) []string { return []string{"env", "OMPI_MCA_mpi_yield_when_idle=0"} }
	s, f := newSite(t), fault{name: "overlaps", ranks: 2, prefix: unyielding}
	if e := s.AwaitSampled(t, s.start(t, f, "0").id, 10).Efficiency; e.InCalls > 0.4 {
		t.Errorf("its time is %s", e.Time())
	}
}
