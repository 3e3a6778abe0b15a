// Package diagnose finds what holds a launch up. It is pure: frames and a time go
// in, and typed evidence comes out. Package explain has the words for it.
//
// Ranks that have stood still become a graph of who waits for whom (waits.go),
// from which everything that can still run is released (graph.go). What remains
// is held up, and the culprits are where its waits end (blame.go). The graph is
// built from certain facts alone for a proof (proof.go), and otherwise from all
// that is suspected. How long a suspicion must last depends on what the awaited
// ranks are doing (patience.go). A launch that has ended gets a post-mortem (postmortem.go).
//
// A new kind of verdict is a type in evidence.go, and a check in snapshot.decide
// that returns it.
package diagnose

import (
	"cmp"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Diagnosis is the state of one launch. A field means the same as its namesake in api.Verdict.
type Diagnosis struct {
	Health      api.Health
	Proved      bool
	Kind        api.Kind
	Culprits    rankset.Set
	Held        time.Duration
	Source      wire.Source
	Settling    bool
	Busy        bool
	LongestWait time.Duration
	Progress    *Progress
	Runtime     calls.Runtime
	// Serial is set if the launch has no parallel runtime, or only one rank.
	Serial bool
	// Parts is empty unless there are spawned ranks.
	Parts []Part

	Evidence Evidence
	// Behind are the held ranks that the evidence leaves out. BehindIn is their call, if they share one.
	Behind   rankset.Set
	BehindIn string
	// Laggards, if there are any, are the culprits in place of those of the evidence.
	Laggards *Laggards
	// MayBeLooping is set if only stacks show the ranks to stand still.
	MayBeLooping bool

	States        []api.RankState // by rank
	Waiting       map[string]rankset.Set
	Groups        []api.Group // without their text
	Communicators []api.Communicator
	Edges         []api.Edge
	Findings      Findings

	// Dying is set if ranks have died, and it is too soon for a post-mortem.
	Dying bool

	ended    rankset.Set // the ranks whose state is api.Ended
	snapshot *snapshot
}

// Rank is what is known of one rank. All is zero if it has never reported.
type Rank struct {
	State wire.ProcState
	Phase wire.Phase
	Exit  uint8
	// Activity and Ops are those of Thread, which speaks for the rank, and is nil without detail.
	wire.Activity
	Ops    []wire.Op
	Thread *wire.Thread
	// Ordered is set if Position is that of the call that it is in.
	Ordered bool
	Child   *wire.Relative // that it waits for
	// Exception has ended its program at RaisedAt, though its process lives on.
	Exception string
	RaisedAt  wire.Site
}

// Rank looks up a rank that the diagnosis names.
func (d *Diagnosis) Rank(number int32) Rank {
	r := d.snapshot.find(number)
	if r == nil || r.Rank == nil {
		return Rank{}
	}
	detail := cmp.Or(r.Detail, &wire.Detail{})
	return Rank{r.state, r.phase, r.Exit, *r.activity, r.ops(), r.thread, ordered(r.activity), detail.Relative(wire.Child), detail.Exception, detail.RaisedAt}
}

// CommName names a communicator as a rank knows it.
func (d *Diagnosis) CommName(rank int32, id wire.CommID) string {
	return d.snapshot.ranks[rank].commName(id)
}

// Nodes names the nodes that ranks are on.
func (d *Diagnosis) Nodes(ranks rankset.Set) []string {
	names := []string{}
	seen := map[string]bool{}
	var previous *Node
	for r := range d.snapshot.rangesAmong(ranks) {
		if r.node != nil && r.node != previous && !seen[r.node.Name] {
			seen[r.node.Name], previous = true, r.node
			names = append(names, r.node.Name)
		}
	}
	return names
}
