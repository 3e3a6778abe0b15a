package diagnose

import (
	"cmp"
	"slices"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Part is where a launch's ranks are among those of several that are judged as one.
type Part struct {
	First, Size int32
	Spawned     bool
}

// Own returns those of the ranks that are the part's, by their numbers in it.
func (p Part) Own(ranks rankset.Set) (own rankset.Set) {
	for first, last := range ranks.Intersect(rankset.Range(p.First, p.First+p.Size-1)).Ranges() {
		own.AddRange(first-p.First, last-p.First)
	}
	return own
}

// spawnViews calls visit with each view of a communicator that reaches across a spawn.
func (l Launch) spawnViews(visit func(*wire.Comm)) {
	for i := range l.Nodes {
		for j := range l.Nodes[i].Frame.Ranks {
			for k, d := 0, l.Nodes[i].Frame.Ranks[j].Detail; d != nil && k < len(d.Comms); k++ {
				if d.Comms[k].Reach == wire.Spawned {
					visit(&d.Comms[k])
				}
			}
		}
	}
}

// NeedsOthers reports whether a rank waits that has spawned a launch, or was spawned.
func (l Launch) NeedsOthers() bool {
	for i := range l.Nodes {
		for j := range l.Nodes[i].Frame.Ranks {
			r := &l.Nodes[i].Frame.Ranks[j]
			if r.Call != "" && r.For >= staysAfter && r.Detail != nil && slices.ContainsFunc(r.Detail.Comms, func(c wire.Comm) bool { return c.Reach == wire.Spawned }) {
				return true
			}
		}
	}
	return false
}

// family returns the launches that spawns tie to this one, parents first, and the
// communicators between them. It returns none unless those have just the right members.
func (l Launch) family() (family []Launch, own int, shared map[wire.CommID]bool) {
	all := append([]Launch{l}, l.Others...)
	launches, lacks := map[wire.CommID][]int{}, map[wire.CommID]int32{}
	for i, launch := range all {
		launch.spawnViews(func(c *wire.Comm) {
			if len(launches[c.ID]) == 0 {
				lacks[c.ID] = c.Size + c.RemoteSize
			}
			if lacks[c.ID]--; !slices.Contains(launches[c.ID], i) {
				launches[c.ID] = append(launches[c.ID], i)
			}
		})
	}
	tied, shared := []int{0}, map[wire.CommID]bool{}
	for n := 0; n < len(tied); n++ {
		for id, among := range launches {
			if len(among) < 2 || !slices.Contains(among, tied[n]) {
				continue
			}
			if shared[id] = true; lacks[id] != 0 {
				return nil, 0, nil
			}
			tied = append(tied, slices.DeleteFunc(slices.Clone(among), func(i int) bool { return slices.Contains(tied, i) })...)
		}
	}
	slices.SortFunc(tied, func(a, b int) int {
		return cmp.Or(all[a].StartedAt.Compare(all[b].StartedAt), cmp.Compare(all[a].ID, all[b].ID))
	})
	for _, i := range tied {
		family = append(family, all[i])
	}
	return family, slices.Index(tied, 0), shared
}

// withOthers judges a launch again with those that spawns tie it to. The verdict is
// that of the launch which has the first culprit.
func (s *snapshot) withOthers(alone *Diagnosis) *Diagnosis {
	if len(s.Others) == 0 || alone.Proved {
		return alone
	}
	family, own, shared := s.family()
	if len(family) < 2 {
		return alone
	}
	launch, parts := join(s.Launch, family, shared)
	whole := Diagnose(launch, s.now, s.Limits)
	whole.Parts = parts
	e := Joined{Whole: whole, Part: parts[own]}
	d := &Diagnosis{Health: whole.Health, Evidence: e}
	if !whole.Health.Alarming() {
		return d
	}
	blamed := int32(0)
	if !whole.Culprits.Empty() {
		blamed = whole.Culprits.First()
	}
	if e.Part.Own(rankset.Of(blamed)).Empty() {
		d.Health = api.Unknown
		return d
	}
	d.Kind, d.Proved, d.Held, d.Busy, d.Culprits = whole.Kind, whole.Proved, whole.Held, whole.Busy, e.Part.Own(whole.Culprits)
	return d
}

// join numbers the launches' ranks on, and keeps apart all communicators but the shared.
func join(joined Launch, family []Launch, shared map[wire.CommID]bool) (Launch, []Part) {
	joined.Size, joined.Nodes, joined.Others, joined.Differences = 0, nil, nil, nil
	var parts []Part
	for n, launch := range family {
		part := Part{First: int32(joined.Size), Size: int32(launch.rankCount()), Spawned: n > 0}
		rename := func(id *wire.CommID) {
			if *id != 0 && !shared[*id] {
				*id += wire.CommID(n+1) << 32
			}
		}
		for _, node := range launch.Nodes {
			node.Frame.Ranks = slices.Clone(node.Frame.Ranks)
			for i := range node.Frame.Ranks {
				r := &node.Frame.Ranks[i]
				r.Rank += part.First
				if rename(&r.Comm); r.Detail != nil {
					r.Detail = renamed(*r.Detail, rename, shared)
				}
			}
			joined.Nodes = append(joined.Nodes, node)
		}
		parts, joined.Size = append(parts, part), joined.Size+int(part.Size)
	}
	return joined, parts
}

func renamed(d wire.Detail, rename func(*wire.CommID), shared map[wire.CommID]bool) *wire.Detail {
	inOp := func(op *wire.Op) { rename(&op.Comm) }
	d.Pending, d.Unstarted = changed(d.Pending, inOp), changed(d.Unstarted, inOp)
	d.Traffic = changed(d.Traffic, func(t *wire.Traffic) { rename(&t.Comm) })
	d.Threads = changed(d.Threads, func(t *wire.Thread) {
		rename(&t.Comm)
		t.Ops = changed(t.Ops, inOp)
	})
	d.Comms = changed(d.Comms, func(c *wire.Comm) {
		if shared[c.ID] {
			c.Reach = wire.Inside
		}
		rename(&c.ID)
	})
	return &d
}

func changed[T any](items []T, change func(*T)) []T {
	items = slices.Clone(items)
	for i := range items {
		change(&items[i])
	}
	return items
}

// ownParts says whether a launch that is judged alone was spawned.
func (s *snapshot) ownParts() []Part {
	for r := range s.ranges() {
		if r.Rank != nil && r.Detail != nil {
			if slices.ContainsFunc(r.Detail.Comms, func(c wire.Comm) bool { return c.Reach == wire.Spawned && c.Side == 1 }) {
				return []Part{{Size: int32(len(s.ranks)), Spawned: true}}
			}
			break
		}
	}
	return nil
}
