package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankwatch/rankwatch/collectors/identity"
	"github.com/rankwatch/rankwatch/collectors/launch"
)

func TestAnOptOutIsNamedByTheVariableThatIsSet(t *testing.T) {
	for _, name := range []string{identity.VarDisable, identity.VarSrunDisable} {
		findings := checkNode(t.Context(), identity.Env{name: "1", launch.VarProbeDir: t.TempDir()})
		if said := fmt.Sprint(findings); !strings.Contains(said, " "+name+" is set") {
			t.Errorf("with %s, doctor says %s", name, said)
		}
	}
}
