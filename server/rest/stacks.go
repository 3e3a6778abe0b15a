package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/stacks"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

func (s *API) mountStacks(service *stacks.Service) {
	const tag = "Stacks"
	register(s, auth.OwnJob, operation(http.MethodPost, tag, "take-stacks", "/jobs/{id}/stacks", "Take a job's stacks",
		"Asks every node, and answers with one merged tree. A node that is slow to answer is waited for for 10 s. "+
			"409 if no launch is running."),
		func(ctx context.Context, in *LaunchPath) (*reply[*stacktree.Tree], error) {
			return answer(s.takeStacks(ctx, service, *in))
		})
	register(s, auth.ReadOutput, get(tag, "get-stacks", "/jobs/{id}/stacks", "Get a job's last stacks",
		"The tree that was taken last, on request or when an incident opened. 404 if there is none."), s.getStacks)
	register(s, auth.ReadOutput, get(tag, "get-incident-stacks", "/incidents/{id}/stacks", "Get an incident's stacks",
		"The tree that was taken when the incident opened. 404 until it has been."), s.getIncidentStacks)
}

func (s *API) takeStacks(ctx context.Context, service *stacks.Service, in LaunchPath) (*stacktree.Tree, error) {
	job, launch, err := s.launch(ctx, in)
	if err != nil {
		return nil, err
	}
	if launch.ID == 0 {
		return nil, huma.Error409Conflict(fmt.Sprintf("no rank of job %d has reported; if it runs without rankwatch, use rankwatch attach", job.ID))
	}
	tree, err := service.Take(ctx, launch.ID)
	if errors.Is(err, stacks.ErrEnded) {
		return nil, huma.Error409Conflict(err.Error())
	}
	return tree, err
}

func (s *API) getStacks(ctx context.Context, in *LaunchPath) (*reply[*stacktree.Tree], error) {
	job, launch, err := s.launch(ctx, *in)
	if err != nil {
		return nil, err
	}
	tree, err := stacks.Latest(ctx, s.db, launch.ID)
	if err == nil && tree == nil {
		err = huma.Error404NotFound(fmt.Sprintf("no stacks have been taken of job %d", job.ID))
	}
	return answer(tree, err)
}

func (s *API) getIncidentStacks(ctx context.Context, in *IncidentPath) (*reply[*stacktree.Tree], error) {
	if _, err := s.getIncident(ctx, in); err != nil {
		return nil, err
	}
	tree, err := stacks.OfIncident(ctx, s.db, in.ID)
	if err == nil && tree == nil {
		err = huma.Error404NotFound(fmt.Sprintf("no stacks have been taken of incident %d", in.ID))
	}
	return answer(tree, err)
}
