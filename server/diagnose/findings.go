package diagnose

import (
	"fmt"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// findings returns what is worth knowing about a launch, whatever its health.
func (s *scene) findings() []api.Finding {
	var all []api.Finding
	for _, find := range []func() (api.Finding, bool){s.lostNodes, s.unreported, s.noDetail, s.oddNodes} {
		if f, found := find(); found {
			all = append(all, f)
		}
	}
	return all
}

// lostNodes tells a node that is gone from one whose collector alone is: only
// in the second case can the other ranks go on as before.
func (s *scene) lostNodes() (api.Finding, bool) {
	if !s.blinded {
		return api.Finding{}, false
	}
	ranks := s.where(func(r *rank) bool { return r.hearing == lost })
	if ranks.Empty() {
		return api.Finding{}, false
	}
	f := api.Finding{Kind: api.LostNode, Ranks: ranks, Nodes: s.nodesOf(ranks)}
	last := s.ranks[ranks.First()].node.SampledAt
	quiet := s.now.Sub(last)
	f.Text = fmt.Sprintf("%s (%s) %s not been heard for %s", listed(f.Nodes), named(ranks), pick(len(f.Nodes) > 1, "have", "has"), units.Span(quiet))
	advancedSince := !s.where(func(r *rank) bool {
		return r.visible && r.phase == wire.Active && r.node.SampledAt.Add(-r.still).Sub(last) > quiet/2
	}).Empty()
	switch {
	case advancedSince && s.longestWait < quiet/2:
		f.Kind = api.NoCollector
		f.Text += ". The other ranks advance, so it is the collector or its connection that has failed, not the node."
	case s.longestWait >= quiet/2:
		f.Text += ", and other ranks are waiting, so the node is probably down or cut off."
	default:
		f.Text += ". Either the node or its collector is down."
	}
	return f, true
}

// unreported lists the ranks that should have been heard of by now.
func (s *scene) unreported() (api.Finding, bool) {
	if !s.blinded || min(s.now.Sub(s.StartedAt), s.now.Sub(s.HeardSince)) < lostAfter {
		return api.Finding{}, false
	}
	ranks := s.where(func(r *rank) bool { return r.hearing == never })
	text := fmt.Sprintf("%s of %d never reported.", capital(named(ranks)), len(s.ranks))
	return api.Finding{Kind: api.Unreported, Ranks: ranks, Text: text}, !ranks.Empty()
}

// noDetail says what is less certain about ranks that have no probe.
func (s *scene) noDetail() (api.Finding, bool) {
	source := s.source()
	if source == wire.FromProbe || source == "" {
		return api.Finding{}, false
	}
	f := api.Finding{Kind: api.NoMPIDetail, Ranks: s.where(func(r *rank) bool { return r.node != nil && r.node.Source == source })}
	if f.Ranks.Empty() {
		return f, false
	}
	f.Nodes = s.nodesOf(f.Ranks)
	f.Text = "MPI calls are not visible, so a rank that spins in MPI looks like one that computes."
	if source == wire.FromStacks {
		f.Text = "MPI calls are read from stacks, without positions or peers, so nothing can be proved."
	}
	if note := s.ranks[f.Ranks.First()].node.Note; note != "" {
		f.Text += " " + capital(note)
	}
	return f, true
}

// source is the least certain of the nodes' sources.
func (s *scene) source() (source wire.Source) {
	for i := range s.Nodes {
		if other := s.Nodes[i].Source; source == "" || source == wire.FromProbe || other == wire.FromProcess {
			source = other
		}
	}
	return source
}

// settling reports whether a rank has not moved since its clock was started
// afresh, too recently for the wait to count.
func (s *scene) settling() bool {
	for r := range s.runs() {
		if r.hearing != fresh || r.state.Gone() {
			continue
		}
		f := &r.node.Frame
		watched := s.sinceResuming(r.rank, time.Duration(f.Seq)*f.Interval)
		if slack := 3 * f.Interval; watched < s.StallAfter+slack && r.still+slack >= watched {
			return true
		}
	}
	return false
}
