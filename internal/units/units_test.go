package units

import (
	"testing"
	"time"
)

func TestLengthsOfTime(t *testing.T) {
	for d, want := range map[time.Duration][2]string{
		-time.Second:                  {"0 s", "0s"},
		41 * time.Second:              {"41 s", "41s"},
		90 * time.Second:              {"90 s", "1m30s"},
		192 * time.Second:             {"3 min", "3m12s"},
		62 * time.Minute:              {"1 h 2 min", "1h02m"},
		52*time.Hour + 59*time.Minute: {"2 d 4 h", "2d04h"},
	} {
		if got := [2]string{Span(d), Terse(d)}; got != want {
			t.Errorf("%s is %q, want %q", d, got, want)
		}
	}
}

func TestSettingsOfTime(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0d": 0, "1.5s": 1500 * time.Millisecond, "+90s": 90 * time.Second, "30m1h": 90 * time.Minute,
		"2000us": 2 * time.Millisecond, "007d": 7 * Day, "106751d": 106751 * Day,
	} {
		got, err := ParseDuration(text)
		if again, _ := ParseDuration(FormatDuration(got)); err != nil || got != want || again != want {
			t.Errorf("%q is %s, and %s once written, %v; want %s", text, got, again, err, want)
		}
	}
	for _, text := range []string{"", "30", "-5s", "-1d", "1.5d", "106752d", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q is taken for %s", text, got)
		}
	}
}
