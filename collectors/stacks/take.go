package stacks

import (
	"context"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

// Bounds on what an order may ask for.
const (
	maxSamples = 10
	maxGap     = 2 * time.Second
)

// Take samples ranks several times, and returns their last stacks with how much
// of each stayed the same throughout.
func (s *Sampler) Take(ctx context.Context, members []wire.Member, samples int, gap time.Duration) []wire.Stack {
	defer s.symbols.Trim()
	pids, stacks := make([]int, len(members)), make([]wire.Stack, len(members))
	for i, member := range members {
		pids[i], stacks[i].Rank = int(member.PID), member.Rank
	}
	samples, gap = min(max(samples, 1), maxSamples), min(gap, maxGap)
	// Further samples are not worth a late answer.
	enough := time.Now().Add(time.Duration(samples)*gap + readTimeout/2)
	for {
		for i, sample := range s.SampleAll(ctx, pids) {
			stacks[i] = follow(stacks[i], sample)
		}
		if samples--; samples == 0 || time.Now().After(enough) || !wait(ctx, gap) {
			return stacks
		}
	}
}

// Summarize returns a rank's last stacks, with how much of each stayed the same
// through all of the samples.
func Summarize(rank int32, samples []Sample) wire.Stack {
	stack := wire.Stack{Rank: rank}
	for _, sample := range samples {
		stack = follow(stack, sample)
	}
	return stack
}

// follow adds a sample to what is known of a rank.
func follow(before wire.Stack, sample Sample) wire.Stack {
	if len(sample.Threads) == 0 && len(before.Threads) > 0 && sample.Missing != wire.StackExited {
		return before
	}
	after := wire.Stack{Rank: before.Rank, Missing: sample.Missing, Detail: sample.Detail, Note: sample.Note, Stdout: sample.Stdout, Stderr: sample.Stderr}
	earlier := make(map[int32]wire.ThreadStack, len(before.Threads))
	for _, thread := range before.Threads {
		earlier[thread.TID] = thread
	}
	for _, thread := range sample.Threads {
		now := wire.ThreadStack{TID: int32(thread.TID), State: thread.State, Frames: thread.Frames, Partial: !thread.Whole, Samples: 1, GIL: thread.GIL, Child: thread.Child}
		if then, seen := earlier[now.TID]; seen {
			now.Samples = then.Samples + 1
			now.Moving = len(now.Frames) - sharedOuter(then.Frames[then.Moving:], now.Frames)
		}
		after.Threads = append(after.Threads, now)
	}
	return after
}

// sharedOuter counts the outermost frames that are the same functions in both stacks.
func sharedOuter(a, b []wire.StackFrame) int {
	n := 0
	for n < min(len(a), len(b)) && a[len(a)-1-n].Function == b[len(b)-1-n].Function {
		n++
	}
	return n
}

// wait reports false if ctx ends first.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
