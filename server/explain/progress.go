package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const (
	// A rate no longer holds once steps have paused for this long, and for twice their longest.
	rateHoldsFor = 10 * time.Second
	farthestEnd  = 10 * 365 * units.Day
)

func progress(p *diagnose.Progress) *api.Progress {
	if p == nil {
		return nil
	}
	told := &api.Progress{Rank: p.Rank, Unit: api.UnitOf(p.Counter), Step: p.Value(), Total: p.Total, At: p.SampledAt.Add(-p.SinceStep).UTC().Round(time.Second)}
	if p.PerSecond <= 0 || p.SinceStep > max(rateHoldsFor, 2*p.LongestStep) {
		return told
	}
	told.PerSecond = p.PerSecond
	if left := (p.Total - told.Step) / p.PerSecond; left > 0 && left < farthestEnd.Seconds() {
		told.ExpectedEnd = new(told.At.Add(units.Seconds(left)).Round(time.Second))
	}
	return told
}

func (w *writer) livelock(e diagnose.Livelock) {
	loop := slices.Clone(e.Loop)
	slices.SortFunc(loop, func(a, b wire.Op) int {
		return cmp.Or(cmp.Compare(a.Site.File, b.Site.File), cmp.Compare(a.Site.Line, b.Site.Line))
	})
	var calls []string
	for _, op := range loop {
		calls = append(calls, cmp.Or(op.Call, pick(w.isTorch(), "a collective", "an MPI call"))+api.At(op.Site))
	}
	doing := pick(w.Serial, "running", "exchanging messages")
	if len(calls) > 0 {
		doing = "repeating " + english.WordSeries(slices.Compact(calls), "and")
	}
	w.say("%s %s %s, but there has been no step for %s. The last was %s, and none before it took over %s.",
		w.named(e.Ranks), agree(e.Ranks, "keeps", "keep"), doing, units.Span(w.Held), progress(&e.Progress), units.Span(max(e.Progress.LongestStep, time.Second)))
	w.v.NextStep = "Look for a loop that cannot end, such as a retry after a NaN or a solver that does not converge. " +
		"If this pause is meant, raise --busy-after on `run`."
}

func (w *writer) sideThreads(e diagnose.SideThreads) {
	cycling := "Only side threads still call " + w.Runtime.Words().Name + ", and they do no work."
	if e.Apart.Empty() {
		w.say("The main thread of every rank has been blocked for %s. %s", units.Span(w.Held), cycling)
		w.v.NextStep = "Run `rankwatch stacks` to see what the main threads wait for."
		return
	}
	w.say("%s; the main threads of %s have waited on a lock for %s. %s", w.roles(e.Roles, e.Apart), w.named(e.Ranks.Minus(e.Apart)), units.Span(w.Held), cycling)
}
