package api

import (
	"fmt"
	"slices"
)

// RankState is what a cell of the grid shows. Its numbers are stored, and sent
// to the page, so they never change. In JSON it is a word.
type RankState uint8

// The states of a rank.
const (
	Missing RankState = iota
	Starting
	Running
	Stuck
	Waiting
	Silent
	Stopped
	Lost
	Exited
	Failed
)

var stateNames = [...]string{"missing", "starting", "running", "stuck", "waiting", "silent", "stopped", "lost", "exited", "failed"}

func (s RankState) String() string {
	if int(s) >= len(stateNames) {
		return "unknown"
	}
	return stateNames[s]
}

// MarshalText writes the state as its word.
func (s RankState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's word.
func (s *RankState) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a state of a rank", text)
	}
	*s = RankState(i)
	return nil
}
