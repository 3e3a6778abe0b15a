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
