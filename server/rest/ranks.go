package rest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/store"
)

func (s *API) mountRanks() {
	const tag = "Ranks"
	register(s, auth.ReadJob, get(tag, "list-ranks", "/jobs/{id}/ranks", "List a launch's ranks",
		"In rising order, with those that never reported."), s.listRanks)
	register(s, auth.ReadJob, get(tag, "get-rank", "/jobs/{id}/ranks/{rank}", "Get a rank",
		"With its communicators, and once it stands still its threads and recent collectives."), s.getRank)
}

// Rank is a rank, and its latest heartbeat if it has sent one.
type Rank struct {
	Rank  int32         `json:"rank"`
	Host  string        `json:"host" doc:"Empty for a rank that never reported."`
	PID   int32         `json:"pid"`
	State api.RankState `json:"state"`
	Heartbeat
}

// beat is where a view holds a rank's heartbeat.
type beat struct {
	host string
	rank *wire.Rank
}

// beatsOf indexes a view's heartbeats by rank.
func beatsOf(view judge.View) []beat {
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

func (b beat) describe(rank int32, state api.RankState) Rank {
	described := Rank{Rank: rank, Host: b.host, State: state}
	if b.rank != nil {
		described.Heartbeat = heartbeatOf(b.rank)
	}
	return described
}

// addProcesses fills in the host and pid of ranks that are in rising order.
func (s *API) addProcesses(ctx context.Context, launchID int64, ranks []Rank) error {
	if len(ranks) == 0 {
		return nil
	}
	places, err := store.Ranks(ctx, s.db, launchID, ranks[0].Rank, ranks[len(ranks)-1].Rank)
	byNumber := func(r Rank, number int32) int { return cmp.Compare(r.Rank, number) }
	for _, place := range places {
		if i, ok := slices.BinarySearchFunc(ranks, place.Rank, byNumber); ok {
			ranks[i].Host, ranks[i].PID = place.Host, place.PID
		}
	}
	return err
}

type listRanksInput struct {
	Moment
	Ranks string `query:"ranks" doc:"Only these ranks, such as 0-63,96."`
	State string `query:"state" enum:"starting,running,stuck,waiting,silent,stopped,lost,missing,exited,failed"`
	Host  string `query:"host" doc:"Only those on this host."`
	Call  string `query:"call" doc:"Only those in this MPI call, such as MPI_Allreduce."`
	Paging
}

// RankPage is a page of ranks.
type RankPage struct {
	Seen
	Ranks []Rank `json:"ranks"`
	More
}

func (s *API) listRanks(ctx context.Context, in *listRanksInput) (*reply[RankPage], error) {
	first, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	wanted, err := rankset.Parse(in.Ranks)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity("ranks: " + err.Error())
	}
	seen, view, err := s.view(ctx, in.Moment)
	if err != nil {
		return nil, err
	}
	var ranks []Rank
	beats := beatsOf(view)
	for i := first; i < int64(len(beats)) && len(ranks) <= in.Limit; i++ {
		rank := beats[i].describe(int32(i), view.States[i])
		if (wanted.Empty() || wanted.Has(rank.Rank)) && fits(in.State, rank.State.String()) && fits(in.Host, rank.Host) && fits(in.Call, rank.Call) {
			ranks = append(ranks, rank)
		}
	}
	ranks, more := cut(ranks, in.Limit, func(r Rank) int64 { return int64(r.Rank) + 1 })
	err = s.addProcesses(ctx, seen.LaunchID, ranks)
	return answer(RankPage{seen, ranks, more}, err)
}

func fits(filter, value string) bool { return filter == "" || filter == value }

// RankPath is the part of a request that names a rank.
type RankPath struct {
	Rank int32 `path:"rank" minimum:"0" doc:"In MPI_COMM_WORLD."`
}

func noSuchRank(rank int32, size int) error {
	return fmt.Errorf("rank %d of a launch of %d ranks: %w", rank, size, store.ErrNotFound)
}

type getRankInput struct {
	Moment
	RankPath
}

// RankDetail is all that is known of one rank.
type RankDetail struct {
	Seen
	Rank
	Communicators []Membership `json:"communicators,omitempty"`
	Threads       []Thread     `json:"threads,omitempty"`
}

func (s *API) getRank(ctx context.Context, in *getRankInput) (*reply[RankDetail], error) {
	seen, view, err := s.view(ctx, in.Moment)
	if err != nil {
		return nil, err
	}
	if int(in.Rank) >= len(view.States) {
		return nil, noSuchRank(in.Rank, len(view.States))
	}
	beat := beatsOf(view)[in.Rank]
	ranks := []Rank{beat.describe(in.Rank, view.States[in.Rank])}
	err = s.addProcesses(ctx, seen.LaunchID, ranks)
	detail := RankDetail{Seen: seen, Rank: ranks[0]}
	if beat.rank != nil && beat.rank.Detail != nil {
		detail.Communicators, detail.Threads = membershipsOf(beat.rank.Detail), threadsOf(beat.rank.Detail)
	}
	return answer(detail, err)
}
