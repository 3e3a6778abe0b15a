package node

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/symbols"
	"github.com/rankwatch/rankwatch/internal/backtrace"
	"github.com/rankwatch/rankwatch/internal/wire"
)

// examineFor is how long a launch's last frame waits for a dead rank's places to be named.
const examineFor = 2 * time.Second

// death is what the collector has found out about a rank's fate. The bare facts go at once,
// as this process may have only milliseconds left, and the places follow.
type death struct {
	at        time.Duration // of the page's fate that this is about
	noticed   time.Duration
	memoryMiB uint32
	last      probe.Thread

	places   wire.Death // those fields of it that need symbols
	answer   chan wire.Death
	examined int64 // how much the rank had written then, plus one
	sent     bool  // a frame has had all that there is
	reported *atomic.Bool
}

// noticeDeath reports whether there is news of the rank's fate that a frame should bring now.
func (r *rank) noticeDeath(now time.Duration, table *symbols.Table) bool {
	if r.page == nil || r.corrupt {
		return false
	}
	d := &r.death
	if at := r.page.DiedAt(); at != d.at {
		*d = death{at: at, noticed: now, memoryMiB: d.memoryMiB, reported: new(atomic.Bool)}
		return true
	}
	select {
	case d.places = <-d.answer:
		d.answer = nil
	default:
	}
	switch {
	case d.at == 0 || d.answer != nil:
	case r.info.Fate.EndedBy == 0 && d.examined != r.written()+1 && (d.examined == 0 || now < d.noticed+examineFor):
		r.examine(table)
	default:
		return !d.sent && r.outputSent()
	}
	return false
}

// examining reports whether a frame would lack what is about to be found.
func (r *rank) examining(now time.Duration) bool {
	d := &r.death
	return d.at != 0 && r.info.Fate.EndedBy == 0 && (d.answer != nil || d.examined != r.written()+1) && now < d.noticed+examineFor
}

// settled reports whether the last heartbeat has all that there is to say of how the rank ended.
func (r *rank) settled(now time.Duration) bool {
	if r.page == nil || r.corrupt {
		return true
	}
	return (r.info.State.Gone() || r.finished) && r.info.Fate.At == r.death.at && !r.examining(now)
}

func (r *rank) outputSent() bool {
	return r.streams[0].next >= r.streams[0].ring.Written && r.streams[1].next >= r.streams[1].ring.Written
}

// examine names places aside, since a file system may block.
func (r *rank) examine(table *symbols.Table) {
	d, code, words, abort := &r.death, r.page.Code(), cmp.Or(r.page.Traceback(), r.lastWords()), r.info.Fate.AbortAddress
	last, answer := d.last.ReturnAddress, make(chan wire.Death, 1)
	d.answer, d.examined, d.sent = answer, r.written()+1, false
	go func() {
		defer table.Trim()
		process, trace := table.Remembered(code), backtrace.Read(words)
		found := wire.Death{LastSite: process.CallSite(last), Exception: trace.Exception, Signal: trace.Signal}
		found.Stack, found.Site = process.Backtrace(trace)
		// An interpreter aborts from its own library, after it has printed where it was.
		if abort != 0 && trace.Exception == "" {
			found.Site, found.Stack = process.CallSite(abort), nil
		}
		answer <- found
	}()
}

// lastWords is the end of the stream that carries the rank's stderr, if that may leave the node.
func (r *rank) lastWords() string {
	which := r.errorStream()
	s := &r.streams[which-1]
	if s.withheld != "" {
		return ""
	}
	text, _, _ := r.page.ReadOutput(which, s.ring.Written-probe.LastWordsSize, make([]byte, probe.LastWordsSize)) // a corrupt page has none
	return string(text)
}

// errorStream is stdout for a rank whose two streams lead to one place.
func (r *rank) errorStream() wire.Stream {
	if r.streams[1].ring.Route == 0 && r.streams[0].ring.Captured {
		return wire.Stdout
	}
	return wire.Stderr
}

// describeDeath adds to a heartbeat that is taken at a time on the node's clock.
func (r *rank) describeDeath(beat *wire.Rank, threads []probe.Thread, at time.Duration) {
	d, fate := &r.death, r.info.Fate
	d.memoryMiB = cmp.Or(beat.RSSMiB, d.memoryMiB)
	if fate.At == 0 {
		return
	}
	for i, thread := range threads {
		if i == 0 || thread.Inside && !d.last.Inside {
			d.last = thread
		}
	}
	told := d.places
	told.Ago, told.Cause, told.EndedBy, told.Code, told.LinksMPI = at-fate.At, fate.Cause, fate.EndedBy, fate.AbortCode, fate.LinksMPI
	told.MemoryMiB, told.LimitMiB, told.LastCall, told.Inside = d.memoryMiB, uint32(fate.MemoryLimit>>20), d.last.LastCall, d.last.Inside || r.info.Torch.Failed
	told.Signal, told.Left, told.Message = cmp.Or(fate.Signal, told.Signal), r.info.Torch.Closed && !told.Inside, r.info.Torch.Message
	told.Outlived = fate.Outlived
	beat.Detail = cmp.Or(beat.Detail, &wire.Detail{})
	beat.Detail.Death = &told
}

// reportDeaths returns what to do once the frame that is being made is safe.
func (l *launch) reportDeaths(now time.Duration) (report func()) {
	var told []*rank
	var flags []*atomic.Bool
	for _, r := range l.ranks {
		if d := &r.death; d.at != 0 && d.at == r.info.Fate.At && !d.sent && !r.examining(now) && r.outputSent() {
			d.sent, told, flags = true, append(told, r), append(flags, d.reported)
		}
	}
	return func() {
		for i, r := range told {
			flags[i].Store(true)
			_ = r.page.Report() // it does not wait for long
		}
	}
}

// owesReport reports whether the rank's exit could get its collector killed before it is heard.
func (r *rank) owesReport() bool { return r.death.at != 0 && !r.death.reported.Load() }

// giveUpReports keeps dying ranks from waiting for a server that is away.
func (l *launch) giveUpReports() {
	for _, r := range l.ranks {
		if r.owesReport() {
			r.death.reported.Store(true)
			_ = r.page.Report() // it does not wait for long
		}
	}
}
