package sge

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/collectors/scheduler"
	"github.com/rankwatch/rankwatch/internal/command"
)

// startTimeout is how long a job that is on its way to its nodes is waited for.
const startTimeout = 30 * time.Second

// grant is what Grid Engine has given a job.
type grant struct {
	user  string
	nodes []string
	slots map[string]int // by node
	// transferring is set until the job has started on its first node.
	transferring bool
}

// typedID also has Grid Engine's own form of an array's task, 1234.7.
var typedID = regexp.MustCompile(`^(\d+)(?:[_.](\d+))?$`)

// Find waits for a job that is still transferring: if we started a task of it,
// sge_execd 8.1.9 on the job's first node could abort.
func (gridEngine) Find(ctx context.Context, id string) (job scheduler.Allocation, err error) {
	match := typedID.FindStringSubmatch(id)
	if match == nil {
		return job, fmt.Errorf("%q is not a Grid Engine job id such as 1234 or 1234_7", id)
	}
	number, task := match[1], match[2]
	id = taskID(number, task)
	for start := time.Now(); time.Since(start) < startTimeout; time.Sleep(time.Second / 2) {
		out, err := command.Output(ctx, nil, "qstat", "-xml", "-g", "t", "-s", "rs", "-u", "*")
		if err != nil {
			return job, fmt.Errorf("find Grid Engine job %s: %w", id, err)
		}
		if g, err := parseGrant(out, number, task); err != nil || !g.transferring {
			routes := []scheduler.Route{byQrsh(number, task, g.slots)}
			return scheduler.Allocation{ID: id, User: g.user, Nodes: g.nodes, Routes: routes, Direct: true}, err
		}
	}
	return job, fmt.Errorf("job %s is still being sent to its nodes; attach once qstat shows it as running", id)
}

// parseGrant finds a job in the answer of qstat -g t.
func parseGrant(out []byte, number, task string) (grant, error) {
	answer, err := parseListing(out)
	if err != nil {
		return grant{}, err
	}
	g := grant{slots: map[string]int{}}
	for _, slot := range answer.Slots {
		if slot.Number == number && task == "" && slot.Tasks != "" {
			return grant{}, fmt.Errorf("job %s is an array: name one task, such as %s", number, taskID(number, slot.Tasks))
		}
		if slot.Number != number || slot.Tasks != task {
			continue
		}
		_, node, _ := strings.Cut(slot.Queue, "@")
		if g.slots[node]++; g.slots[node] == 1 {
			g.nodes = append(g.nodes, node)
		}
		g.user, g.transferring = slot.User, g.transferring || strings.Contains(slot.State, "t")
	}
	if len(g.nodes) == 0 {
		return grant{}, fmt.Errorf("job %s is not running under Grid Engine", taskID(number, task))
	}
	return g, nil
}

// byQrsh starts a task of the job itself, which needs a tightly integrated
// parallel environment. It leaves a node's only slot to the job's launcher.
func byQrsh(number, task string, slots map[string]int) scheduler.Route {
	qrsh := scheduler.ByShell([]string{"qrsh", "-inherit"}, append(os.Environ(), "JOB_ID="+number, "SGE_TASK_ID="+cmp.Or(task, "undefined")))
	return func(nodes, agent []string) []scheduler.Command {
		return qrsh(slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return slots[node] < 2 }), agent)
	}
}
