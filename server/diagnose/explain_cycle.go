package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

func (h *holdup) explainCycle() api.Verdict {
	culprits, shown := h.cycles()
	v := api.Verdict{Kind: api.Deadlock, Culprits: h.ranksAmong(culprits)}
	var clauses []string
	var told rankset.Set
	var omission string
	omissionRank, polled := 0, false
	for i, layer := range shown.layers {
		next := shown.layers[(i+1)%len(shown.layers)]
		r, l := &h.ranks[layer[0]], h.linkOnLoop(layer[0], next)
		polled = polled || r.activity.Polling
		if i >= stepsShown {
			continue
		}
		ranks, awaited := rankset.Of(layer...), rankset.Of(next...)
		if len(shown.layers) == 1 && l.op != nil && l.op.Peer == wire.Any {
			ranks = ranks.Union(v.Culprits) // each waits for anyone, so all are on the loop
		}
		ranks = h.waitingLike(r, ranks)
		doing := h.waitText(r, l, ranks, awaited)
		clauses, told = append(clauses, h.placed(ranks)+" "+doing), told.Union(ranks)
		if blamed := ranks.Minus(ranks.Minus(v.Culprits)); !blamed.Empty() {
			v.Roles = append(v.Roles, h.role(blamed, h.waitText(r, l, blamed, awaited)))
		}
		if text, rank := h.omission(r, l, awaited); rank > omissionRank {
			omission, omissionRank = text, rank
		}
	}
	if more := len(shown.layers) - stepsShown; more > 0 {
		clauses = append(clauses, fmt.Sprintf("and so on through %d more", more))
	}
	if pollers := h.pollers(v.Culprits.Minus(told)); !pollers.Empty() {
		clauses = append(clauses, fmt.Sprintf("%s %s in %s", h.placed(pollers), pick(several(pollers), "poll", "polls"), h.ranks[pollers.First()].callText()))
		polled = true
	}
	inCycles := h.ranksAmong(h.endVertices())
	v.HeldSeconds = h.shortestQuiet(v.Culprits, h.longestStill(inCycles)).Seconds()
	v.Summary = fmt.Sprintf("%s: %s.%s%s", pick(h.strict(), "Deadlock", "Likely deadlock"), strings.Join(clauses, "; "),
		omission, h.behind(told.Union(v.Culprits)))
	if len(h.ends) > 1 {
		v.Summary += fmt.Sprintf(" There are %d such cycles.", len(h.ends))
	}
	v.NextStep = "Compare the calls that these ranks make at those lines: one was left out, or they are in the wrong order."
	switch {
	case polled:
		v.NextStep = "A polling rank may be computing between polls. If it is not, look for the call that was left out."
	case omissionRank == omittedReceive:
		v.NextStep = "A send may block until it is received. Use MPI_Sendrecv, or post the receives first with MPI_Irecv."
	}
	return v
}

// waitingLike returns those of the ranks of which the words for r's wait are true.
func (h *holdup) waitingLike(r *rank, ranks rankset.Set) (like rankset.Set) {
	sameMessage := func(a, b wire.Op) bool { return a.Kind == b.Kind && a.Comm == b.Comm && a.Tag == b.Tag }
	for other := range h.runsAmong(ranks) {
		if sameLine(r.activity, other.activity) && (r.awaits == other.awaits || slices.EqualFunc(r.ops(), other.ops(), sameMessage)) {
			like.AddRange(other.first, other.last)
		}
	}
	return like
}

// pollers returns those of the ranks that poll, as far as they do so alike. They
// must be named, as they may only seem to wait.
func (h *holdup) pollers(ranks rankset.Set) rankset.Set {
	var polling rankset.Set
	for r := range h.runsAmong(ranks) {
		if r.activity.Polling {
			polling.AddRange(r.first, r.last)
		}
	}
	return h.alike(polling)
}

// linkOnLoop returns the link by which a rank waits for the next layer of a loop.
func (h *holdup) linkOnLoop(v vertex, next []vertex) link {
	links := h.linksOf(v)
	for _, l := range links {
		if _, direct := slices.BinarySearch(next, l.to); direct {
			return l
		}
	}
	for _, l := range links {
		if !h.isRank(l.to) && h.parts.of[l.to] == h.parts.of[v] {
			return l
		}
	}
	return links[0]
}

// waitText is "waits in MPI_Recv at a.c:9 for a message from rank 0 with tag 50".
func (h *holdup) waitText(r *rank, l link, ranks, awaited rankset.Set) string {
	verb := pick(r.activity.Polling, "poll", "wait") + pick(several(ranks), "", "s")
	what := "for " + named(awaited)
	switch {
	case l.op == nil:
	case l.op.Kind == wire.Send:
		what = "to send to " + named(awaited) + r.tagText(l.op)
	case l.op.Kind == wire.Receive:
		what = "for a message from " + pick(l.op.Peer == wire.Any, "any rank", named(awaited)) + r.tagText(l.op)
	}
	return fmt.Sprintf("%s in %s %s", verb, r.callText(), what)
}

// How telling each sort of omission is. A collective on a small communicator is
// more likely the one skipped than one on the world.
const (
	omittedCollective = iota + 1
	omittedReceive
	omittedSend
)

// omission says what the awaited ranks left out, and how telling that is.
func (h *holdup) omission(r *rank, l link, awaited rankset.Set) (string, int) {
	who, has := capital(named(awaited)), pick(several(awaited), "have", "has")
	switch {
	case l.op == nil:
	case l.op.Kind == wire.Receive && l.weight == unanswered && l.op.Peer == wire.Any:
		return " No rank has sent that message.", omittedSend
	case l.op.Kind == wire.Receive && l.weight == unanswered:
		if other := h.sentElsewhere(r, l); other != "" {
			return fmt.Sprintf(" Rank %d sent a message with that tag on %s, not on %s.", l.to, other, r.commName(l.op.Comm)), omittedSend
		}
		return fmt.Sprintf(" %s never sent that message.", who), omittedSend
	case l.op.Kind == wire.Receive && h.isRank(l.to) && h.ranks[l.to].counted():
		if last := h.traffic(&h.ranks[l.to], l.op.Comm, r.address(l.op.Comm)).LastTag; !tagsPair(last, l.op.Tag) {
			return fmt.Sprintf(" The last message that rank %d sent it has tag %d, not %d.", l.to, last, l.op.Tag), omittedSend
		}
	case l.op.Kind == wire.Send && l.certain:
		return fmt.Sprintf(" %s %s posted no receive for that message.", who, has), omittedReceive
	case l.op.Kind == wire.Collective && l.op.Comm != wire.World && l.op.Position > 0:
		return fmt.Sprintf(" %s left out %s #%d on %s.", who, l.op.Call, l.op.Position, r.commName(l.op.Comm)), omittedCollective
	}
	return "", 0
}

// sentElsewhere names another communicator on which the peer of an unanswered
// receive has sent a message with its tag, which has not been received.
func (h *holdup) sentElsewhere(r *rank, l link) string {
	if !h.isRank(l.to) || l.op.Tag < 0 || !r.counted() || !h.ranks[l.to].counted() {
		return ""
	}
	sender := &h.ranks[l.to]
	for _, out := range sender.Detail.Traffic {
		if out.Comm != l.op.Comm && out.LastTag == l.op.Tag && h.peerOf(sender, out.Comm, out.Peer) == l.from &&
			out.Sent > h.traffic(r, out.Comm, sender.address(out.Comm)).Received && h.traffic(r, out.Comm, wire.Any).Received == 0 {
			return r.commName(out.Comm)
		}
	}
	return ""
}
