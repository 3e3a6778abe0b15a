package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const variantsShown = 4

func (w *writer) mismatch(e diagnose.Mismatch) {
	oneCall := !slices.ContainsFunc(e.Variants, func(v diagnose.Variant) bool { return v.Call != e.Variants[0].Call })
	bySize := oneCall && e.Variants[0].Root == e.Variants[1].Root
	var clauses []string
	var variants []api.Variant
	for i, v := range e.Variants {
		call := v.Call
		if bySize {
			call += " with " + bytes(v.Bytes) + " in all"
		} else if v.Root >= 0 && (oneCall || len(e.Variants) > 2) {
			call += fmt.Sprintf(" with root %d", v.Root)
		}
		if variants = append(variants, api.Variant{Ranks: v.Ranks, Text: call}); i >= variantsShown {
			continue
		}
		who, doing := w.named(v.Ranks), "called "+call
		if w.Culprits.Has(v.Ranks.First()) {
			who = w.placed(v.Ranks)
			w.addRole(v.Ranks, doing, v.Site)
		}
		clauses = append(clauses, who+" "+doing+api.At(v.Site))
	}
	w.v.Communicators = slices.Clone(w.v.Communicators)
	for i := range w.v.Communicators {
		w.v.Communicators[i].Variants = variants
	}
	w.say("Collective #%d on %s does not match: %s.", e.Position, e.Comm, strings.Join(clauses, "; "))
	if !e.Ahead.Empty() {
		w.say("%s %s since run ahead.", w.named(e.Ahead), has(e.Ahead))
	}
	w.v.NextStep = "Every member must make the same collective calls in the same order, with the same root. Compare how the ranks got here."
	if bySize {
		w.v.NextStep = compareCounts
	}
}

const compareCounts = "The counts and datatypes that the members pass must agree. Compare how each works out its own."

func (w *writer) imbalance(e diagnose.Imbalance) {
	call := fmt.Sprintf("Collective #%d on %s, %s%s, does not match:", e.Position, e.Comm, e.Step.Call, api.At(e.Step.Site))
	sends := e.Step.Bytes > 0 || e.Step.Bytes == 0 && e.Excess < 0
	if root := rankset.Of(max(e.Root, 0)); e.Root < 0 {
		w.say("%s its members send %s %s than they expect of each other.", call, bytes(e.Excess), pick(e.Excess > 0, "more", "less"))
	} else {
		doing := pick(sends, "sends the others ", "expects ") + bytes(e.Step.Bytes)
		w.addRole(root, doing, e.Step.Site)
		w.say("%s its root, %s, %s, but they %s %s.", call, w.placed(root), pick(sends, doing, doing+" from the others"), pick(sends, "expect", "send"), bytes(e.Excess-e.Step.Bytes))
	}
	switch {
	case e.Odd.Empty():
	case e.Root >= 0 && e.Odd.Len() == 1:
		w.accuse(e.Odd, pick(sends, "expects ", "sends ")+bytes(e.First.Bytes)+api.At(e.First.Site))
	case e.Root >= 0 && e.First.Bytes == 0:
		w.accuse(e.Odd, pick(sends, "expect", "send")+" nothing")
	default:
		w.accuse(e.Odd, is(e.Odd)+" left inside it")
	}
	w.sayWhoIsBehind()
	w.v.NextStep = compareCounts
}

func (w *writer) extraCall(e diagnose.ExtraCall) {
	waiter := e.Waiters.First()
	site := cmp.Or(e.Op.Site, w.Rank(waiter).Site)
	doing := "called " + w.collective(waiter, e.Op)
	w.addRole(w.Culprits, doing, site)
	w.say("Only %s %s%s; %s %s without it.", w.placed(w.Culprits), doing, api.At(site), w.named(e.Finished),
		pick(w.isTorch(), "exited", "went on to MPI_Finalize"+api.At(w.Rank(e.Finished.First()).Site)))
	w.say("%s %s waited %s.", w.named(e.Waiters), has(e.Waiters), units.Span(e.Waited))
	w.sayWhoIsBehind()
	w.v.NextStep = "Most ranks never made this call, so look for a branch or a loop that the others do not take."
}

var matchTexts = [...]string{
	diagnose.AllCalled:      ", and every rank has called it",
	diagnose.PositionsMatch: ", and every member has made a call at that position",
	diagnose.CallsMatch:     ", and the calls match",
}

func (w *writer) matchingCalls(e diagnose.MatchingCalls) {
	who := w.named(e.Inside)
	if size := len(w.States); e.Inside.Len() == size && size > 1 {
		who = everyRank(size)
	}
	call := w.call(e.Most.First()) + pick(e.Most.Equal(e.Inside), "", " or its counterpart")
	w.say("%s %s been in %s for %s%s.", who, has(e.Inside), call, units.Span(w.Held), matchTexts[e.Match])
	if e.Match == diagnose.Unchecked && e.Outlier.Kind == diagnose.NoOutlier && w.sayOverflow() {
		return
	}
	suspects := pick(w.isTorch(), "the network, or a device that has stopped", "the MPI library, the network or the file system")
	switch odd := e.Outlier.Ranks; e.Outlier.Kind {
	case diagnose.NoOutlier:
		w.say("No rank stands out, so suspect %s.", suspects)
	case diagnose.Spins:
		w.accuse(odd, agree(odd, "spins", "spin")+" inside it while the others sleep")
	case diagnose.Sleeps:
		w.accuse(odd, is(odd)+" "+asleep(w.Rank(odd.First()))+" inside it")
	case diagnose.StaysInFunction:
		w.accuse(odd, agree(odd, "stays in ", "stay in ")+e.Outlier.Function+" inside it")
	case diagnose.OnOddNode:
		w.accuse(odd, agree(odd, "runs", "run")+" with another "+pick(w.isTorch(), "release", "MPI library")+" or settings than the rest")
	case diagnose.LeftBehind:
		w.accuse(odd, is(odd)+" still inside, though the others have returned")
	}
	w.sayWhoIsBehind()
	w.v.NextStep = "Suspect " + suspects + ", not the order of calls. `rankwatch stacks` shows where inside the call each rank is."
}
