package attach

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/redact"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// AgentCommand is the hidden command of rankwatch that runs Agent.
const AgentCommand = "attach-agent"

const maxFamily = 8192

// Filter says whose ranks an agent looks for.
type Filter struct {
	UID int
	// Scheduler and JobID, if set, narrow that to one job.
	Scheduler wire.Scheduler
	JobID     string
	// PID, if set, is a process that is taken with all below it, if there are no ranks.
	PID int
}

// candidate is a process of the job. It is placed if it has a rank variable, as a rank's children have too.
type candidate struct {
	pid     int
	place   identity.Place
	placed  bool
	env     identity.Env
	command []string
	stat    proc.Stat
	library string // the file name of its MPI, if it has loaded one
	probed  bool
}

// findRanks returns the ranks among some processes by launch, in rising order.
func findRanks(pids []int, filter Filter) map[string][]candidate {
	holders := map[identity.Place]candidate{}
	for _, pid := range pids {
		c, ok := examine(pid, filter)
		if !ok || !c.placed {
			continue
		}
		c.readMappings()
		if holder, held := holders[c.place]; !held || c.preferredTo(holder) {
			holders[c.place] = c
		}
	}
	// srun gives torchrun, and the script around it, a rank of its own step.
	for _, c := range holders {
		if c.place.FromTorch() {
			maps.DeleteFunc(holders, func(place identity.Place, other candidate) bool {
				return !place.FromTorch() && slices.Contains(proc.Descendants(other.pid, maxFamily), c.pid)
			})
		}
	}
	launches := map[string][]candidate{}
	byRank := func(a, b candidate) int { return cmp.Compare(a.place.Rank, b.place.Rank) }
	for _, c := range slices.SortedFunc(maps.Values(holders), byRank) {
		launches[c.place.Launch] = append(launches[c.place.Launch], c)
	}
	return launches
}

var mpiLibrary = regexp.MustCompile(`(?m)/(libmpi(?:ch|_cray|_gnu\w*|_intel|_ibm|_abi)?\.so[.0-9]*)(?: \(deleted\))?$`)

func examine(pid int, filter Filter) (c candidate, ok bool) {
	if uid, known := proc.UID(pid); !known || uid != filter.UID {
		return c, false
	}
	c = candidate{pid: pid, env: node.EnvOf(pid)}
	job, _ := all.Job(c.env)
	if filter.JobID != "" && (job.Scheduler != filter.Scheduler || job.SchedulerID != filter.JobID) {
		return c, false
	}
	c.place, c.placed = c.env.Place(proc.Ancestor(pid, identity.IsLauncher))
	c.command = proc.Cmdline(pid)
	c.stat, _ = proc.ReadStat(pid)
	return c, len(c.command) > 0 && !c.isHelper()
}

func (c *candidate) readMappings() {
	mappings := proc.Mappings(c.pid)
	if match := mpiLibrary.FindStringSubmatch(mappings); match != nil {
		c.library = match[1]
	}
	c.probed = strings.Contains(mappings, "/librankwatch")
}

// ownPrefix starts the name of the launch that stands in for ranks.
const ownPrefix = "processes-on-"

// findOwn is for a job with no ranks. It numbers the outermost of its programs, whose children come with them.
func findOwn(pids []int, filter Filter) (own []candidate) {
	if filter.PID != 0 {
		pids = append([]int{filter.PID}, proc.Descendants(filter.PID, maxFamily)...)
	} else if filter.JobID == "" {
		return nil
	}
	for _, pid := range pids {
		if c, ok := examine(pid, filter); ok && (!c.isWrapper() || len(proc.Descendants(pid, 1)) == 0) {
			own = append(own, c)
		}
	}
	var below []int
	for _, c := range own {
		below = append(below, proc.Descendants(c.pid, maxFamily)...)
	}
	own = slices.DeleteFunc(own, func(c candidate) bool { return slices.Contains(below, c.pid) })
	own = own[:min(len(own), wire.MaxNodeRanks)]
	for i := range own {
		own[i].place = identity.Place{Launch: ownPrefix + node.Hostname(), Rank: int32(i), Size: int32(len(own))}
	}
	return own
}

// isHelper reports whether the process only starts or watches ranks. srun gives
// a launcher's daemon, and the shell around it, a rank of its own step.
func (c candidate) isHelper() bool {
	if identity.IsLauncher(c.command[0]) || identity.IsLauncher(c.stat.Name) || identity.IsTorchAgent(c.command) {
		return true
	}
	if strings.HasPrefix(c.stat.Name, "rankwatch") || c.stat.Name == "output-relay" || slices.Contains(c.command, AgentCommand) {
		return true
	}
	return c.place.FromSrun() && slices.ContainsFunc(proc.Descendants(c.pid, maxFamily), node.IsLauncher)
}

// preferredTo picks the rank among processes with the same rank variable: the one
// that has loaded MPI, else a program over the script around it, else the first.
func (c candidate) preferredTo(other candidate) bool {
	if (c.library != "") != (other.library != "") {
		return c.library != ""
	}
	if c.isWrapper() != other.isWrapper() {
		return other.isWrapper()
	}
	return cmp.Or(cmp.Compare(c.stat.Started, other.stat.Started), cmp.Compare(c.pid, other.pid)) < 0
}

func (c candidate) isWrapper() bool {
	return slices.Contains([]string{"sh", "bash", "dash", "csh", "tcsh", "zsh", "ksh", "time", "timeout"}, filepath.Base(c.command[0]))
}

func partOf(ranks []candidate) launchPart {
	first := ranks[0]
	part := launchPart{Probed: first.probed, Roster: wire.Roster{
		Launch: first.place.Launch, Size: int(first.place.Size),
		Source: wire.FromStacks, Library: first.library, Settings: first.env.Settings(),
	}}
	part.Job, _ = all.Job(first.env)
	part.Job.Age = first.stat.Age()
	for _, c := range ranks {
		part.Roster.Members = append(part.Roster.Members, wire.Member{Rank: c.place.Rank, PID: int32(c.pid)})
		part.Roster.AddCommand(redact.Command(c.command))
	}
	return part
}
