package rest

import (
	"cmp"
	"context"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountNodes() {
	const tag = "Nodes"
	answer(s, auth.ReadJobs, get(tag, "list-suspect-nodes", "/nodes/suspects", "List suspect nodes",
		"Nodes that were lost, stuck in the kernel or slow, or on which several users' ranks crashed, in the jobs that the caller may see. "+
			"Those whose jobs explain that least come first."), s.listSuspects)
	answer(s, auth.ReadJobs, get(tag, "get-node", "/nodes/{name}/record", "Get what is counted against a node",
		"Give its cluster, unless its jobs have none. 404 if no job that the caller may see was watched on it."), s.getNode)
}

// NodeScope is the part of a request that picks the jobs by which nodes are judged.
type NodeScope struct {
	Scope
	Days int `query:"days" minimum:"1" maximum:"3660" default:"30" doc:"How far back to look, if since is left out."`
}

func (in NodeScope) filter() read.JobFilter {
	filter := in.Scope.filter()
	filter.Period.Since = cmp.Or(filter.Period.Since, cmp.Or(filter.Period.Until, time.Now()).AddDate(0, 0, -in.Days))
	return filter
}

type listSuspectsInput struct {
	NodeScope
	Paging
}

func (s *API) listSuspects(ctx context.Context, in *listSuspectsInput) (api.SuspectPage, error) {
	nodes, more, err := s.read.SuspectNodes(ctx, auth.From(ctx), in.filter(), read.Page{Offset: int(in.key), Limit: in.Limit})
	after := func(api.SuspectNode) int64 { return in.key + int64(in.Limit) }
	return api.SuspectPage{Nodes: nodes, More: next(nodes, more, after)}, err
}

type getNodeInput struct {
	Name string `path:"name" doc:"As the list of suspects gives it."`
	NodeScope
}

func (s *API) getNode(ctx context.Context, in *getNodeInput) (api.NodeRecord, error) {
	return s.read.Node(ctx, auth.From(ctx), in.Name, in.filter())
}
