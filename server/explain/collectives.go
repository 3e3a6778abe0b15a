package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const variantsShown = 4

func (w *writer) mismatch(e diagnose.Mismatch) {
	oneCall := !slices.ContainsFunc(e.Variants, func(v diagnose.Variant) bool { return v.Call != e.Variants[0].Call })
	var clauses []string
	for _, v := range e.Variants[:min(len(e.Variants), variantsShown)] {
		who, doing := named(v.Ranks), "called "+v.Call
		if v.Root >= 0 && (oneCall || len(e.Variants) > 2) {
			doing += fmt.Sprintf(" with root %d", v.Root)
		}
		if w.Culprits.Has(v.Ranks.First()) {
			who = w.placed(v.Ranks)
			w.addRole(v.Ranks, doing, v.Site)
		}
		clauses = append(clauses, who+" "+doing+at(v.Site))
	}
	w.say("Collective #%d on %s does not match: %s.", e.Position, e.Comm, strings.Join(clauses, "; "))
	if !e.Ahead.Empty() {
		w.say("%s %s since run ahead.", named(e.Ahead), has(e.Ahead))
	}
	w.v.NextStep = "Every member must make the same collective calls in the same order, with the same root. Compare how the ranks got here."
}

var matchTexts = [...]string{
	diagnose.AllCalled:      ", and every rank has called it",
	diagnose.PositionsMatch: ", and every member has made a call at that position",
	diagnose.CallsMatch:     ", and the calls match",
}

func (w *writer) matchingCalls(e diagnose.MatchingCalls) {
	who := named(e.Inside)
	if size := len(w.States); e.Inside.Len() == size && size > 1 {
		who = everyRank(size)
	}
	call := w.call(e.Most.First()) + pick(e.Most.Equal(e.Inside), "", " or its counterpart")
	w.say("%s %s been in %s for %s%s.", who, has(e.Inside), call, units.Span(w.Held), matchTexts[e.Match])
	switch odd := e.Outlier.Ranks; e.Outlier.Kind {
	case diagnose.NoOutlier:
		w.say("No rank stands out, so suspect the MPI library, the network or the file system.")
	case diagnose.Spins:
		w.accuse(odd, agree(odd, "spins", "spin")+" inside it while the others sleep")
	case diagnose.Sleeps:
		w.accuse(odd, is(odd)+" "+asleep(w.Rank(odd.First()))+" inside it")
	case diagnose.StaysInFunction:
		w.accuse(odd, agree(odd, "stays in ", "stay in ")+e.Outlier.Function+" inside it")
	case diagnose.OnOddNode:
		w.accuse(odd, agree(odd, "runs", "run")+" with another MPI library or settings than the rest")
	case diagnose.LeftBehind:
		w.accuse(odd, is(odd)+" still inside, though the others have returned")
	}
	w.sayWhoIsBehind()
	w.v.NextStep = "Suspect the MPI library, the network or the file system, not the order of calls. `rankwatch stacks` shows where inside the call each rank is."
}
