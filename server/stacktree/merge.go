package stacktree

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Bounds that keep a tree readable when every rank is somewhere else.
const (
	maxChildren  = 48
	maxBranches  = 20000
	maxUnflushed = 256
	maxNotes     = 4
)

// Labels of branches that stand for no one frame.
const (
	elsewhere    = "(other places)"
	unknownOuter = "(outer frames unknown)"
)

// Node is what is known of one node's ranks.
type Node struct {
	Name string
	// Ranks are its latest heartbeats.
	Ranks []wire.Rank
	// Stacks is its answer. With none, Silence is the reason.
	Stacks  []wire.Stack
	Silence string
}

type entry struct {
	rank  int32
	node  string
	stack *wire.Stack
	beat  *wire.Rank // nil if it has sent none
}

// main is the thread that speaks for the rank, or nil.
func (e entry) main() *wire.ThreadStack {
	if len(e.stack.Threads) == 0 || len(e.stack.Threads[0].Frames) == 0 {
		return nil
	}
	return &e.stack.Threads[0]
}

// Merge builds the tree of a launch of the given size, which is 0 if not known.
func Merge(size int, nodes []Node, takenAt time.Time) *Tree {
	entries := join(nodes)
	tree := &Tree{TakenAt: takenAt, Size: size}
	if len(entries) > 0 {
		tree.Size = max(size, int(entries[len(entries)-1].rank)+1)
	}

	var main, others, children builder
	for _, e := range entries {
		if e.main() == nil {
			continue
		}
		tree.Ranks.Add(e.rank)
		main.add(e.rank, e.main())
		for i := 1; i < len(e.stack.Threads); i++ {
			if thread := &e.stack.Threads[i]; thread.Child != "" {
				children.add(e.rank, thread)
			} else {
				others.add(e.rank, thread)
			}
		}
		if note := e.stack.Note; note != "" && len(tree.Notes) < maxNotes && !slices.Contains(tree.Notes, note) {
			tree.Notes = append(tree.Notes, note)
		}
	}
	tree.Missing = absences(entries, tree.Size)
	tree.Differences = differences(entries)
	tree.Unflushed = unflushed(entries)
	tree.Messages = messages(entries, tree.Size)

	var remarkable rankset.Set
	for _, d := range tree.Differences {
		remarkable = remarkable.Union(d.Ranks)
	}
	tree.Branches = fold(main.root.Children, remarkable)
	tree.OtherThreads = fold(others.root.Children, rankset.Set{})
	tree.Children = fold(children.root.Children, rankset.Set{})
	tree.Blame(rankset.Set{})
	return tree
}

// join lists each rank once, in rising order, so that sets grow at their ends.
func join(nodes []Node) []entry {
	var entries []entry
	for _, node := range nodes {
		beats := make(map[int32]*wire.Rank, len(node.Ranks))
		for i := range node.Ranks {
			beats[node.Ranks[i].Rank] = &node.Ranks[i]
		}
		for i := range node.Stacks {
			rank := node.Stacks[i].Rank
			entries = append(entries, entry{rank, node.Name, &node.Stacks[i], beats[rank]})
			delete(beats, rank)
		}
		for rank, beat := range beats {
			reason := cmp.Or(node.Silence, wire.StackNoAnswer)
			if beat.State.Gone() {
				reason = wire.StackExited
			}
			entries = append(entries, entry{rank, node.Name, &wire.Stack{Rank: rank, Missing: reason}, beat})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(len(b.stack.Threads), len(a.stack.Threads)))
	})
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.rank == b.rank })
}

type builder struct {
	root  Branch
	count int
}

func (b *builder) add(rank int32, thread *wire.ThreadStack) {
	at := &b.root
	step := func(frame *wire.StackFrame) {
		at = b.child(at, frame)
		at.Ranks.Add(rank)
		if thread.State == wire.ProcStopped {
			at.Stopped.Add(rank)
		}
	}
	if thread.Child != "" {
		step(&wire.StackFrame{Site: wire.Site{Function: "(" + thread.Child + ")"}})
	}
	innermostPython := slices.IndexFunc(thread.Frames, func(f wire.StackFrame) bool { return f.Language == wire.Python })
	if thread.Partial {
		step(&wire.StackFrame{Site: wire.Site{Function: unknownOuter}})
	}
	outermost := len(thread.Frames) - 1
	for outermost > 0 && isStartUp(thread.Frames[outermost]) {
		outermost--
	}
	for i := outermost; i >= 0 && at.Function != elsewhere; i-- {
		// Below the probe's wrapper is the library's function of the same name.
		if at.Call == "" || strings.TrimPrefix(thread.Frames[i].Function, "P") != at.Call {
			step(&thread.Frames[i])
		}
		if thread.GIL && i == innermostPython {
			at.GIL.Add(rank)
		}
	}
}

