package efficiency

import (
	"cmp"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/calls"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	mostPlaces  = 64
	placesShown = 12
	// A place with less than one in rare of the heartbeats makes room for new ones.
	rare = 500
)

// site is a call, and where it is made.
type site struct {
	call string
	wire.Site
}

// String is "MPI_Allreduce at solver.f90:88".
func (s site) String() string { return s.call + api.At(s.Site) }

type place struct {
	site
	onFiles bool
	ofAll   bool // a collective of all the launch's ranks
	beats   int64
	// waits are the heartbeats that can be compared, and besideWork those taken while a rank of the node worked.
	waits, besideWork int64
}

func (p *place) noteWait(besideWork bool) {
	if p.waits++; besideWork {
		p.besideWork++
	}
}

// places numbers sites. The first two stand for those that there is no room for.
type places struct {
	all   []place
	index map[site]int
	free  []int
	last  int
}

const otherCalls, otherFileCalls = 0, 1

func (p *places) count(a *wire.Activity) int {
	if p.all == nil {
		p.all, p.index = []place{otherCalls: {}, otherFileCalls: {onFiles: true}}, map[site]int{}
	}
	if key := (site{a.Call, a.Site}); p.all[p.last].site != key {
		var known bool
		if p.last, known = p.index[key]; !known {
			p.last = p.add(place{site: key, onFiles: calls.Named(a.Call).OnFiles, ofAll: a.Kind == wire.Collective && a.Comm == wire.World})
		}
	}
	p.all[p.last].beats++
	return p.last
}

func (p *places) add(fresh place) (i int) {
	switch {
	case len(p.free) > 0:
		i, p.free = p.free[0], p.free[1:]
	case len(p.all) < mostPlaces:
		i, p.all = len(p.all), append(p.all, fresh)
	case fresh.onFiles:
		return otherFileCalls
	default:
		return otherCalls
	}
	p.all[i], p.index[fresh.site] = fresh, i
	return i
}

// makeRoom forgets the rare places once there is room for no more, as start-up may have taken it all.
func (m *Meter) makeRoom() {
	p := &m.places
	if len(p.all) < mostPlaces || len(p.free) > 0 {
		return
	}
	for key, i := range p.index {
		if p.all[i].beats*rare >= m.beats {
			continue
		}
		delete(p.index, key)
		p.all[i], p.free = place{}, append(p.free, i)
		for _, n := range m.nodes {
			if i < len(n.waits) {
				n.waits[i] = nil
			}
		}
	}
}

// shares gives the places that take the most time, with earlier ones at their weight.
func (m *Meter) shares(earlier []api.ProfilePlace, weight float64) (top []api.ProfilePlace) {
	shares := map[site]float64{}
	for key, i := range m.places.index {
		shares[key] = (1 - weight) * float64(m.places.all[i].beats) / float64(m.beats)
	}
	for _, p := range earlier {
		shares[site{p.Call, p.Site}] += weight * p.Share
	}
	for key, share := range shares {
		top = append(top, api.ProfilePlace{Call: key.call, Site: key.Site, Share: rounded(share)})
	}
	slices.SortFunc(top, func(a, b api.ProfilePlace) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Call, b.Call), cmp.Compare(a.Site.String(), b.Site.String()))
	})
	return top[:min(len(top), placesShown)]
}
