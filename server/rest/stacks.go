package rest

import (
	"context"
	"net/http"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func (s *API) mountStacks() {
	const tag = "Stacks"
	answer(s, auth.OwnJob, post(tag, "take-stacks", "/jobs/{id}/stacks", "Take a job's stacks",
		"Asks every node, and answers with one merged tree. A node that is slow to answer is waited for for 10 s. "+
			"409 if no launch is running."), onLaunch(s, s.takeStacks))
	answer(s, auth.ReadOutput, get(tag, "get-stacks", "/jobs/{id}/stacks", "Get a job's last stacks",
		"The tree that was taken last, on request or when an incident opened. 404 if there is none."), onLaunch(s, getStacks))
	answer(s, auth.ReadOutput, get(tag, "get-incident-stacks", "/incidents/{id}/stacks", "Get an incident's stacks",
		"The tree that was taken when the incident opened. 404 until it has been."), s.getIncidentStacks)
}

func (s *API) takeStacks(ctx context.Context, sel *read.Selection, _ LaunchPath) (*stacktree.Tree, error) {
	return s.act.TakeStacks(ctx, auth.From(ctx), sel)
}

func getStacks(ctx context.Context, sel *read.Selection, in LaunchPath) (*stacktree.Tree, error) {
	tree, err := sel.LastStacks(ctx)
	if err == nil && tree == nil {
		err = api.Refuse(http.StatusNotFound, "no stacks have been taken of job %d", in.ID)
	}
	return tree, err
}

func (s *API) getIncidentStacks(ctx context.Context, in *IncidentPath) (*stacktree.Tree, error) {
	tree, err := s.read.IncidentStacks(ctx, auth.From(ctx), in.ID)
	if err == nil && tree == nil {
		err = api.Refuse(http.StatusNotFound, "no stacks have been taken of incident %d", in.ID)
	}
	return tree, err
}
