// Package explain puts a diagnosis into words. It is pure, and decides nothing:
// evidence goes in, and a verdict with its sentences comes out.
//
// A new type of evidence is a case in writer.evidence.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

// Verdict diagnoses a launch, and returns the verdict and each rank's state.
func Verdict(launch diagnose.Launch, now time.Time, limits diagnose.Limits) (api.Verdict, []api.RankState) {
	d := diagnose.Diagnose(launch, now, limits)
	return Diagnosis(d), d.States
}

// writer adds the words for a diagnosis to its verdict.
type writer struct {
	*diagnose.Diagnosis
	v api.Verdict
}

// Diagnosis returns the verdict that tells a diagnosis.
func Diagnosis(d *diagnose.Diagnosis) api.Verdict {
	w := writer{d, api.Verdict{
		Health: d.Health, Proved: d.Proved, Kind: d.Kind, Culprits: d.Culprits, HeldSeconds: d.Held.Seconds(), Source: d.Source,
		Waiting: d.Waiting, Groups: slices.Clone(d.Groups), Communicators: d.Communicators, Edges: d.Edges, Settling: d.Settling,
		Busy: d.Busy, Dying: d.Dying, LongestWait: d.LongestWait, Progress: cmp.Or(progress(d.Progress), d.Reached()),
	}}
	if w.evidence(); w.isTorch() {
		w.torchAdvice()
	}
	if l := d.Laggards; l != nil {
		w.v.Roles = nil
		w.accuse(l.Ranks, fmt.Sprintf("%s sent %s fewer messages than the others (%d, not %d)", has(l.Ranks), w.one(l.Receiver), l.Sent, l.Usual))
	}
	if d.MayBeLooping {
		w.say("Seen from stacks alone: without the probe, a fast loop of the same call cannot be ruled out.")
	}
	for i, g := range d.Groups {
		w.v.Groups[i].Text = w.groupText(g)
	}
	w.findings()
	return w.v
}

func (w *writer) evidence() {
	switch e := w.Evidence.(type) {
	case diagnose.NoRanks:
		w.say("No rank has reported yet.")
	case diagnose.TooFew:
		w.say("Only %d of %d ranks %s reported, too few to judge the launch.", e.Reported, len(w.States), pick(e.Reported == 1, "has", "have"))
	case diagnose.Unheard:
		w.say("There is no fresh data from %s, so nothing is claimed.", w.placed(e.Ranks))
	case diagnose.Ended:
		w.ended(e)
	case diagnose.Crash:
		w.crash(e)
	case diagnose.Dying:
		w.dying(e)
	case diagnose.Starved:
		w.starved(e)
	case diagnose.Suspended:
		w.suspended(e)
	case diagnose.Healthy:
		w.healthy(e)
	case diagnose.Silence:
		w.silence(e)
	case diagnose.Absence:
		w.absence(e)
	case diagnose.Deadlock:
		w.deadlock(e)
	case diagnose.Mismatch:
		w.mismatch(e)
	case diagnose.MatchingCalls:
		w.matchingCalls(e)
	case diagnose.UnseenWaits:
		w.unseenWaits(e)
	case diagnose.ExtraCall:
		w.extraCall(e)
	case diagnose.Imbalance:
		w.imbalance(e)
	case diagnose.Livelock:
		w.livelock(e)
	case diagnose.SideThreads:
		w.sideThreads(e)
	case diagnose.StuckLauncher:
		w.stuckLauncher(e)
	case diagnose.WaitsElsewhere:
		w.say("%s %s in %s for ranks of another launch, whose waits cannot be followed.", w.named(e.Most), agree(e.Most, "waits", "wait"), w.call(e.Most.First()))
	case diagnose.Joined:
		w.joined(e)
	}
}

// aside returns a writer whose roles and advice are dropped.
func (w *writer) aside() *writer { return &writer{Diagnosis: w.Diagnosis} }

// say adds a sentence to the summary.
func (w *writer) say(format string, args ...any) {
	w.v.Summary += pick(w.v.Summary == "", "", " ") + capital(fmt.Sprintf(format, args...))
}

func (w *writer) sayWhoIsBehind() {
	if !w.Behind.Empty() {
		w.say("%s %s held up as a result%s.", w.named(w.Behind), is(w.Behind), pick(w.BehindIn == "", "", ", in "+w.BehindIn))
	}
}

func (w *writer) addRole(ranks rankset.Set, doing string, site wire.Site) {
	w.v.Roles = append(w.v.Roles, api.Role{Ranks: ranks, Nodes: w.Nodes(ranks), Doing: doing, Site: site})
}

// accuse gives culprits a role, and a sentence of their own.
func (w *writer) accuse(ranks rankset.Set, doing string) {
	w.addRole(ranks, doing, w.Rank(ranks.First()).Site)
	w.say("%s %s.", w.placed(ranks), doing)
}

func (w *writer) groupText(g api.Group) string {
	first := w.Rank(g.Ranks.First())
	switch {
	case g.State == api.Ended && w.v.Crash != nil && !g.Ranks.Intersect(w.v.Crash.Victims).Empty():
		return "a victim: ended as a result"
	case g.State == api.Ended:
		return "ended from outside, or unseen"
	case g.State == api.Failed || g.State == api.Exited:
		return died(w.Death(g.Ranks.First()), g.Ranks)
	}
	return activityText(g, first, w.Runtime) + api.At(g.Site)
}

func activityText(g api.Group, first diagnose.Rank, runtime calls.Runtime) string {
	words := runtime.Words()
	switch {
	case g.State == api.Missing:
		return "never reported"
	case g.State == api.Lost:
		return "not heard"
	case g.Root != nil:
		return fmt.Sprintf("%s #%d with root %d", g.Call, g.Position, *g.Root)
	case g.Position > 0:
		return fmt.Sprintf("%s #%d", g.Call, g.Position)
	case g.Call != "":
		return g.Call
	case first.Phase == wire.Unseen:
		return "no " + words.Name + " detail"
	case first.Phase == wire.BeforeInit:
		return words.Name + " not started"
	case first.Phase == wire.Finalized && runtime != calls.Torch:
		return "after MPI_Finalize"
	}
	return "outside " + words.Name
}
