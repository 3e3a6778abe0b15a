package explain

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/diagnose"
)

func (w *writer) findings() {
	add := func(f api.Finding) { w.v.Findings = append(w.v.Findings, f) }
	if _, joined := w.Evidence.(diagnose.Joined); !joined && !w.Findings.Idling.Ranks.Empty() {
		add(w.idling(w.Findings.Idling))
	}
	if f := w.Findings.Overflow; !f.Ranks.Empty() {
		add(api.Finding{Kind: api.PastLimit, Ranks: f.Ranks, Text: capital(w.overflow()) + ", so a hang through the rest cannot be proved."})
	}
	if ranks := w.Findings.UnseenWork; !ranks.Empty() {
		add(api.Finding{Kind: api.UnseenWork, Ranks: ranks, Text: fmt.Sprintf(
			"%s %s issued work that rankwatch cannot follow, as in a CUDA graph or on another backend. A wait for that is not seen, and no hang is proved.",
			capital(w.named(ranks)), has(ranks))})
	}
	if lost := w.Findings.Lost; !lost.Ranks.Empty() {
		add(w.lost(lost))
	}
	if ranks := w.Findings.Unreported; !ranks.Empty() {
		add(api.Finding{Kind: api.Unreported, Ranks: ranks, Text: fmt.Sprintf("%s of %d never reported.", capital(w.named(ranks)), len(w.States))})
	}
	if f := w.Findings.Unprobed; !f.Ranks.Empty() && (!w.Serial || f.First.Source != wire.FromStacks || f.First.Note != "") {
		name := w.Runtime.Words().Name
		text := pick(w.isTorch(), "Calls to "+name, "MPI calls") + pick(f.First.Source == wire.FromStacks,
			" are read from stacks, without positions or peers, so nothing can be proved.",
			" are not visible, so a rank that spins in "+name+" looks like one that computes.")
		if f.First.Note != "" {
			text += " " + capital(f.First.Note)
		}
		add(api.Finding{Kind: api.NoMPIDetail, Ranks: f.Ranks, Nodes: w.Nodes(f.Ranks), Text: text})
	}
	if odd := w.Findings.OddNodes; len(odd.Nodes) > 0 {
		f := api.Finding{Kind: api.OddNode, Ranks: odd.Ranks, Text: difference(odd.Nodes[0], odd.Usual)}
		for _, node := range odd.Nodes {
			f.Nodes = append(f.Nodes, node.Name)
		}
		add(f)
	}
}

func (w *writer) idling(idle diagnose.Idling) api.Finding {
	f := api.Finding{Kind: api.IdleRanks, Ranks: idle.Ranks, Seconds: idle.For.Seconds()}
	f.Text = fmt.Sprintf("%s %s been idle for %s", capital(w.named(idle.Ranks)), has(idle.Ranks), units.Span(idle.For))
	switch {
	case !idle.Awaited.Empty():
		f.Text += fmt.Sprintf("%s in %s, while %s.", pick(idle.Most.Equal(idle.Ranks), "", ", mostly"), w.call(idle.Most.First()), w.aside().roles(idle.Roles, idle.Awaited))
	case w.States[idle.Ranks.First()] != api.Idle:
		f.Text += ", and may wake by " + agree(idle.Ranks, "itself.", "themselves.")
	case len(w.States) == 1:
		f.Text += ". This launch has only one rank, so that alone raises no alarm."
	default:
		f.Text += ". No parallel runtime is seen in this launch, so that alone raises no alarm."
	}
	return f
}

// overflow is "rank 3 has had more open requests than rankwatch's limit".
func (w *writer) overflow() string {
	f := w.Findings.Overflow
	var things []string
	for i, thing := range []string{"threads that call MPI", "communicators", "open requests", "peers", "requests and communicators on its node"} {
		if f.Limits&(wire.TooManyThreads<<i) != 0 {
			things = append(things, thing)
		}
	}
	return fmt.Sprintf("%s %s had more %s than rankwatch's limit", w.named(f.Ranks), has(f.Ranks), english.WordSeries(things, "and"))
}

// sayOverflow reports whether a limit may be why no more is known, and if so says that.
func (w *writer) sayOverflow() bool {
	if w.Findings.Overflow.Ranks.Empty() {
		return false
	}
	w.say("%s, so we cannot see whom the ranks wait for.", w.overflow())
	w.v.NextStep = "Compare the ranks' stacks with `rankwatch stacks`."
	return true
}

func (w *writer) lost(lost diagnose.Lost) api.Finding {
	f := api.Finding{Kind: api.LostNode, Ranks: lost.Ranks, Nodes: w.Nodes(lost.Ranks)}
	f.Text = fmt.Sprintf("%s (%s) %s not been heard for %s", api.Listed(f.Nodes), w.named(f.Ranks), pick(len(f.Nodes) > 1, "have", "has"), units.Span(lost.For))
	switch {
	case lost.OthersAdvance:
		f.Kind = api.NoCollector
		f.Text += ". The other ranks advance, so it is the collector or its connection that has failed, not the node."
	case lost.OthersWait:
		f.Text += ", and other ranks are waiting, so the node is probably down or cut off."
	default:
		f.Text += ". Either the node or its collector is down."
	}
	return f
}

// difference says in what one node differs from another.
func difference(odd, usual *diagnose.Node) string {
	if odd.Library != usual.Library {
		return fmt.Sprintf("%s runs %s, but %s runs %s.", odd.Name, odd.Library, usual.Name, usual.Library)
	}
	setting := func(node *diagnose.Node, name string) string {
		if value, set := node.Settings[name]; set {
			return name + "=" + value
		}
		return "no " + name
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(odd.Settings)), maps.Keys(usual.Settings))
	slices.Sort(names)
	for _, name := range names {
		if has, should := setting(odd, name), setting(usual, name); has != should {
			return fmt.Sprintf("%s has %s, but %s has %s.", odd.Name, has, usual.Name, should)
		}
	}
	return ""
}
