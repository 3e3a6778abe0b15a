package parts

import (
	"slices"
	"strings"

	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/rankset"
	"github.com/rankwatch/rankwatch/internal/wire"
	"github.com/rankwatch/rankwatch/server/stacktree"
)

const (
	// branchesShown bounds the ways that ranks part at one frame. Culprits and
	// odd ones come first, and the most common is always kept.
	branchesShown = 24
	messagesShown = 100
)

// chain follows a branch for as long as its ranks stay together and are
// outside MPI's inner frames. The last frame's children are what comes next.
func chain(branch *stacktree.Branch) []*stacktree.Branch {
	frames := []*stacktree.Branch{branch}
	for !branch.Folded && len(branch.Children) == 1 && branch.Children[0].Ranks.Equal(branch.Ranks) {
		branch = branch.Children[0]
		frames = append(frames, branch)
	}
	return frames
}

// blamed reports whether a branch is where culprits part from the other ranks.
func blamed(branch *stacktree.Branch, siblings []*stacktree.Branch, culprits rankset.Set) bool {
	innocent := func(b *stacktree.Branch) bool { return !b.Ranks.Minus(culprits).Empty() }
	return !innocent(branch) && slices.ContainsFunc(siblings, innocent)
}

func isMPICall(function string) bool {
	return strings.HasPrefix(strings.TrimPrefix(strings.ToUpper(function), "P"), "MPI_")
}

// isLibrary tells the Python frames that are shown fainter than the program's own.
func isLibrary(frame wire.StackFrame) bool {
	return frame.Language == wire.Python && frame.Call == "" && backtrace.IsLibrary(frame.File)
}

// withNoMessages returns the ranks that are known to have nothing pending.
func withNoMessages(messages stacktree.Messages) rankset.Set {
	busy := make([]int32, len(messages.Pending))
	for i, message := range messages.Pending {
		busy[i] = message.Rank
	}
	return messages.Known.Minus(rankset.Of(busy...)).Minus(messages.Incomplete)
}
