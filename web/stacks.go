package web

import (
	"context"
	"net/http"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func showStacks(ctx context.Context, s *jobPage) (templ.Component, error) {
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	tree, err := s.stacks(ctx)
	return stacksPage(s, tree, pendingMessages(s, tree, nil)), err
}

// stacks are ordered by the verdict that stands beside them, which they may have changed.
func (s *jobPage) stacks(ctx context.Context) (*stacktree.Tree, error) {
	tree, err := s.Stacks(ctx)
	if tree != nil {
		tree.Blame(s.view.Verdict.Culprits)
	}
	return tree, err
}

// lastRecovery is the latest incident that the launch had got over by the moment, or nil.
func (s *jobPage) lastRecovery() *api.Incident {
	for _, i := range s.incidents {
		if i.LaunchID == s.Launch.ID && i.Resolution == "recovered" && !i.ResolvedAt.After(s.Moment()) {
			return &i
		}
	}
	return nil
}

func (p *Pages) takeStacks(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	if _, err := p.act.TakeStacks(r.Context(), auth.From(r.Context()), s.Selection); err != nil {
		return err
	}
	http.Redirect(w, r, link(r.Context(), p.auth.CameFrom(r, jobPath(s.Job.ID)+"/stacks")), http.StatusSeeOther)
	return nil
}

// pendingMessages are the live ones, or for a past hold-up those kept with its stacks.
// With a heartbeat, only that rank's need be right.
func pendingMessages(s *jobPage, tree *stacktree.Tree, only *wire.Rank) stacktree.Messages {
	if tree != nil && s.hold != nil {
		return tree.Messages
	}
	// The other ranks are needed only to name peers in communicators other than the world.
	if only != nil && (only.Detail == nil || !only.Detail.Full || len(only.Detail.Comms) <= 1) {
		return stacktree.Merge(0, []stacktree.Node{{Ranks: []wire.Rank{*only}}}, s.view.At).Messages
	}
	nodes := make([]stacktree.Node, len(s.view.Launch.Nodes))
	for i, node := range s.view.Launch.Nodes {
		nodes[i] = stacktree.Node{Name: node.Name, Ranks: node.Frame.Ranks}
	}
	return stacktree.Merge(len(s.view.States), nodes, s.view.At).Messages
}
