package web

import (
	"context"
	"net/http"

	"github.com/rankwatch/rankwatch/server/diagnose"
)

func (p *Pages) details(w http.ResponseWriter, r *http.Request, s *jobPage) error {
	nodes, err := readSoftware(r.Context(), s)
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, detailsPage(s, nodes))
}

// readSoftware returns the launch's nodes without their frames, which are not kept as long.
func readSoftware(ctx context.Context, s *jobPage) ([]diagnose.Node, error) {
	stored, err := s.Nodes(ctx)
	nodes := make([]diagnose.Node, len(stored))
	for i, node := range stored {
		nodes[i] = diagnose.Node{Name: node.Name, Source: node.Source, Note: node.Note, Library: node.Library, Settings: node.Settings}
	}
	return nodes, err
}
