package rest

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/store"
)

func (s *API) mountNodes() {
	register(s, auth.ReadJobs, get("Nodes", "list-suspect-nodes", "/nodes/suspects", "List suspect nodes",
		"Hosts that were a culprit, a straggler or lost in the jobs that the caller may see. "+
			"Those that hit the most users come first, then the most jobs."), s.listSuspects)
}

type listSuspectsInput struct {
	Scope
	Days int `query:"days" minimum:"1" maximum:"3660" default:"30" doc:"How far back to look."`
	Paging
}

// SuspectPage is a page of suspect nodes.
type SuspectPage struct {
	Nodes []store.SuspectNode `json:"nodes"`
	More
}

// listSuspects pages by place, since a ranking has no key.
func (s *API) listSuspects(ctx context.Context, in *listSuspectsInput) (*reply[SuspectPage], error) {
	place, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	filter := in.filter(ctx)
	filter.Offset, filter.Limit = int(place), in.Limit+1
	nodes, err := store.SuspectNodes(ctx, s.db, time.Now().AddDate(0, 0, -in.Days), filter)
	nodes, more := cut(nodes, in.Limit, func(store.SuspectNode) int64 { return place + int64(in.Limit) })
	return answer(SuspectPage{nodes, more}, err)
}
