package stacks

import (
	"cmp"
	"context"
	"slices"

	"github.com/rankwatch/rankwatch/collectors/proc"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// maxChildren bounds the processes that are read below one rank.
const maxChildren = 32

// children returns the main thread of each process below a rank, unless the rank is in a call.
func (s *Sampler) children(ctx context.Context, pid int, own Thread) (threads []Thread) {
	if inCall(own) {
		return nil
	}
	for _, child := range proc.Descendants(pid, maxChildren) {
		stat, err := proc.ReadStat(child)
		if err != nil || stat.State.Gone() || stat.State == wire.ProcInKernel || ctx.Err() != nil {
			continue
		}
		// A child may be a rank itself, and be being read as that.
		sample := s.within(ctx, child, func(ctx context.Context) Sample { return s.readThreads(ctx, child, []int{child}) })
		if len(sample.Threads) == 0 {
			continue
		}
		thread := sample.Threads[0]
		role, _ := thread.Python.Role()
		thread.Child, thread.GIL = cmp.Or(role, stat.Name), false
		if own := thread.Python.SinceFork(); len(own) < len(thread.Python) {
			outermost := slices.IndexFunc(thread.Frames, func(f wire.StackFrame) bool { return f.Site == own[len(own)-1].Site })
			thread.Frames = thread.Frames[:max(outermost+1, 1)]
		}
		threads = append(threads, thread)
	}
	return threads
}
