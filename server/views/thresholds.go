package views

import (
	"errors"
	"time"
)

// The thresholds of a server that is told none.
const (
	defaultStallAfter = 30 * time.Second
	defaultHungAfter  = 10 * time.Minute
)

// Thresholds say when a job that sets none of its own counts as stalled and as hung.
type Thresholds struct {
	StallAfter time.Duration `yaml:"stall_after"`
	HungAfter  time.Duration `yaml:"hung_after"`
}

// Validate refuses thresholds that heartbeats a second apart cannot serve.
func (t Thresholds) Validate() error {
	if t.StallAfter != 0 && t.StallAfter < time.Second {
		return errors.New("stall_after must be at least 1s")
	}
	if t.HungAfter < 0 {
		return errors.New("hung_after must not be negative")
	}
	return nil
}
