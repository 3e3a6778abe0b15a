package read

import (
	"context"
	"slices"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
)

// EventPage is a stretch of the event log.
type EventPage struct {
	Events []events.Event // those that the caller may see
	// First and Last are the ids at its ends, or 0 if it is empty. Ids have no holes.
	First, Last int64
}

// Events reads up to limit events that follow the given id.
func (r *Reader) Events(ctx context.Context, who auth.Principal, after int64, limit int) (EventPage, error) {
	found, err := events.After(ctx, r.db, after, limit)
	if len(found) == 0 {
		return EventPage{}, err
	}
	page := EventPage{First: found[0].ID, Last: found[len(found)-1].ID}
	page.Events = slices.DeleteFunc(found, func(e events.Event) bool { return !who.MaySee(e.Job.User, e.Job.Account, e.Job.ID) })
	return page, nil
}

// LastEventID is the id of the newest event, or 0. It tells nothing of any job.
func (r *Reader) LastEventID(ctx context.Context) (int64, error) { return events.LastID(ctx, r.db) }
