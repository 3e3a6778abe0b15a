package parts

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Setup is one MPI with one set of settings, and the nodes that run it.
type Setup struct {
	Nodes    []string
	Library  string
	Watched  string // how much of the ranks can be seen
	Settings string // NAME=value, a line each
}

// Setups groups the nodes that run the same, with the rarest setup first.
func Setups(nodes []api.LaunchNode) []Setup {
	var setups []Setup
	index := map[[3]string]int{}
	for _, node := range nodes {
		setup := Setup{Library: cmp.Or(node.Library, "not known"), Watched: watched(node), Settings: settingLines(node.Settings)}
		key := [3]string{setup.Library, setup.Watched, setup.Settings}
		if _, seen := index[key]; !seen {
			index[key] = len(setups)
			setups = append(setups, setup)
		}
		setups[index[key]].Nodes = append(setups[index[key]].Nodes, node.Name)
	}
	slices.SortStableFunc(setups, func(a, b Setup) int { return len(a.Nodes) - len(b.Nodes) })
	return setups
}

func watched(node api.LaunchNode) string {
	sources := map[wire.Source]string{wire.FromStacks: "stacks, without the probe", wire.FromProcess: "process state only"}
	text := cmp.Or(sources[node.Source], "the probe")
	if node.Note != "" {
		text += " (" + node.Note + ")"
	}
	return text
}

func settingLines(settings map[string]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, name+"="+settings[name])
	}
	return strings.Join(lines, "\n")
}
