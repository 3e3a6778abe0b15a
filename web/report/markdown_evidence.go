package report

import (
	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/web/parts"
)

func (d *document) evidence(v api.Verdict) {
	table(d, "What the ranks are doing", "| Ranks | State | Doing | For |", parts.CulpritsFirst(v), func(group api.Group) {
		d.line("| %s | %s | %s | %s |", parts.Ranges(group.Ranks), group.State.String(), group.Text, units.Span(units.Seconds(group.Seconds)))
	})
	table(d, "Who has arrived", "| Communicator | Collective | Arrived | Not arrived |", v.Communicators, func(comm api.Communicator) {
		if len(comm.Variants) == 0 {
			d.line("| %s | %s | %s | %s |", comm.Name, parts.Collective(comm), parts.Ranges(comm.Arrived), parts.Ranges(comm.Absent))
		}
		for _, variant := range comm.Variants {
			d.line("| %s | %s: %s | %s | %s |", comm.Name, parts.Collective(comm), variant.Text, parts.Ranges(variant.Ranks), parts.Ranges(comm.Absent))
		}
	})
	table(d, "Who waits for whom", "| Ranks | In | Wait for | Part of a cycle |", v.Edges, func(edge api.Edge) {
		target, cycle := parts.Ranges(edge.To), "no"
		if edge.AnyOf {
			target = "any of " + target
		}
		if edge.InCycle {
			cycle = "yes"
		}
		d.line("| %s | %s | %s | %s |", parts.Ranges(edge.From), edge.Call, target, cycle)
	})
}

func (d *document) software(nodes []api.LaunchNode) {
	if len(nodes) > 0 {
		d.line("\n## Versions and settings")
	}
	for _, setup := range head(parts.Setups(nodes)) {
		d.line("\nOn %s: %s, seen through %s.", parts.Names(setup.Nodes, 24), setup.Library, setup.Watched)
		if setup.Settings != "" {
			d.code(setup.Settings)
		}
	}
}
