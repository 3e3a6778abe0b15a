// Package profile counts where ranks spend their time, and groups those that spend it alike.
package profile

import (
	"strings"

	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// mostPlaces bounds the calls and sites that are told apart.
	mostPlaces = 96
	mostGroups = 6
	// alike is the share of their time by which ranks must differ in one place to be
	// told apart, however many heartbeats show it.
	alike = 0.05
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

// Share is the number of moments at which ranks were in one place.
type Share struct {
	Place
	Beats int
}

// Group is ranks that spend their time alike.
type Group struct {
	Ranks      rankset.Set
	Beats      int     // the sum of Shares
	Heartbeats int     // how many different ones that is
	Shares     []Share // the largest first
}

// Profile counts heartbeats by rank and place.
type Profile struct {
	size   int
	index  map[Place]int
	places []Place
	beats  [][]uint16 // by place, then by rank
	heard  []uint16   // different heartbeats, by rank
}

// New returns an empty profile of a launch of the given size.
func New(size int) *Profile {
	return &Profile{size: size, index: map[Place]int{}, heard: make([]uint16, size)}
}

// Add counts one heartbeat of each of the ranks that are alive. One that is counted
// again stands for more time, but is no more evidence.
func (p *Profile) Add(ranks []wire.Rank, again bool) {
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
		if !again {
			p.heard[rank.Rank]++
		}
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
