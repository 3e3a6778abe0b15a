package wire

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// CommName is what a rank's communicator is called in verdicts, on pages and in the
// API. History keeps no names.
func (r *Rank) CommName(id CommID) string {
	var comms []Comm
	if r.Detail != nil {
		comms = r.Detail.Comms
	}
	i := slices.IndexFunc(comms, func(c Comm) bool { return c.ID == id })
	switch {
	case id == 0:
		return ""
	case i >= 0 && comms[i].Name != "":
		if slices.ContainsFunc(comms, func(other Comm) bool { return other.Name == comms[i].Name && other.ID != id }) {
			return fmt.Sprintf("%s [%04x]", comms[i].Name, uint16(id))
		}
		return comms[i].Name
	case id == World && r.Torch:
		return "the default group"
	case id == World:
		return "MPI_COMM_WORLD"
	}
	return fmt.Sprintf("communicator %04x", uint16(id))
}

// ShortHost is the name under which a node is stored, so that its short and full
// names are one node.
func ShortHost(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	short, _, _ := strings.Cut(host, ".")
	return cmp.Or(short, host)
}

// A launch whose name can come again in a job, as after an elastic restart, has a suffix on each node
// for which run it is there. The server joins the nodes' runs by their ranks and times.
const runMark = "#"

// RunOf names one node's run of a launch, by the rank that it saw first and a number of its own.
func RunOf(launch string, rank int32, number uint64) string {
	return fmt.Sprintf("%s%s%d.%x", launch, runMark, rank, number)
}

// SplitRun is the reverse of RunOf. Any other name comes back whole.
func SplitRun(name string) (launch string, rank int32, isRun bool) {
	launch, run, _ := strings.Cut(name, runMark)
	if _, err := fmt.Sscanf(run, "%d.", &rank); err != nil {
		return name, 0, false
	}
	return launch, rank, true
}
