package wire

import (
	"fmt"
	"slices"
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
