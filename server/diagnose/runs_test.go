package diagnose

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/internal/wire"
)

func TestRunsChangeNoVerdict(t *testing.T) {
	t.Parallel()
	inRuns := 0
	compare := func(what any, launch Launch, now time.Time) {
		limits := Limits{StallAfter: 20 * time.Second, HungAfter: time.Hour}
		apart := newScene(launch, now, limits)
		for i := range apart.ranks {
			inRuns += min(int(apart.ranks[i].runEnd)-i, 1)
			apart.ranks[i].runEnd = int32(i)
		}
		want, wantStates := apart.judge()
		got, gotStates := Judge(launch, now, limits)
		if diff := cmp.Diff([]any{want, wantStates}, []any{got, gotStates}); diff != "" {
			t.Fatalf("%v (-rank by rank +in runs):\n%s", what, diff)
		}
	}
	for seed := range *programs {
		random := rand.New(rand.NewPCG(seed, 3))
		m := randomProgram(random)
		plant(m, random)
		for range 4 {
			m.runFor(10 * time.Second)
			compare(seed, Launch{Size: len(m.ranks), StartedAt: epoch(), Nodes: []Node{m.node("n1", m.comms[wire.World]...)}}, epoch().Add(m.now))
		}
	}
	if inRuns < int(*programs)/2 {
		t.Errorf("only %d ranks were in runs", inRuns)
	}
	compare("a large launch", simulatedLaunch(10_000, true), epoch().Add(time.Hour))
}
