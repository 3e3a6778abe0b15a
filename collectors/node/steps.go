package node

import (
	"bytes"
	"regexp"
	"strconv"
	"time"

	"github.com/rankwatch/rankwatch/internal/wire"
)

const maxLineBytes = 1024

// steps is the application's own count of its progress, read from its output.
type steps struct {
	step  int64
	found bool
	at    time.Duration
}

// scan looks for the latest step in the lines that data completes. unfinished
// is the start of the first of them; scan returns that of the next.
func (s *steps) scan(pattern *regexp.Regexp, unfinished, data []byte, now time.Duration) []byte {
	// A carriage return ends a line too, for progress bars.
	const ends = "\n\r"
	last := bytes.LastIndexAny(data, ends)
	for end := last; end >= 0; {
		previous := bytes.LastIndexAny(data[:end], ends)
		line := data[previous+1 : end]
		if previous < 0 {
			line = extend(unfinished, line)
		}
		if s.match(pattern, line[:min(len(line), maxLineBytes)], now) {
			break
		}
		end = previous
	}
	if last >= 0 {
		unfinished = unfinished[:0]
	}
	return extend(unfinished, data[last+1:])
}

func extend(line, more []byte) []byte {
	return append(line, more[:min(len(more), maxLineBytes-len(line))]...)
}

func (s *steps) match(pattern *regexp.Regexp, line []byte, now time.Duration) bool {
	groups := pattern.FindSubmatch(line)
	if groups == nil {
		return false
	}
	step, err := strconv.ParseInt(string(groups[1]), 10, 64)
	if err != nil {
		return false
	}
	if !s.found || step != s.step {
		*s = steps{step: step, found: true, at: now}
	}
	return true
}

func (s *steps) describe(beat *wire.Rank, now time.Duration) {
	if s.found {
		beat.Step, beat.HasStep, beat.SinceStep = s.step, true, now-s.at
	}
}
