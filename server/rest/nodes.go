package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountNodes() {
	answer(s, auth.ReadJobs, get("Nodes", "list-suspect-nodes", "/nodes/suspects", "List suspect nodes",
		"Nodes that were a culprit, a straggler or lost in the jobs that the caller may see. "+
			"Those that hit the most users come first, then the most jobs."), s.listSuspects)
}

type listSuspectsInput struct {
	Scope
	Days int `query:"days" minimum:"1" maximum:"3660" default:"30" doc:"How far back to look."`
	Paging
}

func (s *API) listSuspects(ctx context.Context, in *listSuspectsInput) (api.SuspectPage, error) {
	nodes, more, err := s.read.SuspectNodes(ctx, auth.From(ctx), time.Now().AddDate(0, 0, -in.Days), in.filter(), read.Page{Offset: int(in.key), Limit: in.Limit})
	after := func(api.SuspectNode) int64 { return in.key + int64(in.Limit) }
	return api.SuspectPage{Nodes: nodes, More: next(nodes, more, after)}, err
}
