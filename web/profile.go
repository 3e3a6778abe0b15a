package web

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/a-h/templ"

	"github.com/rankwatch/rankwatch/server/profile"
)

// sharesShown is how many places are listed for a group.
const sharesShown = 12

type profileView struct {
	from, to time.Time
	refresh  int
	groups   []profile.Group
}

func showProfile(ctx context.Context, s *jobPage) (templ.Component, error) {
	last := param(ctx, "last")
	if err := oneOf("last", last, "1h", "10m", "1m"); err != nil {
		return nil, err
	}
	v := profileView{from: s.Launch.StartedAt, to: s.Moment()}
	if span, err := time.ParseDuration(last); err == nil && span < v.to.Sub(v.from) {
		v.from = v.to.Add(-span)
	}
	if s.Job.EndedAt == nil && s.At.IsZero() {
		v.refresh = 30 // it reads much history
	}
	var err error
	if s.Launched() {
		v.groups, err = s.Profile(ctx, v.from, v.to)
	}
	return profilePage(s, v), cmp.Or(err, s.lookIfPast(ctx))
}

// colourCalls gives the calls that take the most time a colour each, which is
// the same in every group.
func colourCalls(groups []profile.Group) map[string]string {
	const colours = 6
	weight := map[string]float64{}
	for _, group := range groups {
		for _, share := range group.Shares {
			weight[share.Call] += float64(share.Beats) / float64(group.Beats)
		}
	}
	classes := map[string]string{}
	for call := range weight {
		if profile.IsNoCall(call) {
			classes[call] = "cat-none"
			delete(weight, call)
		}
	}
	calls := slices.Sorted(maps.Keys(weight))
	slices.SortStableFunc(calls, func(a, b string) int { return cmp.Compare(weight[b], weight[a]) })
	for i, call := range calls {
		classes[call] = "cat-other"
		if i < colours {
			classes[call] = fmt.Sprintf("cat-%d", i)
		}
	}
	return classes
}

func percent(part, whole int) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}
