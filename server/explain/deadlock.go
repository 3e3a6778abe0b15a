package explain

import (
	"fmt"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

const startIt = "A persistent request does nothing until MPI_Start, and a wait for it returns at once."

func (w *writer) deadlock(e diagnose.Deadlock) {
	var clauses []string
	for _, wait := range e.Waits {
		clauses = append(clauses, w.placed(wait.Ranks)+" "+w.waiting(wait, wait.Ranks))
		if !wait.Blamed.Empty() {
			w.addRole(wait.Blamed, w.waiting(wait, wait.Blamed), w.Rank(wait.Blamed.First()).Site)
		}
	}
	if e.MoreWaits > 0 {
		clauses = append(clauses, fmt.Sprintf("and so on through %d more", e.MoreWaits))
	}
	if !e.Pollers.Empty() {
		clauses = append(clauses, w.placed(e.Pollers)+agree(e.Pollers, " polls in ", " poll in ")+w.call(e.Pollers.First()))
	}
	w.say("%s: %s.", pick(w.Proved, "Deadlock", "Likely deadlock"), strings.Join(clauses, "; "))
	w.omission(e.Omission)
	w.sayWhoIsBehind()
	if e.Cycles > 1 {
		w.say("There are %d such cycles.", e.Cycles)
	}
	switch {
	case e.Omission.Kind == diagnose.NeverStarted:
		w.v.NextStep = startIt
	case e.Polling:
		w.v.NextStep = "A polling rank may be computing between polls. If it is not, look for the call that was left out."
	case e.Omission.Kind == diagnose.NoReceive:
		w.v.NextStep = "A send may block until it is received. Use MPI_Sendrecv, or post the receives first with MPI_Irecv."
	default:
		w.v.NextStep = "Compare the calls that these ranks make at those lines: one was left out, or they are in the wrong order."
	}
}

// waiting is "waits in MPI_Recv at a.c:9 for a message from rank 0 with tag 50".
func (w *writer) waiting(wait diagnose.Wait, subject rankset.Set) string {
	verb := pick(w.Rank(wait.Rank).Polling, "poll", "wait") + agree(subject, "s", "")
	what := "for " + w.named(wait.Awaited)
	switch op := wait.Op; {
	case op == nil:
	case op.Kind == wire.Collective && len(w.Rank(wait.Rank).Ops) > 1:
		what += " in its " + op.Call + posted(op)
	case op.Kind == wire.Send:
		what = "to send to " + w.named(wait.Awaited) + w.tag(wait.Rank, op)
	case op.Kind == wire.Receive:
		what = "for a message from " + pick(op.Peer == wire.Any, "any rank", w.named(wait.Awaited)) + w.tag(wait.Rank, op)
	}
	return verb + " in " + w.call(wait.Rank) + " " + what
}

func (w *writer) omission(o diagnose.Omission) {
	switch o.Kind {
	case diagnose.NeverSent:
		w.say("%s sent that message.", pick(o.Op.Peer == wire.Any, "No rank has", w.named(o.Awaited)+" never"))
	case diagnose.SentOnOtherComm:
		w.say("%s sent a message with that tag on %s, not on %s.", w.one(o.Sender), w.CommName(o.Rank, o.OtherComm), w.CommName(o.Rank, o.Op.Comm))
	case diagnose.SentWithOtherTag:
		w.say("The message that %s sent it has tag %d, not %d.", w.one(o.Sender), o.OtherTag, o.Op.Tag)
	case diagnose.NeverStarted:
		w.say("%s made a request with %s%s, and never started it.", w.one(o.Sender), o.Unstarted.Call, api.At(o.Unstarted.Site))
	case diagnose.NoReceive:
		w.say("%s %s posted no receive for that message.", w.named(o.Awaited), has(o.Awaited))
	case diagnose.SkippedCollective:
		w.say("%s left out %s.", w.named(o.Awaited), w.collective(o.Rank, o.Op))
	}
}

func (w *writer) unseenWaits(e diagnose.UnseenWaits) {
	others := ""
	if other := e.Others.First(); !e.Others.Empty() {
		others = fmt.Sprintf(", and %s in %s", w.placed(e.Others), w.call(other))
		if !w.Culprits.Empty() {
			w.addRole(e.Others, is(e.Others)+" in "+w.call(other), w.Rank(other).Site)
		}
	}
	w.say("%s %s waited %s in %s%s.", w.named(e.Most), has(e.Most), units.Span(w.Held), w.call(e.Most.First()), others)
	if w.sayOverflow() {
		return
	}
	w.say("No rank is left to answer.")
	w.sayWhoIsBehind()
	w.v.NextStep = pick(e.ByLeaders, "Check that each group names the other's leader, and that both give the same tag and peer communicator.",
		"Compare the ranks' stacks with `rankwatch stacks`.")
}
