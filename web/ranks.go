package web

import (
	"context"
	"encoding/base64"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/web/grid"
)

// ranksView is a job's first page: the grid with its evidence and timeline.
type ranksView struct {
	*jobPage
	legend   []grid.Key
	first    string // the websocket's first grid, in base64, so that painting need not wait for it
	timeline *timeline
	panel    *panel // nil unless a rank is chosen
}

func showRanks(ctx context.Context, s *jobPage) (templ.Component, error) {
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	picture := grid.Paint(s.view.Launch, s.view.States, grid.Mode(param(ctx, "mode")))
	header := liveHeader{Legend: picture.Legend, Culprits: new(s.view.Verdict.Culprits.String()), Hosts: grid.Hosts(s.view.Launch)}
	first, err := grid.NewEncoder().Encode(header, picture.Cells)
	if err != nil {
		return nil, err
	}
	v := ranksView{jobPage: s, legend: picture.Legend, first: base64.StdEncoding.EncodeToString(first)}

	// The page must not wait for a large job's history; its script fetches the rest.
	const smallJob = 4096
	patience := 100 * time.Millisecond
	if len(s.view.States) > smallJob {
		patience = 0
	}
	v.timeline, err = readTimeline(ctx, s, patience)
	if rank := param(ctx, "rank"); rank != "" && err == nil {
		v.panel, err = readPanel(ctx, s, rank)
	}
	return ranksPage(v), err
}
