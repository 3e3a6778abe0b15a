package diagnose

import (
	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Launcher returns the launcher that has outlived a node's ranks, or nil.
func (n *Node) Launcher() *wire.Relative {
	if len(n.Frame.Ranks) == 0 {
		return nil
	}
	return n.Frame.Ranks[0].Detail.Relative(wire.Launcher)
}

// stuckLauncher is for a launch whose ranks have all gone.
func (s *snapshot) stuckLauncher() *Diagnosis {
	var e StuckLauncher
	held, idle := forever, forever
	for i := range s.Nodes {
		node := &s.Nodes[i]
		switch launcher := node.Launcher(); {
		case node.Frame.Final:
			held = min(held, s.now.Sub(node.SampledAt))
		case launcher == nil || s.freshnessOf(node) != fresh: // a rank's script may be going on
			return nil
		default:
			held, e.Launcher, e.Node = min(held, launcher.For), launcher, node
		}
	}
	if e.Launcher == nil || s.Suspended || !s.usesMPI() && s.mayIdle() {
		return nil
	}
	d := &Diagnosis{Kind: api.StuckInLauncher}
	for i := range s.ranks {
		if holder := s.ranks[i].Detail.Relative(wire.Holder); holder != nil {
			if d.Culprits.Add(int32(i)); e.Holder == nil {
				e.Holder, e.Launcher = holder, s.ranks[i].Detail.Relative(wire.Launcher)
			}
			idle = min(idle, holder.Idle)
		}
	}
	if e.Launcher == nil {
		return nil
	}
	if !s.ResumedAt.IsZero() {
		held = min(held, s.now.Sub(s.ResumedAt))
	}
	d.Held, d.Evidence = held, e
	switch idle = min(idle, e.Launcher.Idle); {
	case held < s.StallAfter:
		return nil
	case idle < s.StallAfter:
		return s.patiently(d)
	}
	return s.timed(d, idle)
}
