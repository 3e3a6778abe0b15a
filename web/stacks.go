package web

import (
	"context"
	"net/http"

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
	return render(w, r, http.StatusOK, stacksPage(s, tree, pendingMessages(s, tree)))
}

// readTree returns the stacks of the incident that was asked for, or else the
// latest. It returns nil if there are none.
func (p *Pages) readTree(ctx context.Context, s *scene) (*stacktree.Tree, error) {
	return nil, nil
}

// pendingMessages are the live ones while the launch runs, and afterwards those
// kept with its stacks.
func pendingMessages(s *scene, tree *stacktree.Tree) stacktree.Messages {
	if tree != nil && (s.past != nil || !s.running()) {
		return tree.Messages
	}
	nodes := make([]stacktree.Node, len(s.view.Launch.Nodes))
	for i, node := range s.view.Launch.Nodes {
		nodes[i] = stacktree.Node{Name: node.Name, Ranks: node.Frame.Ranks}
	}
	return stacktree.Merge(len(s.view.States), nodes, s.view.At).Messages
}
