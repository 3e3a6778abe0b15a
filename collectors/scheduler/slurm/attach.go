package slurm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/collectors/scheduler/slurm/hostlist"
)

// ownEnvironment leaves out what would make srun act for the job that this
// command happens to run in, or squeue hide the one that is meant.
func ownEnvironment() []string {
	return environWithout("SLURM_", "SRUN_", "SQUEUE_", "RANKWATCH_", "LD_PRELOAD=")
}

func (slurm) Find(ctx context.Context, id string) (job scheduler.Allocation, err error) {
	if !jobID.MatchString(id) {
		return job, fmt.Errorf("%q is not a Slurm job id such as 1234 or 1234_7; choose a step with --pick", id)
	}
	rows, err := squeue(ctx, ownEnvironment(), []string{"JobID", "JobArrayID", "UserID", "State", "NodeList"}, "--jobs="+id)
	if err != nil {
		return job, fmt.Errorf("find Slurm job %s: %w", id, err)
	}
	parts := map[string][]string{} // nodes by raw job id; a heterogeneous job has several
	for _, r := range rows {
		if r.of("State") != "RUNNING" {
			continue
		}
		shown, isPart := r.id()
		if len(rows) > 1 && !isPart {
			return job, fmt.Errorf("job %s is an array: name one task, such as %s", id, shown)
		}
		nodes, err := hostlist.Expand(r.of("NodeList"))
		if err != nil {
			return job, fmt.Errorf("list the nodes of Slurm job %s: %w", id, err)
		}
		parts[r.of("JobID")], job.Nodes, job.ID = nodes, append(job.Nodes, nodes...), shown
		job.UID, _ = strconv.Atoi(r.of("UserID"))
	}
	if len(job.Nodes) == 0 {
		return job, fmt.Errorf("job %s is not running under Slurm", id)
	}
	// One node that does not answer can hold up a step on all of them.
	job.Routes = []scheduler.Route{bySrun(parts, true), bySrun(parts, false)}
	return job, nil
}

// bySrun starts one step for all nodes of a part, or one for each.
func bySrun(parts map[string][]string, together bool) scheduler.Route {
	return func(nodes, agent []string) (commands []scheduler.Command) {
		for id, own := range parts {
			wanted := slices.DeleteFunc(slices.Clone(own), func(node string) bool { return !slices.Contains(nodes, node) })
			size := 1
			if together {
				size = max(len(wanted), 1)
			}
			for group := range slices.Chunk(wanted, size) {
				step := srun(len(group), "--jobid="+id, "--nodelist="+strings.Join(group, ","),
					"--gres=none", "--cpu-bind=none", "--kill-on-bad-exit=0", "--wait=0", "--quiet",
					"--export=ALL,RANKWATCH_DISABLE=1") // a site's hook must not take agents for ranks
				commands = append(commands, scheduler.Command{Nodes: group, Args: append(step, agent...), Env: ownEnvironment()})
			}
		}
		return commands
	}
}
