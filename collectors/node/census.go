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
	// A census is taken soon after one that found something new, and then less and less often.
	censusSoonest = 250 * time.Millisecond
	censusLatest  = 5 * time.Second

	forwarderName = "rankwatch-fwd"
	relayName     = "output-relay"
	forwarderPage = 3 // the descriptor under which it has its page
)

// census searches /proc for the job's ranks that the folder does not show.
type census struct {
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
	stranger
	launcher
	forwarder
)

// unprobed is a rank that has no page.
type unprobed struct {
	pid     int
	started time.Duration
	place   identity.Place
	env     identity.Env
	command []string
}

// take returns the pages with no name that no collector has, and the ranks
// with no page that are not held already.
func (c *census) take(now time.Duration, held func(identity.Place) bool) (pages []*page, found []unprobed) {
	pids, _ := proc.PIDs() // with no /proc there is nothing to find
	roles := make(map[int]role, len(pids))
	c.launchers, c.pending = nil, false
	for _, pid := range pids {
		role := c.roles[pid]
		var candidate *unprobed
		if role == undecided {
			role, candidate = c.examine(pid)
		}
		switch {
		case role == launcher:
			c.launchers = append(c.launchers, pid)
		case role == forwarder:
			pages, role = append(pages, c.orphan(pid)...), stranger
		case candidate == nil || c.withdrawn || held(candidate.place):
		default:
			found = append(found, c.weigh(*candidate, role == undecided)...)
		}
		roles[pid] = role
	}
	c.roles = roles
	c.pause = min(c.pause+censusSoonest, censusLatest)
	if c.pending {
		c.pause = censusSoonest
	}
	c.due = now + c.pause
	return pages, found
}

// weigh returns a rank that this collector does not hold, if it surely has no page.
func (c *census) weigh(rank unprobed, young bool) []unprobed {
	switch mappings := proc.Mappings(rank.pid); {
	case mappings == "": // it is exiting
	case strings.Contains(mappings, c.dir+"/"):
		c.sawPages = true
	case young:
		c.pending = true
	default:
		c.pending = true
		return []unprobed{rank}
	}
	return nil
}

// orphan opens a forwarder's page, if that is this job's, has no name and no
// collector, and its rank lives or has left something to send. A step's
// collector dies with the step, and may have been serving others.
func (c *census) orphan(pid int) []*page {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, forwarderPage)
	name, _ := os.Readlink(path)
	if !strings.HasPrefix(name, c.dir+"/") || !strings.HasSuffix(name, " (deleted)") {
		return nil
	}
	if c.onlyWatching != nil && !c.onlyWatching.WatchedBy(pid) {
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

// expecting reports whether a launcher of the job is still at work on this node.
func (c *census) expecting() bool { return slices.ContainsFunc(c.launchers, alive) }

func alive(pid int) bool {
	stat, err := proc.ReadStat(pid)
	return err == nil && !stat.State.Gone()
}

// examine decides what a process is, and describes it if it is a rank of this job.
func (c *census) examine(pid int) (role, *unprobed) {
	if pid == os.Getpid() || !proc.Mine(pid) {
		return stranger, nil
	}
	stat, err := proc.ReadStat(pid)
	if err != nil || stat.State.Gone() {
		return stranger, nil
	}
	if stat.Name == forwarderName {
		return forwarder, nil
	}
	// A young process may be about to run another program, or to make its page.
	role := stranger
	if stat.Age() < pageWithin {
		role = undecided
	}
	parent, _ := proc.ReadStat(stat.PPID)
	if stat.Name == "srun" { // its ranks are slurmstepd's children
		return role, nil
	}
	if identity.IsLauncher(stat.Name) {
		if stat.Name != parent.Name && c.inJob(EnvOf(pid)) {
			return launcher, nil
		}
		return undecided, nil // launchers fork before they run a rank
	}
	// A collector has a rank's variables, and a launcher may adopt it.
	if !identity.IsLauncher(parent.Name) || stat.Name == "rankwatch" || stat.Name == relayName {
		return role, nil
	}
	return role, c.describe(pid, stat, parent)
}

// describe returns nil if a launcher's child is not a rank of this job.
func (c *census) describe(pid int, stat, parent proc.Stat) *unprobed {
	env := EnvOf(pid)
	if env.OptedOut() || !c.inJob(env) && !c.inJob(EnvOf(stat.PPID)) {
		return nil
	}
	proxy, _ := proc.Cmdline(stat.PPID)
	place, ok := env.Place(proxy)
	if !ok {
		return nil
	}
	// A script that runs a launcher's daemon has a task's variables too, as do that daemon's helpers.
	const nearest = 8
	if place.FromSrun() && (!env.IsSrunTask(pid, parent.Name) || slices.ContainsFunc(proc.Descendants(pid, nearest), IsLauncher)) {
		return nil
	}
	command, _ := proc.Cmdline(pid)
	return &unprobed{pid: pid, started: stat.Started, place: place, env: env, command: command}
}

func (c *census) inJob(env identity.Env) bool {
	return filepath.Base(env[probe.EnvDir]) == filepath.Base(c.dir)
}

// EnvOf is the environment that a process was started with, or empty if it has gone.
func EnvOf(pid int) identity.Env {
	environ, _ := proc.Environ(pid)
	return identity.Parse(environ)
}

// IsLauncher reports whether a process starts ranks.
func IsLauncher(pid int) bool {
	stat, err := proc.ReadStat(pid)
	return err == nil && identity.IsLauncher(stat.Name)
}
