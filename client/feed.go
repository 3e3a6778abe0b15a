package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/api"
)

// feedSilence is how long a feed may say nothing, not even ping, before it counts as lost.
const feedSilence = time.Minute

// Event is one event of the feed. JSON is all of it, as the server sent it.
type Event struct {
	ID       int64     `json:"id"`
	Type     string    `json:"type"`
	At       time.Time `json:"at"`
	Severity string    `json:"severity"`
	Text     string    `json:"text"`
	URL      string    `json:"url"`
	JSON     []byte    `json:"-"`
}

// Follow hands each event of the feed to handle, once and in order, until ctx
// ends, handle fails or the server refuses. The query is the feed's: after, user,
// cluster, partition, severity. When the connection is lost, Follow tells lost,
// connects again and resumes.
func (c *Client) Follow(ctx context.Context, query url.Values, handle func(Event) error, lost func(error)) error {
	cursor := url.Values{}
	maps.Copy(cursor, query)
	delay := backoff.NewExponentialBackOff()
	delay.MaxInterval = 10 * time.Second
	_, err := backoff.Retry(ctx, func() (any, error) {
		conn, err := c.dialFeed(ctx, cursor)
		if err != nil {
			return nil, err
		}
		delay.Reset()
		return nil, readFeed(ctx, conn, cursor, handle)
	}, backoff.WithBackOff(delay), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) { lost(err) }))
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// dialFeed connects, and notes in cursor where a feed with no "after" began.
func (c *Client) dialFeed(ctx context.Context, cursor url.Values) (*websocket.Conn, error) {
	dialer := websocket.Dialer{TLSClientConfig: c.Endpoint.TLS, HandshakeTimeout: 30 * time.Second}
	address := "ws" + strings.TrimPrefix(c.Endpoint.URL, "http") + api.Root + "/feed?" + cursor.Encode()
	conn, response, err := dialer.DialContext(ctx, address, c.Header(ctx))
	if response == nil {
		return nil, fmt.Errorf("reach the server at %s: %w", c.Endpoint.URL, err)
	}
	defer response.Body.Close()
	if err != nil {
		if err = c.ReadError(response); response.StatusCode < http.StatusInternalServerError {
			err = backoff.Permanent(err)
		}
		return nil, err
	}
	if !cursor.Has("after") {
		cursor.Set("after", response.Header.Get("Rankwatch-After"))
	}
	return conn, nil
}

func readFeed(ctx context.Context, conn *websocket.Conn, cursor url.Values, handle func(Event) error) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	extend := func() error { return conn.SetReadDeadline(time.Now().Add(feedSilence)) }
	pong := conn.PingHandler()
	conn.SetPingHandler(func(data string) error { return errors.Join(extend(), pong(data)) })
	for {
		var event Event
		err := extend()
		if err == nil {
			_, event.JSON, err = conn.ReadMessage()
		}
		if err != nil {
			return fmt.Errorf("read the feed: %w", err)
		}
		if err := json.Unmarshal(event.JSON, &event); err != nil {
			return backoff.Permanent(fmt.Errorf("read an event: %w", err))
		}
		if err := handle(event); err != nil {
			return backoff.Permanent(err)
		}
		cursor.Set("after", strconv.FormatInt(event.ID, 10))
	}
}
