package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/proc"
)

const (
	// pageWithin is how long a rank has to make its page before it counts as having none.
	pageWithin = 500 * time.Millisecond
	// A scan comes soon after one that found something new, and then less and less often.
	scanSoonest = 250 * time.Millisecond
	scanLatest  = 5 * time.Second

	forwarderName = "rankwatch-fwd"
	relayName     = "output-relay"
	forwarderPage = 3 // the descriptor under which it has its page
)

// procScan searches /proc for the job's ranks that the folder does not show.
type procScan struct {
	dir       string
	due       time.Duration
	pause     time.Duration
	roles     map[int]role // of the processes that are old enough to tell
	launchers []int        // that may yet start ranks here
	sawPages  bool         // a rank has a page that this collector does not hold
	pending   bool         // a process may yet turn out to be a rank with no page
	// withdrawn says that ranks have given up their pages, to be rid of our processes.
	withdrawn bool
	// onlyWatching, if set, leaves out the forwarders that look to another lock for their collector.
	onlyWatching *probe.FolderLock
}

type role uint8

const (
	undecided role = iota
	unrelated
	launcher
	forwarder
)

type unprobed struct {
	pid     int
	started time.Duration
	place   identity.Place
	env     identity.Env
	command []string
}

// search returns the pages with no name that no collector has, and the ranks
// with no page that are not held already.
func (s *procScan) search(now time.Duration, held func(identity.Place) bool) (pages []*page, found []unprobed) {
	pids, _ := proc.PIDs() // with no /proc there is nothing to find
	roles := make(map[int]role, len(pids))
	s.launchers, s.pending = nil, false
	for _, pid := range pids {
		role := s.roles[pid]
		var candidate *unprobed
		if role == undecided {
			role, candidate = s.examine(pid)
		}
		switch {
		case role == launcher:
			s.launchers = append(s.launchers, pid)
		case role == forwarder:
			pages, role = append(pages, s.orphanedPage(pid)...), unrelated
		case candidate == nil || s.withdrawn || held(candidate.place):
		default:
			found = append(found, s.confirmUnprobed(*candidate, role == undecided)...)
		}
		roles[pid] = role
	}
	s.roles = roles
	s.pause = min(s.pause+scanSoonest, scanLatest)
	if s.pending {
		s.pause = scanSoonest
	}
	s.due = now + s.pause
	return pages, found
}

// confirmUnprobed returns a rank that this collector does not hold, if it surely has no page.
func (s *procScan) confirmUnprobed(rank unprobed, young bool) []unprobed {
	switch mappings := proc.Mappings(rank.pid); {
	case mappings == "": // it is exiting
	case strings.Contains(mappings, s.dir+"/"):
		s.sawPages = true
	case young:
		s.pending = true
	default:
		s.pending = true
		return []unprobed{rank}
	}
	return nil
}

// orphanedPage opens a forwarder's page, if that is this job's, has no name and no
// collector, and its rank lives or has left something to send. A step's
// collector dies with the step, and may have been serving others.
func (s *procScan) orphanedPage(pid int) []*page {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, forwarderPage)
	name, _ := os.Readlink(path)
	if !strings.HasPrefix(name, s.dir+"/") || !strings.HasSuffix(name, " (deleted)") {
		return nil
	}
	if s.onlyWatching != nil && !s.onlyWatching.WatchedBy(pid) {
		return nil
	}
	orphan, err := ownPage(path)
	if err != nil {
		return nil
	}
	info, err := orphan.Info()
	stdout, stderr, _ := orphan.Rings() // a page that cannot be read has none
	unsent := stdout.Written > stdout.Committed || stderr.Written > stderr.Committed
	if err != nil || info.Released && info.State.Gone() && !unsent {
		orphan.close()
		return nil
	}
	return []*page{orphan}
}

func (s *procScan) launcherAlive() bool {
	return slices.ContainsFunc(s.launchers, func(pid int) bool {
		stat, err := proc.ReadStat(pid)
		return err == nil && !stat.State.Gone()
	})
}

// examine decides what a process is, and describes it if it is a rank of this job.
func (s *procScan) examine(pid int) (role, *unprobed) {
	if pid == os.Getpid() || !proc.Mine(pid) {
		return unrelated, nil
	}
	stat, err := proc.ReadStat(pid)
	if err != nil || stat.State.Gone() {
		return unrelated, nil
	}
	if stat.Name == forwarderName {
		return forwarder, nil
	}
	// A young process may be about to run another program, or to make its page.
	role := unrelated
	if stat.Age() < pageWithin {
		role = undecided
	}
	parent, _ := proc.ReadStat(stat.PPID)
	if stat.Name == "srun" { // its ranks are slurmstepd's children
		return role, nil
	}
	if identity.IsLauncher(stat.Name) {
		if stat.Name != parent.Name && s.inJob(EnvOf(pid)) {
			return launcher, nil
		}
		return undecided, nil // launchers fork before they run a rank
	}
	// A collector has a rank's variables, and a launcher may adopt it.
	if !identity.IsLauncher(parent.Name) || stat.Name == "rankwatch" || stat.Name == relayName {
		return role, nil
	}
	return role, s.describe(pid, stat, parent)
}

// describe returns nil if a launcher's child is not a rank of this job.
func (s *procScan) describe(pid int, stat, parent proc.Stat) *unprobed {
	env := EnvOf(pid)
	if env.OptedOut() || !s.inJob(env) && !s.inJob(EnvOf(stat.PPID)) {
		return nil
	}
	place, ok := env.Place(proc.Cmdline(stat.PPID))
	if !ok {
		return nil
	}
	// A script that runs a launcher's daemon has a task's variables too, as do that daemon's helpers.
	const nearest = 8
	if identity.IsTorchAgent(proc.Cmdline(pid)) || place.FromSrun() && (!env.IsSrunTask(pid, parent.Name) || slices.ContainsFunc(proc.Descendants(pid, nearest), IsLauncher)) {
		return nil
	}
	return &unprobed{pid: pid, started: stat.Started, place: place, env: env, command: proc.Cmdline(pid)}
}

func (s *procScan) inJob(env identity.Env) bool {
	return filepath.Base(env[probe.EnvDir]) == filepath.Base(s.dir)
}

// EnvOf is the environment that a process was started with.
func EnvOf(pid int) identity.Env { return identity.Parse(proc.Environ(pid)) }

// IsLauncher reports whether a process starts ranks.
func IsLauncher(pid int) bool {
	stat, err := proc.ReadStat(pid)
	return err == nil && identity.IsLauncher(stat.Name)
}

// AwaitReports waits until no forwarder on this node has a dead rank of the job that is yet
// to be reported. A collector that has removed its folder cannot be waited for otherwise.
func AwaitReports(dir string, timeout time.Duration) {
	deadline := time.Now().Add(timeout)
	pids, _ := proc.PIDs() // with no /proc there is nothing to find
	for _, pid := range pids {
		if !strings.Contains(proc.DescriptorTarget(pid, forwarderPage), "/"+filepath.Base(dir)+"/") {
			continue
		}
		page, err := probe.Open(fmt.Sprintf("/proc/%d/fd/%d", pid, forwarderPage))
		if err != nil {
			continue
		}
		for page.AwaitsReport() && time.Now().Before(deadline) {
			time.Sleep(quickTick)
		}
		_ = page.Close() // nothing was written
	}
}
