package wire

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// CommName is what a rank's communicator is called in verdicts, on pages and in the
// API. History keeps no names, so the detail may be nil.
func (d *Detail) CommName(id CommID) string {
	var comms []Comm
	if d != nil {
		comms = d.Comms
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
