package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/server/read"
)

// Moment is the part of a request that names a launch at one time.
type Moment struct {
	LaunchPath
	At time.Time `query:"at" doc:"Replay this earlier time. Left out, now, or the last moment of a launch that has ended."`
}

func (s *API) view(ctx context.Context, in Moment, fresh bool) (*read.Selection, read.View, error) {
	sel, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return nil, read.View{}, err
	}
	look := sel.Replay(in.At).View
	if fresh {
		look = sel.Replay(in.At).Fresh
	}
	view, err := look(ctx)
	return sel, view, err
}

func seen(sel *read.Selection, view read.View) api.Seen {
	return api.Seen{JobID: sel.Job.ID, LaunchID: sel.Launch.ID, At: view.At}
}

// DiagnosisRequest names the verdict that is wanted.
type DiagnosisRequest struct {
	Moment
	Fresh bool `query:"fresh" doc:"Judge the latest frames now, without the delay that keeps alerts steady. Ask this before you act on a verdict."`
}

func (s *API) getDiagnosis(ctx context.Context, in *DiagnosisRequest) (*reply[api.Diagnosis], error) {
	sel, view, err := s.view(ctx, in.Moment, in.Fresh)
	if err != nil {
		return nil, err
	}
	if view.Verdict.Waiting == nil {
		view.Verdict.Waiting = map[string]rankset.Set{}
	}
	return answer(api.Diagnosis{Seen: seen(sel, view), Verdict: view.Verdict}, nil)
}

func (s *API) getGrid(ctx context.Context, in *Moment) (*reply[api.Grid], error) {
	sel, view, err := s.view(ctx, *in, false)
	if err != nil {
		return nil, err
	}
	return answer(api.Grid{Seen: seen(sel, view), Size: len(view.States), States: ranksByState(view.States)}, nil)
}

func ranksByState(states []api.RankState) map[string]rankset.Set {
	sets := map[string]rankset.Set{}
	for rank, state := range states {
		set := sets[state.String()]
		set.Add(int32(rank))
		sets[state.String()] = set
	}
	return sets
}
