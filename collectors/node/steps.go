package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/rankwatch/rankwatch/collectors/stacks"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// peekAfter without output, a rank's stdio is looked into for steps that it has not flushed.
	peekAfter    = 900 * time.Millisecond
	maxPeekBytes = 1 << 20
	// pausedAfter is the least pause in its steps after which a rank's calls are noted.
	pausedAfter = time.Second
	maxLoop     = 64
	loopShown   = 4
)

// peek is a look into a rank's stdio. It is taken aside, as reading a process can block.
type peek struct {
	pid     int
	buffer  *stacks.Buffer
	written int64 // when it was asked for
	answer  chan peeked
}

type peeked struct {
	buffer *stacks.Buffer
	text   []byte
}

// askPeek is for the first rank, which mostly speaks for the launch, and any that has shown steps.
func (r *rank) askPeek(table *symbols.Table) {
	out, p := &r.streams[0], &r.peek
	if p.answer != nil || !out.ring.Captured || r.number != 0 && !r.beat.HasStep ||
		r.beat.State.Gone() || r.beat.Phase != wire.Active || r.beat.SinceOutput < peekAfter {
		return
	}
	pid, buffer, answer := r.vitals.PID(), p.buffer, make(chan peeked, 1)
	if pid != p.pid {
		buffer = nil
	}
	p.pid, p.written, p.answer = pid, out.ring.Written, answer
	go func() {
		if buffer == nil {
			buffer = &stacks.Buffer{}
			if process, err := table.Process(pid); err == nil {
				*buffer = stacks.FindBuffer(process, pid, wire.Stdout)
			}
		}
		answer <- peeked{buffer, buffer.Read(maxPeekBytes)}
	}()
}

// takePeek believes an answer only if nothing was flushed meanwhile, or steps would come out of order.
func (r *rank) takePeek(now time.Duration) {
	select {
	case got := <-r.peek.answer:
		r.peek.buffer, r.peek.answer = got.buffer, nil
		if out := &r.streams[0]; out.ring.Written == r.peek.written && out.next == out.ring.Written && len(got.text) < maxPeekBytes {
			r.steps.Peek(got.text, now)
		}
	default:
	}
}

// counter is the rank's own count. Until it has found one, that of the collector before stands.
func (r *rank) counter(now time.Duration) wire.Counter {
	found := r.steps.Counter(now)
	if !found.HasStep && r.resumed.HasStep && r.resumedOutput == r.written() {
		found = r.resumed
		found.SinceStep += now
	}
	return found
}

func (r *rank) stepsPaused() bool {
	return r.beat.LongestStep > 0 && r.beat.SinceStep > max(pausedAfter, 2*r.beat.LongestStep)
}

// loopCall is a call that a rank was seen in, or just after, while its steps were paused.
type loopCall struct {
	returnAddress uint64
	name          string // empty if it was never caught inside
	seen          int
}

// noteLoop is called more often than samples are taken, so that it sees more of the loop.
func (r *rank) noteLoop() {
	if !r.stepsPaused() || r.beat.State.Gone() || r.beat.Phase != wire.Active {
		r.loop = nil
		return
	}
	snapshot, _ := r.page.Snapshot(false) // a corrupt page has no threads
	for _, thread := range snapshot.Threads {
		if t := r.calls.threads[thread.TID]; t == nil || t.changes == thread.Changes {
			continue
		}
		i := slices.IndexFunc(r.loop, func(c loopCall) bool { return c.returnAddress == thread.ReturnAddress })
		if i < 0 && len(r.loop) < maxLoop {
			i, r.loop = len(r.loop), append(r.loop, loopCall{returnAddress: thread.ReturnAddress})
		}
		if i >= 0 {
			r.loop[i].name, r.loop[i].seen = cmp.Or(r.loop[i].name, thread.Call), r.loop[i].seen+1
		}
	}
}

func (r *rank) describeLoop(sites *symbols.Sites) (loop []wire.Op) {
	slices.SortStableFunc(r.loop, func(a, b loopCall) int { return b.seen - a.seen })
	for _, c := range r.loop[:min(len(r.loop), loopShown)] {
		loop = append(loop, wire.Op{Call: c.name, Site: sites.Lookup(r.vitals.PID(), c.returnAddress)})
	}
	return loop
}
