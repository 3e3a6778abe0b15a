package cli

import (
	"strings"
	"time"

	"github.com/rankwatch/rankwatch/internal/configfile"
)

// duration is a flag that reads lengths of time as the config file does: with
// days, and never negative.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) Set(text string) error {
	parsed, err := configfile.ParseDuration(text)
	*d = duration(parsed)
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	text := time.Duration(*d).String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}
