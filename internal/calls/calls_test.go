package calls

import (
	"testing"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestAnotherRuntimeIsOnlyMoreRows(t *testing.T) {
	added := parse(table + "runtime torch\nall_reduce allreduce -\nbarrier barrier -\nrecv receive -\n")[len(All()):]
	for i, want := range []struct {
		name  string
		kind  wire.Kind
		needs Needs
	}{{"all_reduce", wire.Collective, NeedsDataOfAll}, {"barrier", wire.Collective, NeedsAll}, {"recv", wire.Receive, NeedsNobody}} {
		if c := added[i]; c.Runtime != "torch" || c.Name != want.name || c.Kind != want.kind || c.Needs != want.needs || !c.Blocks() {
			t.Errorf("%s is %+v", want.name, c)
		}
	}
}

func TestACallIsLikeOneInTheTable(t *testing.T) {
	for _, c := range All() {
		if other := Named(c.Like); other.Like != c.Like || other.Kind != c.Kind {
			t.Errorf("%s is like %s, which is not a call of its kind", c.Name, c.Like)
		}
	}
}
