package views

import (
	"github.com/rankwatch/rankwatch/api"
)

// SameAlert reports whether two verdicts would be the same alert.
func SameAlert(a, b api.Verdict) bool {
	return a.Health == b.Health && a.Kind == b.Kind && a.Proved == b.Proved && a.Paused == b.Paused && a.Culprits.Equal(b.Culprits)
}

// StatesOf recovers the ranks' states from a verdict's groups.
func StatesOf(v api.Verdict, size int) []api.RankState {
	states := make([]api.RankState, size)
	for _, g := range v.Groups {
		for rank := range g.Ranks.All() {
			if int(rank) < size {
				states[rank] = g.State
			}
		}
	}
	return states
}

// RanksIn counts the ranks in a verdict's groups.
func RanksIn(v api.Verdict) (count int) {
	for _, g := range v.Groups {
		count += g.Ranks.Len()
	}
	return count
}

// WithLastOutput gives a fresh verdict the lines that were read for an earlier one.
func WithLastOutput(fresh, earlier api.Verdict) api.Verdict {
	for i := range fresh.Roles {
		for _, role := range earlier.Roles {
			if role.Ranks.First() == fresh.Roles[i].Ranks.First() {
				fresh.Roles[i].LastOutput = role.LastOutput
			}
		}
	}
	return fresh
}

// reconcile brings a published verdict up to date with a fresh diagnosis. Where
// they disagree the published one stands, so that pages, API and alerts say the same.
func reconcile(fresh, published api.Verdict) api.Verdict {
	if !SameAlert(fresh, published) {
		if published.Health == api.OK || published.Health == api.Unknown {
			published.Groups, published.Waiting, published.Progress = fresh.Groups, fresh.Waiting, fresh.Progress
		}
		return published
	}
	if published.Health == api.Crashed {
		return published // which has the memory's history too
	}
	return WithLastOutput(fresh, published).WithEfficiency(published.Efficiency, published.Costs())
}
