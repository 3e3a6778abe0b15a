package configfile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a length of time that is not negative: one of Go's, such
// as 90s or 1h30m, or whole days, such as 30d.
func ParseDuration(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(number, 10, 32)
		if err == nil && days <= math.MaxInt64/uint64(day) {
			return time.Duration(days) * day, nil
		}
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("expected a length of time such as 30s, 10m, 12h or 7d, not %q", text)
	}
	return duration, nil
}
