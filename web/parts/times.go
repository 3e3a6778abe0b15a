package parts

import (
	"cmp"
	"context"
	"time"
)

type zoneKey struct{}

// WithZone makes all that is drawn under the context show its times in the reader's zone.
func WithZone(ctx context.Context, zone *time.Location) context.Context {
	return context.WithValue(ctx, zoneKey{}, zone)
}

// Local is a time in the reader's zone, or in the server's if that is not known.
func Local(ctx context.Context, t time.Time) time.Time {
	zone, _ := ctx.Value(zoneKey{}).(*time.Location)
	return t.In(cmp.Or(zone, time.Local))
}

// Moment is a date and time, with its zone.
func Moment(ctx context.Context, t time.Time) string {
	return Local(ctx, t).Format("2006-01-02 15:04:05 MST")
}

// Clock is a time of day.
func Clock(ctx context.Context, t time.Time) string { return Local(ctx, t).Format(time.TimeOnly) }
