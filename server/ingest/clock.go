package ingest

import (
	"sync/atomic"
	"time"
)

// maxBacklog is the greatest age that a collector can give to what it sends.
const maxBacklog = 24 * time.Hour

// clock is the database's clock, which all servers share, kept as an offset
// from our own.
type clock struct{ offset atomic.Int64 }

// set takes a reading that the database made between asked and answered. It
// moves the clock only as far as that proves it wrong, so with the database on
// this machine the offset stays zero.
func (c *clock) set(asked, reading, answered time.Time) {
	least, most := reading.Sub(answered), reading.Sub(asked)
	c.offset.Store(min(max(c.offset.Load(), int64(least)), int64(most)))
}

func (c *clock) now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// dating turns a collector's clock into ours. A node's time of day plays no part.
type dating struct {
	arrived time.Time
	sent    time.Duration // on the collector's clock
}

func (d dating) of(at time.Duration) time.Time {
	return d.arrived.Add(-min(max(d.sent-at, 0), maxBacklog))
}
