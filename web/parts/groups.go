package parts

import (
	"fmt"
	"slices"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
)

const (
	groupsShown = 16
	commsShown  = 6
	// longestSet bounds the text of a set that is sent for highlighting.
	longestSet = 1000
)

// CulpritsFirst returns the verdict's groups, led by those that hold culprits.
func CulpritsFirst(v api.Verdict) []api.Group {
	var blamed, others []api.Group
	for _, group := range v.Groups {
		if v.Culprits.Intersect(group.Ranks).Empty() {
			others = append(others, group)
		} else {
			blamed = append(blamed, group)
		}
	}
	return slices.Concat(blamed, others)
}

// Collective names the one that a communicator's members wait in.
func Collective(comm api.Communicator) string {
	if len(comm.Variants) > 0 {
		return fmt.Sprintf("Collective #%d", comm.Position)
	}
	return fmt.Sprintf("%s #%d", comm.Call, comm.Position)
}

// arrivedShown is the length of the bar, in hundredths of a rank. It leaves a
// gap for even one absent rank among many.
func arrivedShown(comm api.Communicator) int {
	if comm.Absent.Empty() {
		return 100 * comm.Arrived.Len()
	}
	return min(100*comm.Arrived.Len(), 98*comm.Size)
}

func highlight(ranks rankset.Set) templ.Attributes {
	if text := ranks.String(); len(text) <= longestSet {
		return templ.Attributes{"data-ranks": text}
	}
	return nil
}
