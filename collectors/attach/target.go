package attach

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Target is a job to attach to, and the ways to reach its nodes.
type Target struct {
	Filter Filter
	Nodes  []string
	// Launches, if not empty, are the only ones that may be chosen.
	Launches []string
	// routes are tried in turn, each for the nodes that have not yet answered.
	routes []route
}

// UseShell makes a remote shell such as "ssh -p 2222" the only way to other nodes.
func (t *Target) UseShell(shell string) { t.routes = []route{here, byShell(strings.Fields(shell))} }

var jobID = regexp.MustCompile(`^(\d+)(?:[_.](\d+))?$`)

// Slurm finds a running job by its id, such as 1234 or 1234_7.
func Slurm(ctx context.Context, id string) (Target, error) {
	if !jobID.MatchString(id) || strings.Contains(id, ".") {
		return Target{}, fmt.Errorf("%q is not a Slurm job id such as 1234 or 1234_7; choose a step with --pick", id)
	}
	env := slurmEnvironment()
	out, err := command.Output(ctx, env, "squeue", "--noheader", "--all", "--jobs="+id, "--format=%A %i %U %T %N")
	if err != nil {
		return Target{}, fmt.Errorf("find Slurm job %s: %w", id, err)
	}
	var target Target
	parts := map[string][]string{} // nodes by raw job id; a heterogeneous job has several
	lines := slices.Collect(strings.Lines(string(out)))
	for _, line := range lines {
		f := strings.Fields(line)
		if len(f) < 5 || f[3] != "RUNNING" {
			continue
		}
		shown, _, isPart := strings.Cut(f[1], "+")
		if len(lines) > 1 && !isPart {
			return Target{}, fmt.Errorf("job %s is an array: name one task, such as %s", id, shown)
		}
		hosts, err := command.Output(ctx, env, "scontrol", "show", "hostnames", f[4])
		if err != nil {
			return Target{}, fmt.Errorf("list the nodes of Slurm job %s: %w", id, err)
		}
		parts[f[0]] = strings.Fields(string(hosts))
		target.Nodes = append(target.Nodes, parts[f[0]]...)
		target.Filter = Filter{Scheduler: wire.Slurm, JobID: shown}
		target.Filter.UID, _ = strconv.Atoi(f[2])
	}
	if len(target.Nodes) == 0 {
		return Target{}, fmt.Errorf("job %s is not running under Slurm", id)
	}
	// One node that does not answer can hold up a step on all of them.
	target.routes = []route{bySrun(parts, true), bySrun(parts, false)}
	return target, mayTrace(target.Filter.UID)
}

// slurmEnvironment leaves out what would make srun act for the job that this
// command happens to run in, or squeue hide the one that is meant.
func slurmEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		if strings.HasPrefix(variable, "SLURM_CONF") {
			return false
		}
		return slices.ContainsFunc([]string{"SLURM_", "SRUN_", "SQUEUE_", "RANKWATCH_", "LD_PRELOAD="}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
}

// uidOf falls back on this user for a name that only a directory service knows,
// which a static program cannot ask.
func uidOf(name string) (int, error) {
	account, err := user.Lookup(name)
	if err == nil {
		return strconv.Atoi(account.Uid)
	}
	if name == os.Getenv("USER") || name == os.Getenv("LOGNAME") {
		return os.Geteuid(), nil
	}
	return 0, notYours(name)
}

func mayTrace(uid int) error {
	if me := os.Geteuid(); me != uid && me != 0 {
		return notYours(userName(uid))
	}
	return nil
}

func notYours(owner string) error {
	return fmt.Errorf("the job belongs to %s: look at it as that user, with sudo -u %s rankwatch inspect", owner, owner)
}
