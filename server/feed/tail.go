package feed

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/loop"
	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	// lookEvery covers a lost wake-up.
	lookEvery = 10 * time.Second
	// pauseForEach reader spaces out the writes to them all, which then carry more events each.
	pauseForEach = 400 * time.Microsecond
)

// entry is an event as it is sent.
type entry struct {
	events.Event
	text []byte
}

// tail is the end of the log, read and encoded once for all readers that have caught up.
type tail struct {
	mutex   sync.Mutex
	last    int64
	entries []entry       // with no holes, up to last
	changed chan struct{} // closed when last does
}

// after returns the events that follow an id, or false if some are no longer here.
func (t *tail) after(id int64) (entries []entry, whole bool, changed <-chan struct{}) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	behind := max(t.last-id, 0)
	if behind > int64(len(t.entries)) {
		return nil, false, t.changed
	}
	return t.entries[len(t.entries)-int(behind):], true, t.changed
}

func (t *tail) set(last int64, entries []entry) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	close(t.changed)
	t.last, t.entries, t.changed = last, entries, make(chan struct{})
}

// Run follows the log for the readers until ctx ends.
func (f *Feed) Run(ctx context.Context) error {
	woken, unsubscribe := f.listener.Subscribe(postgres.EventsAppended)
	defer unsubscribe()
	loop.Run(ctx, f.log, "follow the events for the feed", woken, func(ctx context.Context) (time.Duration, error) {
		if f.Readers() == 0 {
			return lookEvery, nil
		}
		if err := f.follow(ctx); err != nil {
			return time.Second, err
		}
		loop.Wait(ctx, nil, time.Duration(f.Readers())*pauseForEach)
		return lookEvery, nil
	})
	return nil
}

// follow starts the tail afresh if it cannot go on from its last event. Readers then ask Postgres.
func (f *Feed) follow(ctx context.Context) error {
	t := &f.tail // which only this goroutine changes
	newest, err := f.events.LastEventID(ctx)
	if err != nil || newest == t.last {
		return err
	}
	if newest < t.last || newest-t.last > mostAtOnce {
		t.set(newest, nil)
		return nil
	}
	found, err := f.events.Events(ctx, auth.Principal{Role: auth.RoleViewer}, t.last, mostAtOnce)
	if err != nil {
		return err
	}
	if found.First != t.last+1 {
		t.set(newest, nil)
		return nil
	}
	added, err := f.encode(found.Events)
	if err == nil {
		t.set(found.Last, slices.Concat(t.entries[max(len(t.entries)-page, 0):], added))
	}
	return err
}

func (f *Feed) encode(found []events.Event) (entries []entry, err error) {
	entries = make([]entry, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		entries[i].Event = found[i]
		entries[i].text, err = json.Marshal(found[i].Linked(f.linkBase))
	}
	return entries, err
}
