package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rankwatch/rankwatch/collectors/rankset"
	"github.com/rankwatch/rankwatch/collectors/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/diagnose"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/store"
)

func (s *API) mountRanks() {
	const tag = "Ranks"
	register(s, auth.ReadJob, get(tag, "list-ranks", "/jobs/{id}/ranks", "List a launch's ranks",
		"In rising order, with those that never reported."), s.listRanks)
	register(s, auth.ReadJob, get(tag, "get-rank", "/jobs/{id}/ranks/{rank}", "Get a rank",
		"With its communicators, and once it stands still its threads and recent collectives."), s.getRank)
	register(s, auth.ReadJob, get(tag, "list-heartbeats", "/jobs/{id}/ranks/{rank}/heartbeats", "List a rank's heartbeats",
		"Its calls, CPU, memory and I/O over time, oldest first."), s.listHeartbeats)
}

// Rank is a rank, and its latest heartbeat if it has sent one.
type Rank struct {
	Rank  int32              `json:"rank"`
	Host  string             `json:"host" doc:"Empty for a rank that never reported."`
	PID   int32              `json:"pid"`
	State diagnose.RankState `json:"state"`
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

func (b beat) describe(rank int32, state diagnose.RankState) Rank {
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

// Period is the part of a request that picks evenly spaced moments of a launch.
type Period struct {
	LaunchPath
	From  time.Time `query:"from" doc:"Left out, the launch's start."`
	To    time.Time `query:"to" doc:"Left out, now, or the launch's end."`
	Steps int       `query:"steps" minimum:"1" maximum:"1000" default:"120" doc:"The most moments to look at. They are at least a second apart."`
}

// within narrows the period to the life of the launch.
func (p Period) within(launch store.Launch) (from, to time.Time, step time.Duration) {
	from, to = launch.StartedAt, time.Now()
	if launch.EndedAt != nil {
		to = *launch.EndedAt
	}
	if p.From.After(from) {
		from = p.From
	}
	if !p.To.IsZero() && p.To.Before(to) {
		to = p.To
	}
	return from, to, max(to.Sub(from)/time.Duration(p.Steps), 0).Truncate(time.Second) + time.Second
}

type listHeartbeatsInput struct {
	Period
	RankPath
}

// Heartbeats are one rank's, oldest first.
type Heartbeats struct {
	Heartbeats []TimedHeartbeat `json:"heartbeats"`
}

// TimedHeartbeat is a heartbeat and when it was taken.
type TimedHeartbeat struct {
	At time.Time `json:"at"`
	Heartbeat
}

func (s *API) listHeartbeats(ctx context.Context, in *listHeartbeatsInput) (*reply[Heartbeats], error) {
	_, launch, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return nil, err
	}
	if launch.ID == 0 || launch.Size > 0 && int(in.Rank) >= launch.Size {
		return nil, noSuchRank(in.Rank, launch.Size)
	}
	from, to, step := in.within(launch)
	samples, err := frames.RankHistory(ctx, s.db, launch.ID, in.Rank, from, to, step)
	body := Heartbeats{make([]TimedHeartbeat, len(samples))}
	for i, sample := range samples {
		body.Heartbeats[i] = TimedHeartbeat{sample.At, heartbeatOf(&sample.Rank)}
	}
	return answer(body, err)
}
