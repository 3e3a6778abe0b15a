package units

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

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
