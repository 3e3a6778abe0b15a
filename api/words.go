package api

import (
	"fmt"
	"path"
	"strings"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// nodesShown is how many a sentence lists before it only counts.
const nodesShown = 3

// Listed is "n1, n2", or "n1, n2 and 5 more nodes".
func Listed(nodes []string) string {
	if len(nodes) > nodesShown {
		return fmt.Sprintf("%s and %d more nodes", strings.Join(nodes[:nodesShown-1], ", "), len(nodes)-nodesShown+1)
	}
	return strings.Join(nodes, ", ")
}

// At is " at solver.f90:88", or as much of it as is known.
func At(site wire.Site) string {
	switch {
	case site.File != "" && site.Line > 0:
		return fmt.Sprintf(" at %s:%d", path.Base(site.File), site.Line)
	case site.Function != "":
		return " from " + site.Function
	}
	return ""
}
