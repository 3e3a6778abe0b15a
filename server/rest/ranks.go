package rest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
)

func (s *API) mountRanks() {
	const tag = "Ranks"
	answer(s, auth.ReadJob, get(tag, "list-ranks", "/jobs/{id}/ranks", "List a launch's ranks",
		"In rising order, with those that never reported."), onLaunch(s, listRanks))
	answer(s, auth.ReadJob, get(tag, "get-rank", "/jobs/{id}/ranks/{rank}", "Get a rank",
		"With its communicators, and once it stands still its threads and recent collectives."), onLaunch(s, getRank))
}

// beat is where a view holds a rank's heartbeat.
type beat struct {
	node string
	rank *wire.Rank
}

func beatsOf(view read.View) []beat {
	beats := make([]beat, len(view.States))
	for _, node := range view.Launch.Nodes {
		for i := range node.Frame.Ranks {
			if rank := &node.Frame.Ranks[i]; int(rank.Rank) < len(beats) {
				beats[rank.Rank] = beat{node.Name, rank}
			}
		}
	}
	return beats
}

func (b beat) describe(rank int32, state api.RankState) api.Rank {
	described := api.Rank{Rank: rank, Host: b.node, State: state}
	if b.rank != nil {
		described.Heartbeat = heartbeatOf(b.rank)
	}
	return described
}

// addProcesses fills in the host and pid of ranks that are in rising order.
func addProcesses(ctx context.Context, sel *read.Selection, ranks []api.Rank) error {
	if len(ranks) == 0 {
		return nil
	}
	places, err := sel.Processes(ctx, ranks[0].Rank, ranks[len(ranks)-1].Rank)
	byNumber := func(r api.Rank, number int32) int { return cmp.Compare(r.Rank, number) }
	for _, place := range places {
		if i, ok := slices.BinarySearchFunc(ranks, place.Rank, byNumber); ok {
			ranks[i].Host, ranks[i].PID = place.Node, place.PID
		}
	}
	return err
}

type listRanksInput struct {
	Moment
	Ranks string `query:"ranks" doc:"Only these ranks, such as 0-63,96."`
	State string `query:"state" enum:"starting,running,idle,stuck,waiting,silent,stopped,lost,missing,exited,failed"`
	Host  string `query:"host" doc:"Only those on this host."`
	Call  string `query:"call" doc:"Only those in this MPI call, such as MPI_Allreduce."`
	Paging
}

func listRanks(ctx context.Context, sel *read.Selection, in listRanksInput) (api.RankPage, error) {
	wanted, err := rankset.Parse(in.Ranks)
	if err != nil {
		return api.RankPage{}, invalid("ranks: %v", err)
	}
	view, err := sel.Replay(in.At).View(ctx)
	if err != nil {
		return api.RankPage{}, err
	}
	var ranks []api.Rank
	beats := beatsOf(view)
	for i := in.key; i < int64(len(beats)) && len(ranks) <= in.Limit; i++ {
		rank := beats[i].describe(int32(i), view.States[i])
		if (wanted.Empty() || wanted.Has(rank.Rank)) && fits(in.State, rank.State.String()) && fits(in.Host, rank.Host) && fits(in.Call, rank.Call) {
			ranks = append(ranks, rank)
		}
	}
	ranks, more := cut(ranks, in.Limit, func(r api.Rank) int64 { return int64(r.Rank) + 1 })
	err = addProcesses(ctx, sel, ranks)
	return api.RankPage{Seen: seen(sel, view), Ranks: ranks, More: more}, err
}

func fits(filter, value string) bool { return filter == "" || filter == value }

// RankPath is the part of a request that names a rank.
type RankPath struct {
	Rank int32 `path:"rank" minimum:"0" doc:"In MPI_COMM_WORLD."`
}

func noSuchRank(rank int32, size int) error {
	return fmt.Errorf("rank %d of a launch of %d ranks: %w", rank, size, problem.ErrNotFound)
}

type getRankInput struct {
	Moment
	RankPath
}

func getRank(ctx context.Context, sel *read.Selection, in getRankInput) (api.RankDetail, error) {
	view, err := sel.Replay(in.At).View(ctx)
	if err != nil {
		return api.RankDetail{}, err
	}
	if int(in.Rank) >= len(view.States) {
		return api.RankDetail{}, noSuchRank(in.Rank, len(view.States))
	}
	beat := beatsOf(view)[in.Rank]
	ranks := []api.Rank{beat.describe(in.Rank, view.States[in.Rank])}
	err = addProcesses(ctx, sel, ranks)
	detail := api.RankDetail{Seen: seen(sel, view), Rank: ranks[0]}
	if beat.rank != nil && beat.rank.Detail != nil {
		detail.Communicators, detail.Threads = membershipsOf(beat.rank), threadsOf(beat.rank)
	}
	return detail, err
}
