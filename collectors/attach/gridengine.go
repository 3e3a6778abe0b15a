package attach

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/command"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// startTimeout is how long a job that is on its way to its nodes is waited for.
const startTimeout = 30 * time.Second

// grant is what Grid Engine has given a job.
type grant struct {
	owner string
	nodes []string
	slots map[string]int // by node
	// transferring is set until the job has started on its first node.
	transferring bool
}

// GridEngine finds a running job by its id, such as 1234, 1234_7 or 1234.7.
func GridEngine(ctx context.Context, id string) (Target, error) {
	match := jobID.FindStringSubmatch(id)
	if match == nil {
		return Target{}, fmt.Errorf("%q is not a Grid Engine job id such as 1234 or 1234_7", id)
	}
	number, task := match[1], match[2]
	g, err := awaitStart(ctx, number, task)
	if err != nil {
		return Target{}, err
	}
	uid, err := uidOf(g.owner)
	if err != nil {
		return Target{}, err
	}
	filter := Filter{UID: uid, Scheduler: wire.GridEngine, JobID: taskName(number, task)}
	return Target{Filter: filter, Nodes: g.nodes, routes: []route{here, byQrsh(number, task, g.slots), byShell(ssh())}}, mayTrace(uid)
}

func taskName(number, task string) string { return strings.TrimSuffix(number+"_"+task, "_") }

// awaitStart keeps us from starting a task of a job that is still transferring:
// sge_execd 8.1.9 on the job's first node can then abort.
func awaitStart(ctx context.Context, number, task string) (grant, error) {
	for start := time.Now(); time.Since(start) < startTimeout; time.Sleep(time.Second / 2) {
		out, err := command.Output(ctx, os.Environ(), "qstat", "-xml", "-g", "t", "-s", "rs", "-u", "*")
		if err != nil {
			return grant{}, fmt.Errorf("find Grid Engine job %s: %w", taskName(number, task), err)
		}
		if g, err := parseGrant(out, number, task); err != nil || !g.transferring {
			return g, err
		}
	}
	return grant{}, fmt.Errorf("job %s is still being sent to its nodes; attach once qstat shows it as running", taskName(number, task))
}

// parseGrant finds a job in the output of qstat -g t, which has an entry for each slot.
func parseGrant(listing []byte, number, task string) (grant, error) {
	var parsed struct {
		Slots []struct {
			Number string `xml:"JB_job_number"`
			Task   string `xml:"tasks"`
			Owner  string `xml:"JB_owner"`
			State  string `xml:"state"`
			Queue  string `xml:"queue_name"`
		} `xml:"queue_info>job_list"`
	}
	if err := xml.Unmarshal(listing, &parsed); err != nil {
		return grant{}, fmt.Errorf("read the output of qstat: %w", err)
	}
	g := grant{slots: map[string]int{}}
	for _, slot := range parsed.Slots {
		if slot.Number == number && task == "" && slot.Task != "" {
			return grant{}, fmt.Errorf("job %s is an array: name one task, such as %s_%s", number, number, slot.Task)
		}
		if slot.Number != number || slot.Task != task {
			continue
		}
		_, node, _ := strings.Cut(slot.Queue, "@")
		if g.slots[node]++; g.slots[node] == 1 {
			g.nodes = append(g.nodes, node)
		}
		g.owner, g.transferring = slot.Owner, g.transferring || strings.Contains(slot.State, "t")
	}
	if len(g.nodes) == 0 {
		return grant{}, fmt.Errorf("job %s is not running under Grid Engine", taskName(number, task))
	}
	return g, nil
}

// byQrsh starts a task of the job itself, which needs a tightly integrated
// parallel environment. It leaves a node's only slot to the job's launcher.
func byQrsh(number, task string, slots map[string]int) route {
	env := append(os.Environ(), "JOB_ID="+number, "SGE_TASK_ID="+cmp.Or(task, "undefined"))
	return func(nodes, agent []string) []trip {
		roomy := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return slots[node] < 2 })
		trips := byShell([]string{"qrsh", "-inherit"})(roomy, agent)
		for i := range trips {
			trips[i].env = env
		}
		return trips
	}
}
