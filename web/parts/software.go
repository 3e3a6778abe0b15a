package parts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

// Setup is one MPI with one set of settings, and the nodes that run it.
type Setup struct {
	Nodes    []string
	Library  string
	Watched  string // how much of the ranks can be seen
	Settings string // NAME=value, a line each
}

// Setups groups the nodes that run the same, with the rarest setup first.
func Setups(nodes []diagnose.Node) []Setup {
	var setups []Setup
	index := map[[3]string]int{}
	for _, node := range nodes {
		setup := Setup{Library: node.Library, Watched: watched(node), Settings: settingLines(node.Settings)}
		if setup.Library == "" {
			setup.Library = "not known"
		}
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

func watched(node diagnose.Node) string {
	text := "the probe"
	switch node.Source {
	case wire.FromStacks:
		text = "stacks, without the probe"
	case wire.FromProcess:
		text = "process state only"
	case wire.FromProbe:
	}
	if node.Note != "" {
		text += " (" + node.Note + ")"
	}
	return text
}

func settingLines(settings map[string]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, fmt.Sprintf("%s=%s", name, settings[name]))
	}
	return strings.Join(lines, "\n")
}
