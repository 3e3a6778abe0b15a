package rest

import (
	"context"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/read"
)

// replayPatience is about how long one page of a timeline may take to replay.
const replayPatience = 2 * time.Second

func (s *API) mountHistory() {
	const tag = "History"
	answer(s, auth.ReadJob, get(tag, "get-timeline", "/jobs/{id}/timeline", "Replay the grid over time",
		"Oldest first, also after the job was killed. A large job takes several pages."), onLaunch(s, getTimeline))
	answer(s, auth.ReadJob, get(tag, "get-profile", "/jobs/{id}/profile", "See where the time goes",
		"The share of heartbeats in each MPI call and call site, for groups of ranks that spend their time alike."), onLaunch(s, getProfile))
	answer(s, auth.ReadJob, get(tag, "list-heartbeats", "/jobs/{id}/ranks/{rank}/heartbeats", "List a rank's heartbeats",
		"Its calls, CPU, memory and I/O over time, oldest first."), onLaunch(s, listHeartbeats))
}

// Period is the part of a request that picks a stretch of a launch's life.
type Period struct {
	LaunchPath
	From time.Time `query:"from" doc:"Left out, the launch's start."`
	To   time.Time `query:"to" doc:"Left out, now, or the launch's end."`
}

// within narrows the period to the life of the launch. It is empty if there is none.
func (p Period) within(sel *read.Selection) (from, to time.Time) {
	from, to = sel.Launch.StartedAt, sel.End()
	if p.From.After(from) {
		from = p.From
	}
	if !p.To.IsZero() && p.To.Before(to) {
		to = p.To
	}
	if !sel.Launched() || from.After(to) {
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
	Position
}

func getTimeline(ctx context.Context, sel *read.Selection, in getTimelineInput) (api.Timeline, error) {
	from, to := in.within(sel)
	step := in.over(from, to)
	at := from.Add(step)
	if resumeAt := time.UnixMicro(in.key); resumeAt.After(at) {
		at = resumeAt
	}
	timeline := api.Timeline{Moments: []api.TimelineMoment{}}
	for began := time.Now(); !at.After(to); at = at.Add(step) {
		if len(timeline.Moments) > 0 && time.Since(began) > replayPatience {
			timeline.Next = strconv.FormatInt(at.UnixMicro(), 10)
			break
		}
		view, err := sel.Replay(at).View(ctx)
		if err != nil {
			return api.Timeline{}, err
		}
		timeline.Moments = append(timeline.Moments, api.TimelineMoment{At: at, Health: view.Verdict.Health, States: ranksByState(view.States)})
	}
	return timeline, nil
}

func getProfile(ctx context.Context, sel *read.Selection, in Period) (api.Profile, error) {
	from, to := in.within(sel)
	groups, err := sel.Profile(ctx, from, to)
	profile := api.Profile{Groups: []api.ProfileGroup{}}
	for _, group := range groups {
		places := make([]api.ProfilePlace, len(group.Shares))
		for i, share := range group.Shares {
			places[i] = api.ProfilePlace{Call: share.Call, Site: share.Site, Share: float64(share.Beats) / float64(group.Beats)}
		}
		profile.Groups = append(profile.Groups, api.ProfileGroup{Ranks: group.Ranks, Heartbeats: group.Heartbeats, Places: places})
	}
	return profile, err
}

type listHeartbeatsInput struct {
	Period
	Steps
	RankPath
}

func listHeartbeats(ctx context.Context, sel *read.Selection, in listHeartbeatsInput) (api.Heartbeats, error) {
	if !sel.Launched() || sel.Launch.Size > 0 && int(in.Rank) >= sel.Launch.Size {
		return api.Heartbeats{}, noSuchRank(in.Rank, sel.Launch.Size)
	}
	from, to := in.within(sel)
	samples, err := sel.Heartbeats(ctx, in.Rank, from, to, in.over(from, to))
	body := api.Heartbeats{Heartbeats: make([]api.TimedHeartbeat, len(samples))}
	for i, sample := range samples {
		body.Heartbeats[i] = api.TimedHeartbeat{At: sample.At, Heartbeat: heartbeatOf(&sample.Rank)}
	}
	return body, err
}
