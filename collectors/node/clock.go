package node

import (
	"time"

	"github.com/rankwatch/rankwatch/collectors/spool"
)

// longestGap is the most that can pass between two readings of the clock unless
// the collector was suspended, which mostly means that its ranks were too.
const longestGap = 2 * time.Second

// clock measures the time for which the collector has been watching.
type clock struct {
	watched time.Duration
	last    time.Duration
}

func (c *clock) read() time.Duration { return c.advance(spool.Now()) }

func (c *clock) advance(monotonic time.Duration) time.Duration {
	gap := monotonic - c.last
	if gap > longestGap {
		gap = tick
	}
	c.watched, c.last = c.watched+gap, monotonic
	return c.watched
}
