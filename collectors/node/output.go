package node

import (
	"time"

	"github.com/rankwatch/rankwatch/collectors/probe"
	"github.com/rankwatch/rankwatch/collectors/redact"
	"github.com/rankwatch/rankwatch/collectors/spool"
	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	// passBytes is how much output one pass copies, from all ranks together.
	passBytes = 1 << 20
	// A rank with this much waiting is printing fast enough to overrun its ring.
	floodBytes = probe.RingSize / 16
)

// stream is how far the collector has come with a rank's stdout or stderr.
type stream struct {
	ring     probe.Ring
	next     int64 // in the ring
	base     int64 // what earlier holders of the rank wrote
	lastSent bool

	withheld    string // why none of it is sent, if so
	scanner     redact.Scanner
	binaryParts bool
	sent        bool // some of it has been
}

func (s *stream) drained() bool {
	return s.next >= s.ring.Written && (s.lastSent || !s.ring.Closed)
}

func (r *rank) readRings() {
	if r.page == nil || r.corrupt || r.streams[0].ring.Closed && r.outputEnded() {
		return
	}
	stdout, stderr, err := r.page.Rings()
	if err != nil {
		r.corrupt, r.note = true, noteCorrupt
		return
	}
	r.streams[0].ring, r.streams[1].ring = stdout, stderr
}

func (r *rank) written() int64 { return r.streams[0].ring.Written + r.streams[1].ring.Written }

// outputEnded reports whether the rings will get no more.
func (r *rank) outputEnded() bool {
	open := func(s stream) bool { return s.ring.Captured && !s.ring.Closed }
	// With no rings to tell, a script around the rank's program may yet run another.
	first := r.streams[0].ring
	wrapped := (!first.Captured || first.Route == probe.SharedFile) && r.info.PID != r.info.ClaimerPID && !r.info.Lingering
	return r.finished || r.corrupt || !open(r.streams[0]) && !open(r.streams[1]) && !wrapped
}

func (r *rank) drained() bool {
	return r.beat.State.Gone() && r.outputEnded() && (r.corrupt || r.streams[0].drained() && r.streams[1].drained())
}

// sendOutput queues what the ranks have printed. It starts with another rank
// each time, so that one that floods cannot shut the others out.
func (c *Collector) sendOutput(now time.Duration) {
	room := int64(passBytes)
	c.turn++
	for i := range c.launches {
		l := c.launches[(i+c.turn)%len(c.launches)]
		var copied outputCopy
		for j := range l.ranks {
			r := l.ranks[(j+c.turn)%len(l.ranks)]
			for k := range r.streams {
				s := &r.streams[k]
				if s.ring.Written-s.next > min(floodBytes, room) {
					c.quickUntil = max(c.quickUntil, now+tick)
				}
				if r.announced && !r.corrupt && !s.drained() && room > 0 {
					room -= copied.from(l, r, wire.Stream(k+1), room, now)
				}
			}
		}
		part := wire.Batch{Output: copied.chunks}
		// The launch's last frame may have gone already.
		if copied.noted {
			l.roster.OutputNote = l.outputNote()
			part.Rosters = []wire.Roster{l.roster}
		}
		if len(part.Output)+len(part.Rosters) > 0 {
			l.unsafe.Add(1)
			c.spool.Add(part, func() {
				copied.commit()
				l.unsafe.Add(-1)
			})
		} else {
			copied.commit()
		}
	}
}

// outputCopy is the output of one launch in one pass.
type outputCopy struct {
	chunks []wire.Chunk
	marks  []mark
	noted  bool // some was found to be binary
}

// mark is how far a ring may be freed once the output is safe.
type mark struct {
	page   *page
	stream wire.Stream
	offset int64
}

// from copies up to room bytes of one stream, and returns how many.
func (c *outputCopy) from(l *launch, r *rank, which wire.Stream, room int64, now time.Duration) int64 {
	s := &r.streams[which-1]
	data, start, err := r.page.ReadOutput(which, s.next, make([]byte, min(max(s.ring.Written-s.next, 0), room)))
	if err != nil {
		r.corrupt, r.note = true, noteCorrupt
		return 0
	}
	if start != s.next {
		r.steps.Skip(which)
	}
	s.next = start + int64(len(data))
	s.lastSent = s.ring.Closed && s.next >= s.ring.Written
	if s.withheld != whyBinary || l.progress != nil {
		r.steps.Write(which, data, now)
	}
	note := s.note()
	c.chunks = append(c.chunks, r.sendable(wire.Chunk{
		Launch: l.key, Rank: r.number, Stream: which,
		Offset: s.base + start, At: spool.Now(), Data: data, Last: s.lastSent,
	})...)
	c.noted = c.noted || s.note() != note
	c.marks = append(c.marks, mark{r.page, which, s.next})
	return int64(len(data))
}

func (c *outputCopy) commit() {
	for _, m := range c.marks {
		_ = m.page.Commit(m.stream, m.offset) // the page may have been removed
	}
	*c = outputCopy{}
}
