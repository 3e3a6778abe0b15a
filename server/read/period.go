package read

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/internal/units"
)

// Period is from Since up to, and not with, Until. Either may be zero, for no bound.
type Period struct{ Since, Until time.Time }

// ParsePeriod reads the bounds as people write them. Either may be empty.
func ParsePeriod(since, until string) (p Period, err error) {
	now := time.Now()
	if p.Since, err = units.ParseMoment(since, now); err != nil {
		return p, api.Refuse(http.StatusUnprocessableEntity, "since: %v", err)
	}
	if p.Until, err = units.ParseMoment(until, now); err != nil {
		return p, api.Refuse(http.StatusUnprocessableEntity, "until: %v", err)
	}
	if until != "" && !p.Since.Before(p.Until) {
		return p, api.Refuse(http.StatusUnprocessableEntity, "since (%s) is not before until (%s)", since, until)
	}
	return p, nil
}

// add lets pass what went on at some time in the period. Its end is null while it goes on.
func (p Period) add(c *conditions, began, ended string) {
	addUnlessZero(c, fmt.Sprintf("(%[2]s IS NULL OR %[2]s >= @since AND (%[2]s > @since OR %[1]s = %[2]s))", began, ended), "since", p.Since)
	addUnlessZero(c, began+" < @until", "until", p.Until)
}
