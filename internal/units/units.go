// Package units reads and writes lengths of time and sizes as people do.
package units

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
)

// Day is the largest unit of time.
const Day = 24 * time.Hour

// ParseDuration reads a length of time that is not negative: one of Go's, such as
// 1.5s or 1h30m, or one of Prometheus's, which has days, such as 30d.
func ParseDuration(text string) (time.Duration, error) {
	if d, err := model.ParseDuration(text); err == nil {
		return time.Duration(d), nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("expected a length of time such as 30s, 10m, 12h or 7d, not %q", text)
	}
	return d, nil
}

// ParseMoment reads a time with its zone, the start of a day or a month in UTC, or how long before now. Empty text is the zero time.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, "2006-01"} {
		if moment, err := time.Parse(layout, text); err == nil && moment.Year() > 1 {
			return moment, nil
		}
	}
	ago, err := ParseDuration(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("expected a time such as 2030-01-31, 2030-01, 2030-01-31T12:00:00Z or 30d, not %q", text)
	}
	return now.Add(-ago), nil
}

// FormatDuration writes a length of time, to the millisecond, as a setting gives it: "10m", "2d".
func FormatDuration(d time.Duration) string { return model.Duration(d).String() }

// Seconds is the length of time that JSON gives as a number.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Span is a length of time for a sentence or a page: "41 s", "3 min", "2 d 4 h".
func Span(d time.Duration) string {
	if d = max(d, 0).Round(time.Second); d < 2*time.Minute {
		return fmt.Sprintf("%d s", d/time.Second)
	}
	return split(d, "%[1]d min", "%d h %d min", "%d d %d h")
}

// Terse is a length of time for a terminal's column: "41s", "3m12s", "2d04h".
func Terse(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	}
	return split(d, "%dm%02ds", "%dh%02dm", "%dd%02dh")
}

// split gives d's two largest units to the format for the larger.
func split(d time.Duration, minutes, hours, days string) string {
	format, large, small := days, Day, time.Hour
	if d < time.Hour {
		format, large, small = minutes, time.Minute, time.Second
	} else if d < Day {
		format, large, small = hours, time.Hour, time.Minute
	}
	return fmt.Sprintf(format, d/large, d%large/small)
}

// Size is a number of bytes, which settings give as "256MB" or "2GiB".
type Size int64

// The decimal units.
const (
	MB Size = 1000 * 1000
	GB Size = 1000 * MB
)

func (s Size) String() string { return humanize.Bytes(uint64(s)) }

// UnmarshalText reads a number with or without a unit.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64/2 {
		return fmt.Errorf("%q is not a size such as 256MB or 2GiB", text)
	}
	*s = Size(n)
	return nil
}

// Mebibytes is "1.5 GiB".
func Mebibytes(n uint32) string { return humanize.IBytes(uint64(n) << 20) }
