package attach

import (
	"slices"
	"strconv"
	"strings"
)

// route is one way to start agents. It returns the commands that do so on those
// of the nodes that it can reach.
type route func(nodes, agent []string) []trip

// trip is a command that starts an agent on each of some nodes.
type trip struct {
	nodes   []string
	command []string
	env     []string // nil for this process's own
}

func askedAs(agent []string, node string) []string {
	return append(slices.Clone(agent), "--asked="+node)
}

// here starts the agent of this very machine.
func here(nodes, agent []string) []trip {
	i := slices.IndexFunc(nodes, isHere)
	if i < 0 {
		return nil
	}
	return []trip{{nodes: nodes[i : i+1], command: askedAs(agent, nodes[i])}}
}

func ssh() []string { return []string{"ssh", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"} }

// byShell uses a command that takes a host and a line for the shell there.
func byShell(shell []string) route {
	return func(nodes, agent []string) []trip {
		trips := make([]trip, len(nodes))
		for i, node := range nodes {
			trips[i] = trip{nodes: []string{node}, command: append(slices.Clone(shell), node, quote(askedAs(agent, node)))}
		}
		return trips
	}
}

// bySrun starts a step beside the job's own: one for all nodes, or one for each.
// parts has the nodes of each of the job's ids.
func bySrun(parts map[string][]string, together bool) route {
	return func(nodes, agent []string) []trip {
		var trips []trip
		for id, own := range parts {
			wanted := slices.DeleteFunc(slices.Clone(own), func(node string) bool { return !slices.Contains(nodes, node) })
			size := 1
			if together {
				size = max(len(wanted), 1)
			}
			for group := range slices.Chunk(wanted, size) {
				trips = append(trips, trip{nodes: group, command: append(srun(id, group), agent...), env: slurmEnvironment()})
			}
		}
		return trips
	}
}

func srun(id string, nodes []string) []string {
	count := strconv.Itoa(len(nodes))
	return []string{
		"srun", "--jobid=" + id, "--overlap", "--job-name=rankwatch", "--nodelist=" + strings.Join(nodes, ","),
		"--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1", "--cpus-per-task=1", "--gres=none",
		"--mpi=none", "--cpu-bind=none", "--chdir=/", "--kill-on-bad-exit=0", "--wait=0", "--quiet",
		"--export=ALL,RANKWATCH_DISABLE=1", // a site's hook must not take agents for ranks
	}
}

// quote writes a command as a line for a shell.
func quote(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
