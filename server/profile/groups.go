package profile

import (
	"cmp"
	"math"
	"slices"

	"github.com/rankwatch/rankwatch/internal/rankset"
)

// tally is a group while it grows.
type tally struct {
	ranks        []int32
	beats        []int // by place
	total, heard int
}

func (p *Profile) tallyOf(rank int32) *tally {
	t := &tally{ranks: []int32{rank}, beats: make([]int, len(p.places)), heard: int(p.heard[rank])}
	for place := range p.places {
		t.beats[place] = int(p.beats[place][rank])
		t.total += t.beats[place]
	}
	return t
}

func (t *tally) add(other *tally) {
	t.ranks, t.total, t.heard = append(t.ranks, other.ranks...), t.total+other.total, t.heard+other.heard
	for place, beats := range other.beats {
		t.beats[place] += beats
	}
}

// apart is the largest difference between two tallies in one place, in standard errors.
// The arcsine of a share's root has the same error whatever the share.
func (t *tally) apart(other *tally) (errors float64) {
	angle := func(share, heard float64) float64 { return 2 * math.Asin(math.Sqrt((share*heard+3.0/8)/(heard+3.0/4))) }
	n, m := float64(t.heard), float64(other.heard)
	for place := range t.beats {
		a, b := float64(t.beats[place])/float64(t.total), float64(other.beats[place])/float64(other.total)
		if math.Abs(a-b) > alike {
			errors = max(errors, math.Abs(angle(a, n)-angle(b, m))/math.Sqrt(1/n+1/m))
		}
	}
	return errors
}

// typicalFirst returns the ranks that were heard, from the one most like the whole launch.
func (p *Profile) typicalFirst() (ranks []int32) {
	all := &tally{beats: make([]int, len(p.places))}
	for rank := range int32(p.size) {
		if p.heard[rank] > 0 {
			all.add(p.tallyOf(rank))
		}
	}
	apart := make([]float64, p.size)
	for _, rank := range all.ranks {
		apart[rank] = all.apart(p.tallyOf(rank))
	}
	slices.SortStableFunc(all.ranks, func(a, b int32) int { return cmp.Compare(apart[a], apart[b]) })
	return all.ranks
}

// Groups sorts the ranks into a few groups, the smallest first. Each rank joins the group
// that it is most like, unless it differs from that by more than chance would have it.
func (p *Profile) Groups() []Group {
	// Of n differences by chance, the largest is about the root of 2 ln n.
	chance := 1 + math.Sqrt(2*math.Log(float64(max(p.size*len(p.places), 1))))
	var tallies []*tally
	for _, rank := range p.typicalFirst() {
		own := p.tallyOf(rank)
		if home, apart := nearest(tallies, own); apart <= chance {
			home.add(own)
		} else if tallies = append(tallies, own); len(tallies) > mostGroups {
			tallies = mergeClosest(tallies)
		}
	}
	groups := make([]Group, len(tallies))
	for i, t := range tallies {
		groups[i] = p.group(t)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return a.Ranks.Len() - b.Ranks.Len() })
	return groups
}

// nearest returns the tally most like own, and how far apart they are: with none, infinitely.
func nearest(tallies []*tally, own *tally) (best *tally, least float64) {
	least = math.Inf(1)
	for _, t := range tallies {
		if apart := t.apart(own); apart < least {
			best, least = t, apart
		}
	}
	return best, least
}

// mergeClosest joins the two tallies whose shares differ least, so that an outlier keeps its own.
func mergeClosest(tallies []*tally) []*tally {
	into, from, least := 0, 0, math.Inf(1)
	for i, a := range tallies {
		for j, b := range tallies[:i] {
			distance := 0.0
			for place := range a.beats {
				distance += math.Abs(float64(a.beats[place])/float64(a.total) - float64(b.beats[place])/float64(b.total))
			}
			if distance < least {
				into, from, least = j, i, distance
			}
		}
	}
	tallies[into].add(tallies[from])
	return slices.Delete(tallies, from, from+1)
}

func (p *Profile) group(t *tally) Group {
	group := Group{Ranks: rankset.Of(t.ranks...), Beats: t.total, Heartbeats: t.heard}
	for place, beats := range t.beats {
		if beats > 0 {
			group.Shares = append(group.Shares, Share{p.places[place], beats})
		}
	}
	slices.SortStableFunc(group.Shares, func(a, b Share) int { return cmp.Compare(b.Beats, a.Beats) })
	return group
}
