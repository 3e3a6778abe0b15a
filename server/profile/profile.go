// Package profile counts where ranks spend their time, and groups those that spend it alike.
package profile

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// mostPlaces bounds the calls and sites that are told apart.
	mostPlaces = 96
	mostGroups = 6
	// alike is the share of their time that two ranks may spend differently and
	// still be in one group.
	alike = 0.25
)

// The names of the places that are not one call, around that of the runtime.
const (
	outside    = "outside "
	notSeen    = "s not visible"
	otherCalls = "other calls"
)

// IsNoCall reports whether a Place's Call is words for none, or for one that was not seen.
func IsNoCall(call string) bool {
	return strings.HasPrefix(call, outside) || strings.HasSuffix(call, notSeen)
}

// Place is where a heartbeat found a rank.
type Place struct {
	Call string
	Site wire.Site
}

// Share is the number of heartbeats in one place.
type Share struct {
	Place
	Beats int
}

// Group is ranks that spend their time alike.
type Group struct {
	Ranks  rankset.Set
	Beats  int
	Shares []Share // the largest first
}

// Profile counts heartbeats by rank and place.
type Profile struct {
	size   int
	index  map[Place]int
	places []Place
	beats  [][]uint16 // by place, then by rank
}

// New returns an empty profile of a launch of the given size.
func New(size int) *Profile { return &Profile{size: size, index: map[Place]int{}} }

// Add counts one heartbeat of each of the ranks that are alive.
func (p *Profile) Add(ranks []wire.Rank) {
	for i := range ranks {
		rank := &ranks[i]
		if rank.State.Gone() || rank.Rank < 0 || int(rank.Rank) >= p.size {
			continue
		}
		place := Place{rank.Call, rank.Site}
		if rank.Call == "" {
			words := calls.RuntimeOf(rank).Words()
			place = Place{Call: outside + words.Name}
			if rank.Phase == wire.Unseen {
				place.Call = words.Call + notSeen
			}
		}
		p.column(place)[rank.Rank]++
	}
}

func (p *Profile) column(place Place) []uint16 {
	i, seen := p.index[place]
	if !seen && len(p.places) >= mostPlaces && !IsNoCall(place.Call) {
		place = Place{Call: otherCalls}
		i, seen = p.index[place]
	}
	if !seen {
		i, p.index[place] = len(p.places), len(p.places)
		p.places, p.beats = append(p.places, place), append(p.beats, make([]uint16, p.size))
	}
	return p.beats[i]
}

// tally is a group while it grows.
type tally struct {
	ranks rankset.Set
	beats []int // by place
	total int
}

// Groups sorts the ranks into a few groups, the smallest first. Each rank joins
// the group that it is most like, or starts a new one.
func (p *Profile) Groups() []Group {
	var tallies []*tally
	own := &tally{beats: make([]int, len(p.places))}
	for rank := range p.size {
		own.total = 0
		for place := range p.places {
			own.beats[place] = int(p.beats[place][rank])
			own.total += own.beats[place]
		}
		if own.total == 0 {
			continue
		}
		home, apart := nearest(tallies, own)
		// Few heartbeats differ by chance, so they must differ by more.
		if home == nil || apart > alike+1/math.Sqrt(float64(own.total)) && len(tallies) < mostGroups {
			home = &tally{beats: make([]int, len(p.places))}
			tallies = append(tallies, home)
		}
		home.ranks.Add(int32(rank))
		home.total += own.total
		for place, beats := range own.beats {
			home.beats[place] += beats
		}
	}

	groups := make([]Group, len(tallies))
	for i, t := range tallies {
		groups[i] = p.group(t)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return a.Ranks.Len() - b.Ranks.Len() })
	return groups
}

// nearest returns the tally most like own, and the share of time in which they differ.
func nearest(tallies []*tally, own *tally) (best *tally, apart float64) {
	for _, t := range tallies {
		distance := 0.0
		for place, beats := range own.beats {
			distance += math.Abs(float64(beats)/float64(own.total)-float64(t.beats[place])/float64(t.total)) / 2
		}
		if best == nil || distance < apart {
			best, apart = t, distance
		}
	}
	return best, apart
}

func (p *Profile) group(t *tally) Group {
	group := Group{Ranks: t.ranks, Beats: t.total}
	for place, beats := range t.beats {
		if beats > 0 {
			group.Shares = append(group.Shares, Share{p.places[place], beats})
		}
	}
	slices.SortStableFunc(group.Shares, func(a, b Share) int { return cmp.Compare(b.Beats, a.Beats) })
	return group
}
