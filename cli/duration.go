package cli

import (
	"time"

	"github.com/rankwatch/rankwatch/internal/units"
)

// duration is a flag that reads lengths of time as the config file does: with
// days, and never negative.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) Set(text string) error {
	parsed, err := units.ParseDuration(text)
	*d = duration(parsed)
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which help takes for no default
	}
	return units.FormatDuration(time.Duration(*d))
}
