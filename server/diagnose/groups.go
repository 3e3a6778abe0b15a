package diagnose

import (
	"cmp"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxGroups keeps a verdict small whatever the job's size.
const maxGroups = 64

// waiting lists the ranks that stay in a call, by the call's name.
func (s *snapshot) waiting() map[string]rankset.Set {
	sets := map[string]*rankset.Set{}
	var call string
	var set *rankset.Set
	for r := range s.ranges() {
		if !r.staysInCall {
			continue
		}
		if r.activity.Call != call {
			if call = r.activity.Call; sets[call] == nil {
				sets[call] = &rankset.Set{}
			}
			set = sets[call]
		}
		set.AddRange(r.first, r.last)
	}
	waiting := make(map[string]rankset.Set, len(sets))
	for call, set := range sets {
		waiting[call] = *set
	}
	return waiting
}

// commonGroups is how many groups are tried in turn before the index is.
const commonGroups = 12

// groupKey is what the ranks of a group share.
type groupKey struct {
	state    api.RankState
	exit     uint8
	call     string
	comm     wire.CommID
	position uint64
	root     int32 // from 1
	site     wire.Site
}

func (r *rank) groupKey(state api.RankState) groupKey {
	key := groupKey{state: state}
	switch {
	case state == api.Missing || state == api.Lost:
	case state == api.Ended:
	case r.state.Gone() || state == api.Failed:
		death := r.death()
		key.exit, key.call, key.site = r.Exit, string(death.How), death.Site
	case r.inCall():
		key.call, key.site = r.activity.Call, r.activity.Site
		// Ranks that are just passing through are all at different positions.
		if ordered(r.activity) && r.activity.For >= staysAfter {
			key.comm, key.position = r.activity.Comm, r.activity.Position
			if ops := r.ops(); len(ops) == 1 {
				key.root = max(ops[0].Root+1, 0)
			}
		}
	}
	return key
}

// groups sorts the ranks by what they are doing: culprits first, then the largest.
func (s *snapshot) groups(states []api.RankState, culprits rankset.Set) []api.Group {
	var groups []api.Group
	var keys []groupKey // by group
	index := map[groupKey]int{}
	var previous groupKey
	n := -1
	for r := range s.ranges() {
		key := r.groupKey(states[r.first])
		// Most ranks are like their neighbour or one of a few others, and comparing
		// is far cheaper than hashing.
		if n < 0 || key != previous {
			previous, n = key, slices.Index(keys[:min(len(keys), commonGroups)], key)
		}
		if n < 0 {
			_, known := index[key]
			if !known && len(groups) >= maxGroups && (!culprits.Has(r.first) || len(groups) >= 2*maxGroups) {
				key = groupKey{state: key.state, call: key.call}
			}
			if n, known = index[key]; !known {
				n, index[key] = len(groups), len(groups)
				g := api.Group{State: key.state, Call: key.call, Comm: r.commName(key.comm), Position: key.position, Site: key.site}
				if key.state == api.Failed || key.state == api.Exited {
					g.Call = ""
				}
				if key.root > 0 {
					g.Root = new(key.root - 1)
				}
				groups, keys = append(groups, g), append(keys, key)
			}
		}
		groups[n].Ranks.AddRange(r.first, r.last)
		if r.Rank != nil && key.state != api.Ended {
			groups[n].Seconds = max(groups[n].Seconds, r.still.Seconds())
		}
	}
	bystander := func(g api.Group) int {
		if culprits.Has(g.Ranks.First()) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(groups, func(a, b api.Group) int {
		return cmp.Or(bystander(a)-bystander(b), b.Ranks.Len()-a.Ranks.Len())
	})
	return groups
}
