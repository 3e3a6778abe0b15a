package feed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
)

const (
	fromNow = -1
	page    = 500
	// mostAtOnce is how far the tail can fall behind and still go on.
	mostAtOnce = 10 * page
)

type reader struct {
	*Feed
	conn      *websocket.Conn
	socket    *corkedConn // under conn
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
	beat := time.NewTicker(rd.Patience / 3)
	defer beat.Stop()
	if rd.ahead {
		if err := rd.sendExpired("The cursor is ahead of this server's log, which may have been restored from a backup."); err != nil {
			return err
		}
	}
	// The tail may be old at first: it is not kept up while there is no reader.
	for first := true; ; first = false {
		entries, whole, changed := rd.tail.after(rd.after)
		var err error
		if whole && !first {
			err = rd.sendAll(entries)
		} else {
			err = rd.catchUp(ctx)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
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
		entries, err := rd.encode(found.Events)
		if err == nil {
			err = rd.sendAll(entries)
		}
		if err != nil {
			return err
		}
		rd.after, rd.replayAll = found.Last, false
		if found.Last-found.First+1 < page {
			return nil
		}
	}
}

// sendAll moves the cursor past entries, and sends those that are for this reader.
func (rd *reader) sendAll(entries []entry) (err error) {
	rd.socket.cork()
	for i := 0; i < len(entries) && err == nil; i++ {
		e := &entries[i]
		if rd.after, rd.replayAll = e.ID, false; rd.who.MaySee(e.Job.User, e.Job.Account, e.Job.ID) && rd.filter.Passes(e.Event) {
			err = rd.send(e.text)
		}
	}
	return cmp.Or(err, rd.socket.uncork())
}

func (rd *reader) sendExpired(why string) error {
	text, err := json.Marshal(events.Event{
		ID: rd.after, Type: events.CursorExpired, At: time.Now().UTC(), Severity: events.Warning,
		Text: why + " Read /api/v1/incidents for the present state.",
	})
	if err != nil {
		return err
	}
	return rd.send(text)
}

func (rd *reader) send(text []byte) error {
	if err := rd.conn.SetWriteDeadline(time.Now().Add(rd.Patience)); err != nil {
		return err
	}
	return rd.conn.WriteMessage(websocket.TextMessage, text)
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
