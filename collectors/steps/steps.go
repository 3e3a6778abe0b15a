// Package steps finds an application's own count of its progress in its output: a number
// that keeps rising in lines of one shape. It is pure, and passes on numbers but no text.
//
// A line becomes tokens (tokens.go), those become readings of possible counters
// (readings.go), and each counter's history says whether to believe it (counter.go).
package steps

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const (
	maxLineBytes = 1024
	maxCounters  = 32
	maxShapes    = 256
)

// Finder follows one rank's output. Times are on any clock of the caller's.
type Finder struct {
	pattern *regexp.Regexp // nil to find the counter unaided
	started time.Duration

	// unfinished is the start of a line, by stream. The first is of stderr's text within stdout.
	unfinished [3][]byte
	// ahead has been read from stdio's buffer, and is still to come on stdout.
	ahead []byte

	lines    int
	shapes   map[uint64]int // the line at which each was last seen
	counters map[uint64]*counter
	reader   reader
}

// New returns a finder. A pattern's one group is the step, and then nothing else is.
func New(pattern *regexp.Regexp, now time.Duration) *Finder {
	return &Finder{pattern: pattern, started: now, shapes: map[uint64]int{}, counters: map[uint64]*counter{}}
}

// Write takes the next bytes of a stream.
func (f *Finder) Write(stream wire.Stream, data []byte, now time.Duration) {
	if stream == wire.Stdout && len(f.ahead) > 0 {
		// What comes before them is stderr's, where the two are one.
		const enough = 64
		other, _, found := bytes.Cut(data, f.ahead[:min(len(f.ahead), len(data), enough)])
		f.feed(0, other, now)
		if !found {
			return
		}
		known := data[len(other):]
		n := min(len(known), len(f.ahead))
		data, f.ahead = known[n:], f.ahead[n:]
	}
	f.feed(stream, data, now)
}

// Skip notes that bytes of a stream were lost.
func (f *Finder) Skip(stream wire.Stream) { f.unfinished[stream], f.ahead = nil, nil }

// Peek takes all that stdio holds for stdout, once all that it has flushed has been written here.
func (f *Finder) Peek(buffered []byte, now time.Duration) {
	news, follows := bytes.CutPrefix(buffered, f.ahead)
	if !follows { // it was flushed to where we do not see, perhaps within a line
		f.unfinished[wire.Stdout] = nil
		_, news, _ = bytes.Cut(buffered, []byte("\n"))
	}
	f.ahead = buffered
	f.feed(wire.Stdout, news, now)
}

func (f *Finder) feed(stream wire.Stream, data []byte, now time.Duration) {
	held := &f.unfinished[stream]
	extend := func(more []byte) []byte { return append(*held, more[:min(len(more), maxLineBytes-len(*held))]...) }
	// A carriage return ends a line too, for progress bars.
	for end := bytes.IndexAny(data, "\n\r"); end >= 0; end = bytes.IndexAny(data, "\n\r") {
		*held = extend(data[:end])
		f.line(*held, now)
		*held, data = (*held)[:0], data[end+1:]
	}
	// A bar is ended only by the next one.
	if *held = extend(data); bytes.HasSuffix(*held, []byte("]")) && bytes.Contains(*held, []byte("%|")) {
		f.line(*held, now)
		*held = (*held)[:0]
	}
}

func (f *Finder) line(text []byte, now time.Duration) {
	l := f.reader.read(text)
	if f.pattern != nil {
		l.readings = f.matched(text, l.readings[:0])
	}
	f.lines++
	rose := false
	for _, r := range l.readings {
		if c := f.counter(r, now); c != nil {
			rose = c.take(r, l.shape, f.lines, now) || rose
		}
	}
	if !rose && !l.troubled {
		seenAt := f.shapes[l.shape]
		for _, c := range f.counters {
			c.noteOtherLine(seenAt, l.closing)
		}
	}
	if len(f.shapes) == maxShapes {
		f.forgetShapes()
	}
	f.shapes[l.shape] = f.lines
}

func (f *Finder) matched(text []byte, readings []reading) []reading {
	groups := f.pattern.FindSubmatch(text)
	if groups == nil {
		return readings
	}
	value, err := strconv.ParseFloat(string(groups[1]), 64)
	if err != nil || !(math.Abs(value) < largestValue) {
		return readings
	}
	return append(readings, reading{name: name{trust: given}, value: value})
}

// forgetShapes keeps the half that was seen last.
func (f *Finder) forgetShapes() {
	for shape, seenAt := range f.shapes {
		if seenAt < f.lines-maxShapes/2 {
			delete(f.shapes, shape)
		}
	}
}

// counter finds or makes the counter of a reading. It takes the place of the one that
// has been still for longest of those not believed, and is nil if there is none.
func (f *Finder) counter(r reading, now time.Duration) *counter {
	if c := f.counters[r.key]; c != nil {
		return c
	}
	if len(f.counters) == maxCounters {
		var oldest *counter
		for _, c := range f.counters {
			if (!c.believed() || c.closed()) && (oldest == nil || c.worthLessThan(oldest)) {
				oldest = c
			}
		}
		if oldest == nil {
			return nil
		}
		delete(f.counters, oldest.key)
	}
	f.counters[r.key] = newCounter(r, f.lines, now, now-f.started)
	return f.counters[r.key]
}

// Counter returns the count as it stands. It is zero if none has been found.
func (f *Finder) Counter(now time.Duration) wire.Counter {
	var best, latest *counter
	var counting []*counter
	for _, c := range f.counters {
		if c.believed() && !f.isInner(c) {
			counting = append(counting, c)
			if latest == nil || c.roseAt[0] > latest.roseAt[0] {
				latest = c
			}
		}
	}
	for _, c := range counting {
		if (c == latest || c.keepsUpWith(latest)) && (best == nil || c.betterThan(best)) {
			best = c
		}
	}
	if best == nil {
		return wire.Counter{}
	}
	whole, fraction := math.Modf(best.value)
	found := wire.Counter{
		HasStep: true, Step: int64(whole), Fraction: fraction, SinceStep: now - latest.at,
		Unit: best.unit, Total: best.total, PerSecond: best.rate(),
	}
	if best.restarts > 0 {
		found.Total = 0 // it may well start again
	}
	if best.hasRhythm() {
		found.LongestStep = max(best.longestStep(), wire.Resolution)
	}
	return found
}

// isInner tells a counter that starts again within the steps of another, as a solver's iterations do.
func (f *Finder) isInner(c *counter) bool {
	for _, outer := range f.counters {
		if outer.restarts < c.restarts && outer.trust >= c.trust && outer.roseAt[0] > c.firstLine && outer.believed() && !outer.closed() {
			return true
		}
	}
	return false
}