// isStartUp reports whether a frame is one of those by which the C library
// starts every program and thread.
func isStartUp(frame wire.StackFrame) bool {
	switch frame.Function {
	case "_start", "__libc_start_main", "__libc_start_call_main", "clone", "clone3", "__clone3", "start_thread":
		return frame.Language == wire.Native
	}
	return false
}

// child finds or makes the branch of a frame. An MPI call is one branch
// whichever line of the library each rank is on.
func (b *builder) child(parent *Branch, frame *wire.StackFrame) *Branch {
	for _, child := range parent.Children {
		if frame.Call != "" && child.Call == frame.Call || child.Line == frame.Line && child.StackFrame == *frame {
			return child
		}
	}
	full := len(parent.Children) >= maxChildren || b.count >= maxBranches
	if full && frame.Function != elsewhere {
		return b.child(parent, &wire.StackFrame{Site: wire.Site{Function: elsewhere}})
	}
	child := &Branch{StackFrame: *frame}
	parent.Children = append(parent.Children, child)
	b.count++
	return child
}

// fold folds each MPI call that holds no remarkable or stopped rank.
func fold(branches []*Branch, remarkable rankset.Set) []*Branch {
	for _, b := range branches {
		if b.Call != "" && len(b.Children) > 0 {
			b.Folded = b.Stopped.Empty() && b.Ranks.Minus(remarkable).Equal(b.Ranks)
		}
		fold(b.Children, remarkable)
	}
	return branches
}

func absences(entries []entry, size int) []Absence {
	type why struct{ reason, detail string }
	var list []Absence
	var known rankset.Set
	index, nodes := map[why]int{}, []map[string]bool{}
	for _, e := range entries {
		known.Add(e.rank)
		if e.main() != nil {
			continue
		}
		key := why{cmp.Or(e.stack.Missing, wire.StackNoAnswer), e.stack.Detail}
		i, seen := index[key]
		if !seen {
			i, index[key] = len(list), len(list)
			list = append(list, Absence{Reason: key.reason, Detail: key.detail})
			nodes = append(nodes, map[string]bool{})
		}
		list[i].Ranks.Add(e.rank)
		nodes[i][e.node] = true
	}
	for i := range list {
		list[i].Nodes = slices.Sorted(maps.Keys(nodes[i]))
	}
	if rest := everyRank(size).Minus(known); !rest.Empty() {
		list = append(list, Absence{Ranks: rest, Reason: wire.StackUnknown})
	}
	return list
}

func everyRank(size int) rankset.Set { return rankset.Range(0, int32(size-1)) }

// unflushed lists identical text once, the rarest first.
func unflushed(entries []entry) []Unflushed {
	type key struct{ stream, text string }
	var list []Unflushed
	index := map[key]int{}
	add := func(rank int32, stream wire.Stream, text []byte) {
		if len(text) == 0 {
			return
		}
		k := key{stream.String(), string(text)}
		i, seen := index[k]
		if !seen {
			i, index[k] = len(list), len(list)
			list = append(list, Unflushed{Stream: k.stream, Text: strings.ToValidUTF8(k.text, "\uFFFD")})
		}
		list[i].Ranks.Add(rank)
	}
	for _, e := range entries {
		add(e.rank, wire.Stdout, e.stack.Stdout)
		add(e.rank, wire.Stderr, e.stack.Stderr)
	}
	if len(list) > maxUnflushed {
		crowd := crowdSizes(entries)
		slices.SortStableFunc(list, func(a, b Unflushed) int { return cmp.Compare(crowd[a.Ranks.First()], crowd[b.Ranks.First()]) })
		list = list[:maxUnflushed]
	}
	slices.SortStableFunc(list, func(a, b Unflushed) int { return cmp.Compare(a.Ranks.Len(), b.Ranks.Len()) })
	return list
}

// crowdSizes says for each rank how many are in the same MPI call, or like it
// in none. When a list must be cut, the odd ones out stay.
func crowdSizes(entries []entry) map[int32]int {
	calls, counts := make([]string, len(entries)), map[string]int{}
	for i, e := range entries {
		calls[i], _ = callOf(e.main())
		counts[calls[i]]++
	}
	sizes := make(map[int32]int, len(entries))
	for i, e := range entries {
		sizes[e.rank] = counts[calls[i]]
	}
	return sizes
}
