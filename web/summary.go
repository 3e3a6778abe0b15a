package web

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
)

type summaryView struct {
	api.Comparison
	// refusal says why there is no comparison with the job that was asked for.
	refusal string
}

func (p *Pages) showSummary(ctx context.Context, s *jobPage) (templ.Component, error) {
	var v summaryView
	if err := s.look(ctx); err != nil || !s.At.IsZero() {
		return summaryPage(s, v), err
	}
	var with api.Job
	var err error
	ref := strings.TrimSpace(param(ctx, "with"))
	if ref != "" {
		with, err = p.read.FindJob(ctx, auth.From(ctx), ref, read.JobFilter{})
	}
	if err == nil {
		v.Comparison, err = s.Compare(ctx, read.Query{JobID: with.ID})
	}
	if errors.Is(err, problem.ErrNotFound) {
		v.refusal, err = "You can see no job "+cmp.Or(ref, "like it")+" that has had a launch.", nil
	}
	return summaryPage(s, v), err
}
