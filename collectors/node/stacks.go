package node

import (
	"context"
	"strings"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// member is what the taker of stacks knows of a rank. Its PID is 0 once it has gone.
type member struct {
	wire.Member
	claimer  int
	withheld [2]bool // by stream
}

func (r *rank) member() member {
	m := member{Member: wire.Member{Rank: r.number}, claimer: r.info.ClaimerPID}
	if !r.beat.State.Gone() {
		m.PID = int32(r.vitals.PID())
	}
	for i := range r.streams {
		m.withheld[i] = r.streams[i].withheld != ""
	}
	return m
}

// shows reports whether what the rank has yet to flush may be sent. A rank's script can
// pipe its program's output on, past the stream that we record.
func (m member) shows(stream wire.Stream) bool {
	own := proc.DescriptorTarget(int(m.PID), int(stream))
	recorded := func(as wire.Stream) bool {
		return own == proc.DescriptorTarget(m.claimer, int(as)) && !m.withheld[as-1]
	}
	pipedOn := strings.HasPrefix(own, "pipe:") && m.claimer != 0 && !recorded(wire.Stdout) && !recorded(wire.Stderr)
	return !m.withheld[stream-1] && own != "" && !pipedOn
}

func (c *Collector) serveStacks(ctx context.Context) {
	stacks.EachOrder(ctx, c.link, func(order wire.Order) {
		name, _, _ := wire.SplitRun(order.Launch) // the run may be another node's
		value, _ := c.members.Load(name)
		members, _ := value.([]member)
		if len(members) == 0 {
			return
		}
		ranks := make([]wire.Member, len(members))
		for i, m := range members {
			ranks[i] = m.Member
		}
		taken := c.sampler.Take(ctx, ranks, order.Samples, order.Gap)
		for i, m := range members {
			if !m.shows(wire.Stdout) {
				taken[i].Stdout = nil
			}
			if !m.shows(wire.Stderr) {
				taken[i].Stderr = nil
			}
		}
		stacks.Send(ctx, c.link, wire.StackReport{Order: order.ID, Node: c.config.Spool.Node, Stacks: taken})
	})
}
