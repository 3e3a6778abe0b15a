package diagnose

import (
	"slices"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// usualTags are those that every MPI must allow. A sum that gives one is hardly an accident.
const usualTags = 1 << 15

// tags are those of the messages that one wait needs, to or from one peer.
type tags struct {
	list     []int32
	weight   uint32
	wildcard bool
	sameTag  bool
	set      map[int32]bool // for a long list
	// shortfall is worked out once, for receives.
	shortfall *shortfall
}

type direction struct {
	kind wire.Kind
	channel
}

func (t *tags) add(tag int32) {
	t.sameTag = len(t.list) == 0 || t.sameTag && tag == t.list[0]
	t.list, t.weight, t.wildcard = append(t.list, tag), t.weight+wire.TagWeight(tag), t.wildcard || tag < 0
}

// alongside returns the tags of an operation and of those like it that the wait needs too.
func (s *snapshot) alongside(r *rank, op *wire.Op) *tags {
	c := &s.messages
	if len(r.ops()) == 1 || r.activity.Kind == wire.WaitAny {
		c.single = tags{list: c.single.list[:0]}
		c.single.add(op.Tag)
		return &c.single
	}
	if c.waiter != r {
		c.waiter, c.wanted = r, map[direction]*tags{}
		for _, other := range r.ops() {
			key := direction{other.Kind, channel{other.Comm, other.Peer}}
			if c.wanted[key] == nil {
				c.wanted[key] = &tags{}
			}
			c.wanted[key].add(other.Tag)
		}
	}
	return c.wanted[direction{op.Kind, channel{op.Comm, op.Peer}}]
}

func (t *tags) count() int64 { return int64(len(t.list)) }

func (t *tags) has(tag int32) bool {
	if len(t.list) <= indexAbove {
		return slices.Contains(t.list, tag)
	}
	if t.set == nil {
		t.set = make(map[int32]bool, len(t.list))
		for _, own := range t.list {
			t.set[own] = true
		}
	}
	return t.set[tag]
}

func (t *tags) takes(tag int32) bool { return t.wildcard || tag < 0 || t.has(tag) }

func (t *tags) hasWeight(weight uint32) bool { return t.has(wire.TagOf(weight)) }

// shortfall is what the sums of tags say of the messages that a wait needs from one peer.
type shortfall struct {
	// certain is set if some have not been sent. lacks says which, and is nil if that is not known.
	certain bool
	lacks   func(tag int32) bool
	// stray is the tag of a message that was sent in their place, or None.
	stray int32
}

func lacking(stray int32, tags ...int32) *shortfall {
	return &shortfall{certain: true, stray: stray, lacks: func(tag int32) bool { return slices.Contains(tags, tag) }}
}

// tooFew is for fewer messages in flight than are wanted, which have that weight together.
func (t *tags) tooFew(inFlight int64, weight uint32) *shortfall {
	deficit := t.weight - weight
	switch missing := t.count() - inFlight; {
	case missing == 1 && t.hasWeight(deficit):
		return lacking(wire.None, wire.TagOf(deficit))
	case inFlight == 1 && t.hasWeight(weight):
		return &shortfall{certain: true, stray: wire.None, lacks: func(tag int32) bool { return tag != wire.TagOf(weight) }}
	case missing == 2:
		if i := slices.IndexFunc(t.list, func(tag int32) bool { return t.hasWeight(deficit - wire.TagWeight(tag)) }); i >= 0 {
			return lacking(wire.None, t.list[i], wire.TagOf(deficit-wire.TagWeight(t.list[i])))
		}
	}
	return &shortfall{certain: true, stray: wire.None}
}

// otherTags is for as many messages in flight as are wanted, whose exact weight is another.
func (t *tags) otherTags(weight uint32, last int32) *shortfall {
	var found *shortfall
	for _, tag := range t.list {
		stray := wire.TagOf(weight - t.weight + wire.TagWeight(tag))
		if stray == last || t.sameTag && stray >= 0 && (stray < usualTags || len(t.list) == 1) {
			return lacking(stray, tag)
		}
		if stray >= 0 && stray < usualTags {
			if found != nil {
				return &shortfall{certain: true, stray: wire.None}
			}
			found = lacking(stray, tag)
		}
	}
	if found == nil {
		return &shortfall{certain: true, stray: wire.None}
	}
	return found
}

// surplus is for more messages in flight than are wanted. It knows their tags if, beside
// those that other receives are posted for, they are all the last one sent, or rise to it.
func (t *tags) surplus(inFlight int64, weight uint32, last int32, posted *tags) *shortfall {
	const longestRun = 1 << 16
	for _, taken := range []*tags{{}, posted} {
		left, rest := inFlight-taken.count(), weight-taken.weight
		first := last
		if left < 0 || left > longestRun || taken.wildcard {
			continue
		}
		if rest != uint32(left)*wire.TagWeight(last) {
			for first = last + 1; left > 0 && first > 0; left-- {
				first--
				rest -= wire.TagWeight(first)
			}
			if left != 0 || rest != 0 {
				continue
			}
		} else if left == 0 {
			return &shortfall{certain: true, stray: wire.None, lacks: func(tag int32) bool { return !taken.has(tag) }}
		}
		return &shortfall{certain: true, stray: last, lacks: func(tag int32) bool { return !taken.has(tag) && (tag < first || tag > last) }}
	}
	return &shortfall{}
}
