package diagnose_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/explain"
)

func TestRangesChangeNoVerdict(t *testing.T) {
	t.Parallel()
	inRanges := 0
	compare := func(what any, launch diagnose.Launch, now time.Time) {
		limits := diagnose.Limits{StallAfter: 20 * time.Second, HungAfter: time.Hour}
		apart, separated := diagnose.RankByRank(launch, now, limits)
		inRanges += separated
		want, wantStates := explain.Diagnosis(apart), apart.States
		got, gotStates := explain.Verdict(launch, now, limits)
		if diff := cmp.Diff([]any{want, wantStates}, []any{got, gotStates}); diff != "" {
			t.Fatalf("%v (-rank by rank +in ranges):\n%s", what, diff)
		}
	}
	for seed := range *programs {
		random := rand.New(rand.NewPCG(seed, 3))
		m := randomProgram(random)
		plant(m, random)
		for range 4 {
			m.runFor(10 * time.Second)
			compare(seed, diagnose.Launch{Size: len(m.ranks), StartedAt: epoch(), Nodes: []diagnose.Node{m.node("n1", m.comms[wire.World]...)}}, epoch().Add(m.now))
		}
	}
	if inRanges < int(*programs)/2 {
		t.Errorf("only %d ranks were in ranges", inRanges)
	}
	compare("a large launch", simulatedLaunch(10_000, true), epoch().Add(time.Hour))
}
