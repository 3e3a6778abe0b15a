package steps

import (
	"cmp"
	"math"
	"time"
)

const (
	// Rises this far apart are separate arrivals. A list that is printed at once is one.
	arrivalsApart = 100 * time.Millisecond
	// rateWindow is the least time that a rate is taken over, once there is that much.
	rateWindow = time.Minute
	// closingLines that do not belong to the steps say that the program has moved on.
	closingLines = 3
)

// counter is the history of one number.
type counter struct {
	reading
	firstLine int
	roseAt    [3]int // the lines of its last rises, the latest first
	shape     uint64 // of the last

	rises, restarts int
	alike, even     int // rises in a line like the one before, and by as much
	increment       float64
	otherLines      int // since the last rise

	first, older, newer mark
	at, arrivedAt       time.Duration
	arrivals            int
	// setUp is how long the rank had run before its first value.
	setUp, longest time.Duration
}

type mark struct {
	value float64
	at    time.Duration
}

func newCounter(r reading, line int, now, setUp time.Duration) *counter {
	start := mark{r.value, now}
	return &counter{
		reading: r, firstLine: line, roseAt: [3]int{line, line, line},
		first: start, older: start, newer: start, at: now, arrivedAt: now, arrivals: 1, setUp: setUp,
	}
}

// take reports whether the number has moved.
func (c *counter) take(r reading, shape uint64, line int, now time.Duration) bool {
	increment, alike := r.value-c.value, shape == c.shape
	if c.reading, c.shape = r, shape; increment == 0 {
		return line == c.firstLine
	}
	here := mark{r.value, now}
	if increment < 0 {
		c.restarts++
		c.first, c.older, c.newer = here, here, here
	} else {
		c.rises++
		c.alike, c.even = c.alike+count(alike), c.even+count(increment == c.increment)
		c.increment = increment
	}
	// A burst's last value is the one that goes with its time.
	for _, m := range []*mark{&c.first, &c.older, &c.newer} {
		if m.at == now {
			*m = here
		}
	}
	if now-c.newer.at >= rateWindow {
		c.older, c.newer = c.newer, here
	}
	if now-c.arrivedAt >= arrivalsApart {
		c.arrivals, c.arrivedAt = c.arrivals+1, now
	}
	c.longest, c.at = max(c.longest, now-c.at), now
	c.roseAt, c.otherLines = [3]int{line, c.roseAt[0], c.roseAt[1]}, 0
	return true
}

func count(so bool) int {
	if so {
		return 1
	}
	return 0
}

// noteOtherLine takes a line that moved no counter, whose shape was last seen at a line.
func (c *counter) noteOtherLine(seenAt int, closing bool) {
	if seenAt < c.roseAt[2] {
		c.otherLines += max(1, closingLines*count(closing))
	}
}

func (c *counter) closed() bool {
	return c.otherLines >= closingLines || c.total > 0 && c.value >= c.total
}

// believed asks more of a number the less its name says.
func (c *counter) believed() bool {
	switch {
	case c.trust == given:
		return true
	case c.trust >= numbered:
		return c.alike >= 2 && (c.arrivals >= 3 || c.trust >= stepped && c.alike >= 4)
	case c.trust == unnamed && 2*c.even < c.rises:
		return false
	}
	return c.alike >= 4 && c.arrivals >= 5 && 8*c.restarts <= c.rises && !c.isClock()
}

// isClock tells a number that keeps pace with the time of day, in seconds or milliseconds.
func (c *counter) isClock() bool {
	seconds, risen := (c.at - c.first.at).Seconds(), c.value-c.first.value
	return min(math.Abs(risen-seconds), math.Abs(risen/1000-seconds)) < 0.4+seconds/50
}

func (c *counter) hasRhythm() bool { return c.rises >= 3 && !c.closed() }

func (c *counter) longestStep() time.Duration {
	if c.arrivals < 3 { // the next burst may be as long in coming as the first
		return max(c.longest, c.setUp)
	}
	return c.longest
}

func (c *counter) rate() float64 {
	if c.at-c.older.at < time.Second {
		return 0
	}
	return (c.value - c.older.value) / (c.at - c.older.at).Seconds()
}

// keepsUpWith reports whether it still counts, as the one that rose last does.
func (c *counter) keepsUpWith(latest *counter) bool {
	return c.roseAt[0] >= latest.roseAt[2] || !c.closed() && latest.at-c.at <= 3*c.longestStep()
}

func (c *counter) betterThan(other *counter) bool {
	return cmp.Or(cmp.Compare(c.trust, other.trust), other.restarts-c.restarts, other.firstLine-c.firstLine, cmp.Compare(c.key, other.key)) > 0
}

func (c *counter) worthLessThan(other *counter) bool {
	return cmp.Or(cmp.Compare(c.trust, other.trust), c.roseAt[0]-other.roseAt[0], cmp.Compare(c.key, other.key)) < 0
}
