// Package stacktree merges the stacks of a launch into one tree labelled with
// sets of ranks. It is pure: stacks and heartbeats go in, plain data comes out.
// Names and text in a tree come from the job, and are never to be trusted.
package stacktree

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// Tree is where every rank of a launch was at one time.
type Tree struct {
	TakenAt time.Time `json:"taken_at"`
	Size    int       `json:"size"`
	// Ranks have a stack. Every other rank is in Missing.
	Ranks   rankset.Set `json:"ranks"`
	Missing []Absence   `json:"missing,omitempty"`
	// Culprits are the verdict's. Their branches come first.
	Culprits rankset.Set `json:"culprits,omitzero" required:"false"`
	// Branches hold one thread of each rank: the one in MPI, or the main one.
	Branches     []*Branch `json:"branches,omitempty"`
	OtherThreads []*Branch `json:"other_threads,omitempty"`
	// Children hold the processes below the ranks that are in no call. Each starts with what it is to them.
	Children []*Branch `json:"children,omitempty"`
	// Notes say what some stacks lack.
	Notes []string `json:"notes,omitempty"`

	Differences []Difference `json:"differences,omitempty"`
	Unflushed   []Unflushed  `json:"unflushed,omitempty"`
	Messages    Messages     `json:"messages"`
}

// Blame names the culprits, and puts their branches first wherever ranks part.
func (t *Tree) Blame(culprits rankset.Set) {
	t.Culprits = culprits
	for _, branches := range [][]*Branch{t.Branches, t.OtherThreads, t.Children} {
		order(branches, culprits)
	}
}

func order(branches []*Branch, culprits rankset.Set) {
	standing := func(b *Branch) int {
		switch blamed := b.Ranks.Intersect(culprits); {
		case blamed.Empty():
			return 2
		case !blamed.Equal(b.Ranks):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(branches, func(a, b *Branch) int {
		return cmp.Or(standing(a)-standing(b), a.Ranks.Len()-b.Ranks.Len(), b.Stopped.Len()-a.Stopped.Len())
	})
	for _, b := range branches {
		order(b.Children, culprits)
	}
}

// Branch is a frame, and the ranks that got there by the same path.
type Branch struct {
	wire.StackFrame
	Ranks rankset.Set `json:"ranks"`
	// Stopped are the ranks among them that a signal or a debugger has stopped.
	Stopped rankset.Set `json:"stopped,omitzero"`
	// GIL are those whose thread holds Python's lock, on its innermost frame of Python.
	GIL rankset.Set `json:"gil,omitzero"`
	// Folded says that the children are MPI's inner frames, with nothing
	// remarkable in them, and are best hidden at first.
	Folded bool `json:"folded,omitempty"`
	// Children are the functions called from here: the culprits' first, then those with the fewest ranks.
	Children []*Branch `json:"children,omitempty"`
}

// Label is the frame in words, such as "solve at solver.f90:88".
func (b *Branch) Label() string {
	switch {
	case b.Call != "":
		return b.Call
	case b.File != "":
		return fmt.Sprintf("%s at %s:%d", b.Function, b.File, b.Line)
	}
	return b.Function
}

// GILNote is "(holds the GIL)", with the ranks if they are not all of the branch's, or empty.
func (b *Branch) GILNote() string {
	switch {
	case b.GIL.Empty():
		return ""
	case b.GIL.Equal(b.Ranks):
		return "(holds the GIL)"
	}
	return "(holds the GIL in " + named(b.GIL) + ")"
}

// HoldsGIL reports whether a thread on any of the branches does.
func HoldsGIL(branches []*Branch) bool {
	return slices.ContainsFunc(branches, func(b *Branch) bool { return !b.GIL.Empty() || HoldsGIL(b.Children) })
}

// Absence says why some ranks have no stack.
type Absence struct {
	Ranks  rankset.Set `json:"ranks"`
	Reason string      `json:"reason"`
	Detail string      `json:"detail,omitempty"`
	Nodes  []string    `json:"nodes,omitempty"`
}

// Difference is a few ranks that stay somewhere inside an MPI call where the
// other ranks in that call are not.
type Difference struct {
	Ranks rankset.Set `json:"ranks"`
	Call  string      `json:"call"`
	// Where is the innermost function that they stayed in, such as "fcntl".
	Where   string `json:"where"`
	Samples int    `json:"samples"`
}

// Unflushed is text that ranks have printed and that C's stdio or Python still holds.
type Unflushed struct {
	Ranks  rankset.Set `json:"ranks"`
	Stream string      `json:"stream" enum:"stdout,stderr"`
	Text   string      `json:"text"`
}

// Messages are the sends and receives that have started and not finished.
type Messages struct {
	// Known are the ranks that Pending speaks for: one with no entry has none.
	Known rankset.Set `json:"known"`
	// Incomplete are those of Known that have more than is listed.
	Incomplete rankset.Set `json:"incomplete"`
	// Unavailable are all other ranks: they have no probe, were not heard, or
	// were moving too fast to be read.
	Unavailable rankset.Set `json:"unavailable"`
	Pending     []Message   `json:"pending,omitempty"`
}

// Message is one pending send or receive.
type Message struct {
	Rank int32  `json:"rank"`
	Call string `json:"call"`
	Send bool   `json:"send"`
	// Peer is a rank of MPI_COMM_WORLD, -1 for any, or -2 if it is not known.
	Peer  int32  `json:"peer"`
	Tag   int32  `json:"tag"`   // -1 for any, -2 if not known
	Bytes int64  `json:"bytes"` // -1 if not known
	Comm  string `json:"communicator,omitempty"`
}
