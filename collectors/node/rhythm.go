package node

import (
	"math"
	"time"
)

// rhythm spaces samples at random. Even ones would find a program whose steps take
// as long as the interval, or a simple part of it, at the same point of each.
type rhythm struct {
	drift float64 // in intervals
}

// gap turns a random number below 1 into half an interval to one and a half. The gaps never add
// up to more than an interval's drift, since the server takes a count of frames for a time.
func (r *rhythm) gap(interval time.Duration, random float64) time.Duration {
	shift := random - 0.5
	if math.Abs(r.drift+shift) > 1 {
		shift = 0
	}
	r.drift += shift
	return time.Duration((1 + shift) * float64(interval))
}
