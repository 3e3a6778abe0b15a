package web

import (
	"context"
	"errors"
	"net/http"

	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func (p *Pages) stackTree(w http.ResponseWriter, r *http.Request, s *scene) error {
	if err := p.look(r.Context(), s); err != nil {
		return err
	}
	tree, err := p.readTree(r.Context(), s)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, stacksPage(s, tree, pendingMessages(s, tree, nil)))
}

func (p *Pages) takeStacks(w http.ResponseWriter, r *http.Request, s *scene) error {
	if err := s.needLaunch(); err != nil {
		return err
	}
	_, err := p.stacks.Take(r.Context(), s.launch.ID)
	if errors.Is(err, stacks.ErrEnded) {
		return refuse(http.StatusConflict, "this launch has ended, so it has no stacks to take")
	}
	if err != nil {
		return err
	}
	http.Redirect(w, r, s.link(r.Context(), "/stacks", "incident", ""), http.StatusSeeOther)
	return nil
}

// readTree returns the stacks of the incident that was asked for, or else the
// latest. It returns nil if there are none.
func (p *Pages) readTree(ctx context.Context, s *scene) (*stacktree.Tree, error) {
	if s.past != nil && s.past.Resolution != "ended" {
		return stacks.OfIncident(ctx, p.db, s.past.ID)
	}
	return stacks.Latest(ctx, p.db, s.launch.ID)
}

// pendingMessages are the live ones while the launch runs, and afterwards those
// kept with its stacks. With a heartbeat, only that rank's need be right.
func pendingMessages(s *scene, tree *stacktree.Tree, only *wire.Rank) stacktree.Messages {
	if tree != nil && (s.past != nil || !s.running()) {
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
