package calls

import (
	"testing"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestPyTorchsCallsHaveTheTraitsOfTheirShapes(t *testing.T) {
	for _, want := range []struct {
		name  string
		kind  wire.Kind
		needs Needs
	}{{"all_reduce", wire.Collective, NeedsDataOfAll}, {"barrier", wire.Collective, NeedsAll}, {"recv", wire.Receive, NeedsNobody}} {
		if c := Named(want.name); c.Runtime != Torch || c.Starts != want.kind || c.Name != want.name || c.Kind != want.kind || c.Needs != want.needs || !c.Blocks() {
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
