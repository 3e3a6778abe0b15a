package diagnose

import (
	"maps"
	"time"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Findings are what is worth knowing about a launch, whatever its health. What is not found is empty.
type Findings struct {
	Lost Lost
	// Unreported should have been heard of by now.
	Unreported rankset.Set
	Unprobed   NoProbe
	OddNodes   OddNodes
	Idling     Idling
	Overflow   Overflow
	// UnseenWork are the ranks that have issued some.
	UnseenWork rankset.Set
}

// Idling is ranks that do nothing, and need not be in trouble for it.
type Idling struct {
	Ranks rankset.Set
	For   time.Duration
	// Most are in one call, if they wait in MPI. Roles are those of Awaited then, and else their own.
	Most, Awaited rankset.Set
	Roles         []Role
}

// Overflow is ranks that have passed limits on what is recorded.
type Overflow struct {
	Ranks  rankset.Set
	Limits wire.Overflow
}

// Lost is ranks that are no longer heard.
type Lost struct {
	Ranks rankset.Set
	For   time.Duration
	// The other ranks can go on as before only if it is the collector alone that is gone.
	OthersAdvance, OthersWait bool
}

// NoProbe is ranks that are known from a less certain source than the probe.
type NoProbe struct {
	Ranks rankset.Set
	First *Node
}

// OddNodes are the nodes whose MPI library or settings are not the commonest.
type OddNodes struct {
	Ranks rankset.Set
	Nodes []*Node
	Usual *Node
}

func (s *snapshot) findings() Findings {
	f := Findings{OddNodes: s.oddNodes(), Idling: s.idling}
	f.Overflow.Ranks = s.where(func(r *rank) bool {
		f.Overflow.Limits |= r.overflow
		return r.overflow != 0
	})
	if s.runtime == calls.Torch {
		f.UnseenWork = s.where(func(r *rank) bool { return r.doubts&wire.UnseenWork != 0 })
	}
	if s.someUnheard {
		f.Lost = s.lost()
		if min(s.now.Sub(s.StartedAt), s.now.Sub(s.HeardSince)) >= lostAfter {
			f.Unreported = s.where(func(r *rank) bool { return r.freshness == never })
		}
	}
	if source := s.source(); source != wire.FromProbe && source != "" {
		if ranks := s.where(func(r *rank) bool { return r.node != nil && r.node.Source == source }); !ranks.Empty() {
			f.Unprobed = NoProbe{ranks, s.ranks[ranks.First()].node}
		}
	}
	return f
}

func (s *snapshot) lost() Lost {
	ranks := s.where(func(r *rank) bool { return r.freshness == lost })
	if ranks.Empty() {
		return Lost{}
	}
	last := s.ranks[ranks.First()].node.SampledAt
	quiet := s.now.Sub(last)
	advanced := s.where(func(r *rank) bool {
		return r.visible && r.phase == wire.Active && r.node.SampledAt.Add(-r.still).Sub(last) > quiet/2
	})
	wait := s.longestWait >= quiet/2
	return Lost{Ranks: ranks, For: quiet, OthersAdvance: !advanced.Empty() && !wait, OthersWait: wait}
}

func (s *snapshot) oddNodes() (f OddNodes) {
	alike := func(a, b *Node) bool { return a.Library == b.Library && maps.Equal(a.Settings, b.Settings) }
	// A node knows its library only once its ranks have loaded it.
	lead := 0
	for i := range s.Nodes {
		switch node := &s.Nodes[i]; {
		case node.Library == "":
		case lead == 0:
			f.Usual, lead = node, 1
		case alike(node, f.Usual):
			lead++
		default:
			lead--
		}
	}
	odd := map[*Node]bool{}
	for i := range s.Nodes {
		if node := &s.Nodes[i]; node.Library != "" && !alike(node, f.Usual) {
			odd[node], f.Nodes = true, append(f.Nodes, node)
		}
	}
	if len(odd) > 0 {
		f.Ranks = s.where(func(r *rank) bool { return odd[r.node] })
	}
	return f
}

// source is the least certain of the nodes' sources.
func (s *snapshot) source() (source wire.Source) {
	for i := range s.Nodes {
		if other := s.Nodes[i].Source; source == "" || source == wire.FromProbe || other == wire.FromProcess {
			source = other
		}
	}
	return source
}

// settling reports whether a rank has not moved since its clock was started
// afresh, too recently for the wait to count.
func (s *snapshot) settling() bool {
	for r := range s.ranges() {
		if r.freshness != fresh || r.state.Gone() {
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
