package rest

import (
	"context"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/frames"
	"github.com/rankwatch/rankwatch/server/store"
	"github.com/rankwatch/rankwatch/web/history"
)

// replayPatience is about how long one page of a timeline may take to replay.
const replayPatience = 2 * time.Second

func (s *API) mountHistory() {
	const tag = "History"
	register(s, auth.ReadJob, get(tag, "get-timeline", "/jobs/{id}/timeline", "Replay the grid over time",
		"Oldest first, also after the job was killed. A large job takes several pages."), s.getTimeline)
	register(s, auth.ReadJob, get(tag, "get-profile", "/jobs/{id}/profile", "See where the time goes",
		"The share of heartbeats in each MPI call and call site, for groups of ranks that spend their time alike."), s.getProfile)
	register(s, auth.ReadJob, get(tag, "list-heartbeats", "/jobs/{id}/ranks/{rank}/heartbeats", "List a rank's heartbeats",
		"Its calls, CPU, memory and I/O over time, oldest first."), s.listHeartbeats)
}

// Period is the part of a request that picks a stretch of a launch's life.
type Period struct {
	LaunchPath
	From time.Time `query:"from" doc:"Left out, the launch's start."`
	To   time.Time `query:"to" doc:"Left out, now, or the launch's end."`
}

// within narrows the period to the life of the launch. It is empty if there is none.
func (p Period) within(launch store.Launch) (from, to time.Time) {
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
	if launch.ID == 0 || from.After(to) {
		from = to
	}
	return from, to
}

// Steps is the part of a request that spaces moments evenly over a period.
type Steps struct {
	Most int `query:"steps" minimum:"1" maximum:"1000" default:"120" doc:"The most moments to look at. They are at least a second apart."`
}

func (s Steps) over(from, to time.Time) time.Duration {
	return (to.Sub(from) / time.Duration(s.Most)).Truncate(time.Second) + time.Second
}

type getTimelineInput struct {
	Period
	Steps
	Cursor string `query:"cursor" doc:"The last page's next. Leave it out for the first page."`
}

// Timeline is a page of moments of a launch.
type Timeline struct {
	Moments []TimelineMoment `json:"moments"`
	More
}

// TimelineMoment is the state of every rank at one time.
type TimelineMoment struct {
	At     time.Time              `json:"at"`
	Health api.Health             `json:"health" doc:"As a replay judges it. History holds no proofs."`
	States map[string]rankset.Set `json:"states"`
}

func (s *API) getTimeline(ctx context.Context, in *getTimelineInput) (*reply[Timeline], error) {
	resume, err := position(in.Cursor)
	if err != nil {
		return nil, err
	}
	_, launch, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return nil, err
	}
	from, to := in.within(launch)
	step := in.over(from, to)
	at := from.Add(step)
	if resumeAt := time.UnixMicro(resume); resumeAt.After(at) {
		at = resumeAt
	}
	timeline := Timeline{Moments: []TimelineMoment{}}
	for began := time.Now(); !at.After(to); at = at.Add(step) {
		if len(timeline.Moments) > 0 && time.Since(began) > replayPatience {
			timeline.Next = strconv.FormatInt(at.UnixMicro(), 10)
			break
		}
		view, err := s.judge.View(ctx, launch.ID, at)
		if err != nil {
			return nil, err
		}
		timeline.Moments = append(timeline.Moments, TimelineMoment{at, view.Verdict.Health, ranksByState(view.States)})
	}
	return answer(timeline, nil)
}

// Profile says where a launch's time went.
type Profile struct {
	Groups []ProfileGroup `json:"groups" doc:"The smallest first."`
}

// ProfileGroup is ranks that spend their time alike.
type ProfileGroup struct {
	Ranks      rankset.Set    `json:"ranks"`
	Heartbeats int            `json:"heartbeats" doc:"How many were counted."`
	Places     []ProfilePlace `json:"places" doc:"The largest share first."`
}

// ProfilePlace is a call at a site, and its share of a group's heartbeats.
type ProfilePlace struct {
	Call  string    `json:"call" doc:"An MPI call, or words such as outside MPI."`
	Site  wire.Site `json:"site,omitzero" required:"false"`
	Share float64   `json:"share" doc:"From 0 to 1."`
}

func (s *API) getProfile(ctx context.Context, in *Period) (*reply[Profile], error) {
	_, launch, err := s.launch(ctx, in.LaunchPath)
	if err != nil {
		return nil, err
	}
	from, to := in.within(launch)
	counted, err := history.ReadProfile(ctx, s.db, launch.ID, launch.Size, from, to)
	if err != nil {
		return nil, err
	}
	profile := Profile{Groups: []ProfileGroup{}}
	for _, group := range counted.Groups() {
		places := make([]ProfilePlace, len(group.Shares))
		for i, share := range group.Shares {
			places[i] = ProfilePlace{share.Call, share.Site, float64(share.Beats) / float64(group.Beats)}
		}
		profile.Groups = append(profile.Groups, ProfileGroup{group.Ranks, group.Beats, places})
	}
	return answer(profile, nil)
}

type listHeartbeatsInput struct {
	Period
	Steps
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
	from, to := in.within(launch)
	samples, err := frames.RankHistory(ctx, s.db, launch.ID, in.Rank, from, to, in.over(from, to))
	body := Heartbeats{make([]TimedHeartbeat, len(samples))}
	for i, sample := range samples {
		body.Heartbeats[i] = TimedHeartbeat{sample.At, heartbeatOf(&sample.Rank)}
	}
	return answer(body, err)
}
