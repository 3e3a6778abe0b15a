package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/postgres"
)

const (
	fromNow = -1
	page    = 500
)

type reader struct {
	*Feed
	conn      *websocket.Conn
	who       auth.Principal
	filter    events.Filter
	after     int64
	replayAll bool // it asked for all that is kept, so it has missed nothing
	ahead     bool // its cursor was beyond the log, as after a restored backup
}

// place settles where in the log the reader starts.
func (rd *reader) place(ctx context.Context) error {
	last, err := rd.events.LastEventID(ctx)
	rd.ahead = rd.after > last
	if rd.after == fromNow || rd.ahead {
		rd.after = last
	}
	return err
}

func (rd *reader) stream(ctx context.Context) error {
	woken, unsubscribe := rd.listener.Subscribe(postgres.EventsAppended)
	defer unsubscribe()
	// The ping's beat also covers a lost wake-up.
	beat := time.NewTicker(rd.Patience / 3)
	defer beat.Stop()
	if rd.ahead {
		if err := rd.sendExpired("The cursor is ahead of this server's log, which may have been restored from a backup."); err != nil {
			return err
		}
	}
	for {
		if err := rd.catchUp(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-woken:
		case <-beat.C:
			if err := rd.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(rd.Patience)); err != nil {
				return err
			}
		}
	}
}

func (rd *reader) catchUp(ctx context.Context) error {
	for {
		found, err := rd.events.Events(ctx, rd.who, rd.after, page)
		if err != nil || found.Last == 0 {
			return err
		}
		if next := rd.after + 1; found.First > next && !rd.replayAll {
			rd.after = found.First - 1
			if err := rd.sendExpired(fmt.Sprintf("Events %d to %d are no longer kept.", next, rd.after)); err != nil {
				return err
			}
		}
		rd.after, rd.replayAll = found.Last, false
		for _, event := range found.Events {
			if !rd.filter.Passes(event) {
				continue
			}
			if err := rd.send(event.Linked(rd.linkBase)); err != nil {
				return err
			}
		}
		if found.Last-found.First+1 < page {
			return nil
		}
	}
}

func (rd *reader) sendExpired(why string) error {
	return rd.send(events.Event{
		ID: rd.after, Type: events.CursorExpired, At: time.Now().UTC(), Severity: events.Warning,
		Text: why + " Read /api/v1/incidents for the present state.",
	})
}

func (rd *reader) send(event events.Event) error {
	if err := rd.conn.SetWriteDeadline(time.Now().Add(rd.Patience)); err != nil {
		return err
	}
	return rd.conn.WriteJSON(event)
}

// awaitHangUp reads, as a websocket must to see pongs, until the other end goes or falls silent.
func (rd *reader) awaitHangUp(then func()) {
	defer then()
	extend := func(string) error { return rd.conn.SetReadDeadline(time.Now().Add(2 * rd.Patience)) }
	rd.conn.SetPongHandler(extend)
	rd.conn.SetReadLimit(1 << 10)
	for err := extend(""); err == nil; {
		_, _, err = rd.conn.ReadMessage()
	}
}

func (rd *reader) sayGoodbye() {
	message := websocket.FormatCloseMessage(websocket.CloseGoingAway, "connect again with after= the last id")
	_ = rd.conn.WriteControl(websocket.CloseMessage, message, time.Now().Add(time.Second)) // it may have gone already
}
