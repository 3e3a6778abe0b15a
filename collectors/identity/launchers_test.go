package identity

import (
	"slices"
	"strings"
	"testing"
)

func TestTheProbeKeepsEveryVariableThatPlacesARank(t *testing.T) {
	names := Lists()["LAUNCH_VARIABLES"]
	for _, variable := range rankVariables {
		names = slices.Concat(names, []string{variable.rank, variable.size})
	}
	for _, name := range names {
		kept := slices.ContainsFunc(Lists()["KEPT_VARIABLES"], func(start string) bool { return strings.HasPrefix(name+"=", start) })
		if name != "" && !kept {
			t.Errorf("%s is not in keptVariables, so the collector would not see it", name)
		}
	}
}
