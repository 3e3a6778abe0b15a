package attach

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/node"
	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/scheduler/all"
)

// Launcher finds the job that an mpirun or torchrun on this machine has started, or else takes the process itself. Its nodes
// are the scheduler's, or else those that the launcher was given or is connected to.
func Launcher(ctx context.Context, pid int) (Target, error) {
	uid, exists := proc.UID(pid)
	if !exists {
		return Target{}, fmt.Errorf("there is no process %d on %s; --pid works on the node where mpirun runs", pid, node.Hostname())
	}
	if err := mayTrace(uid); err != nil {
		return Target{}, err
	}
	family := append([]int{pid}, proc.Descendants(pid, maxFamily)...)
	target := Target{Filter: Filter{UID: uid}, Nodes: []string{node.Hostname()}, routes: direct()}
	launches := findRanks(family[1:], target.Filter)
	for _, member := range family {
		target.AddNodes(nodesOf(member))
	}
	if len(launches) == 0 && !slices.ContainsFunc(family, node.IsLauncher) {
		target.Filter.PID, target.Launches = pid, []string{ownPrefix + node.Hostname()}
		return target, nil
	}

	var err error
	env := node.EnvOf(pid)
	if s, ok := all.Of(env); ok {
		target, err = Job(ctx, s, s.Job(env).SchedulerID)
	}
	target.Launches = slices.Sorted(maps.Keys(launches))
	return target, err
}

// nodesOf returns the nodes that a launcher was told to use, or that its remote shell goes to.
func nodesOf(pid int) []string {
	args := proc.Cmdline(pid)
	if len(args) == 0 {
		return nil
	}
	if identity.IsLauncher(args[0]) {
		return nodesInOptions(args[1:], fmt.Sprintf("/proc/%d/cwd", pid))
	}
	if stat, err := proc.ReadStat(pid); err == nil && node.IsLauncher(stat.PPID) && slices.Contains([]string{"ssh", "rsh"}, filepath.Base(args[0])) {
		return []string{destination(args[1:])}
	}
	return nil
}

// nodesInOptions reads the options of Open MPI's and Hydra's mpirun. They end at
// the program, whose own -f means something else.
func nodesInOptions(args []string, folder string) []string {
	var nodes []string
	for i := 0; i+1 < len(args) && strings.HasPrefix(args[i], "-"); i++ {
		var entries []string
		switch option := strings.TrimLeft(args[i], "-"); option {
		case "H", "host", "hosts", "hostlist":
			entries = strings.Split(args[i+1], ",")
		case "f", "hostfile", "machinefile":
			entries = hostFile(args[i+1], folder)
		case "mca", "gmca", "prtemca", "pmixmca", "genv", "env":
			i++
		case "oversubscribe", "allow-run-as-root", "l", "prepend-rank", "tag-output":
			continue
		}
		if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
		}
		for _, entry := range entries {
			name, _, _ := strings.Cut(entry, ":") // its slots
			nodes = append(nodes, name)
		}
	}
	return nodes
}

func hostFile(path, folder string) []string {
	const maxBytes = 1 << 20
	if !filepath.IsAbs(path) {
		path = folder + "/" + path
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil
	}
	text, _ := os.ReadFile(path)
	var entries []string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			entries = append(entries, fields[0])
		}
	}
	return entries
}

// destination finds the node among the arguments of ssh.
func destination(args []string) string {
	const takesValue = "BbcDEeFIiJLlmOoPpQRSWw"
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			return args[i][strings.LastIndex(args[i], "@")+1:]
		}
		if len(args[i]) == 2 && strings.Contains(takesValue, args[i][1:]) {
			i++
		}
	}
	return ""
}
