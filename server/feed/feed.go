// Package feed streams the event log over websockets. Each reader has its own cursor, so
// it can resume on any server, and a slow one holds up nobody. One that is behind reads
// Postgres, and the others share what was read once (tail.go).
package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/problem"
	"github.com/rankwatch/rankwatch/server/read"
	"github.com/rankwatch/rankwatch/server/share"
)

const (
	// Path is the feed's route.
	Path = "/api/v1/feed"
	// CursorHeader is in the answer to the handshake: the id that the feed starts
	// after. A reader that loses the connection before any event resumes from it.
	CursorHeader = "Rankwatch-After"

	// Users share userSeats, and the site's own roles have siteSeats beside them.
	siteSeats, userSeats, seatsOfEach = 1000, 1000, 50
)

// Feed serves the websocket.
type Feed struct {
	events      *read.Reader
	guard       *auth.Authenticator
	listener    *postgres.Listener
	linkBase    string
	log         *slog.Logger
	site, users *share.Pool // of seats
	tail        tail

	// Patience is how long a reader may take to accept an event or answer a ping.
	Patience time.Duration
}

// New returns a feed whose events link to the server at linkBase. It streams once Run is running.
func New(reader *read.Reader, guard *auth.Authenticator, listener *postgres.Listener, linkBase string, log *slog.Logger) *Feed {
	return &Feed{
		events: reader, guard: guard, listener: listener, linkBase: linkBase, log: log,
		site: share.New(siteSeats, 0), users: share.New(userSeats, seatsOfEach), tail: tail{changed: make(chan struct{})},
		Patience: 30 * time.Second,
	}
}

// Mount adds the route.
func (f *Feed) Mount(router chi.Router) {
	router.With(f.guard.Require(auth.ReadJobs)).Get(Path, f.serve)
}

// Readers is how many are connected.
func (f *Feed) Readers() int { return int(f.site.Taken() + f.users.Taken()) }

func (f *Feed) serve(w http.ResponseWriter, r *http.Request) {
	rd, err := f.newReader(r)
	if err != nil {
		problem.Write(w, http.StatusBadRequest, err.Error())
		return
	}
	seats := f.users
	if rd.who.SeesAll() {
		seats = f.site
	}
	leave, err := seats.Take(rd.who.Owner(), 1)
	switch {
	case errors.Is(err, share.ErrOverShare):
		problem.Write(w, http.StatusTooManyRequests, fmt.Sprintf("too many readers of the feed: the limit is %d for each user", seatsOfEach))
		return
	case err != nil:
		problem.Write(w, http.StatusServiceUnavailable, fmt.Sprintf("this server already has %d readers of the feed", f.Readers()))
		return
	}
	defer leave()
	if err := rd.place(r.Context()); err != nil {
		f.log.Error("open the feed", "error", err)
		problem.Write(w, http.StatusServiceUnavailable, "the database does not answer")
		return
	}
	upgrader := websocket.Upgrader{
		CheckOrigin: f.guard.CheckOrigin,
		Error: func(w http.ResponseWriter, _ *http.Request, status int, reason error) {
			problem.Write(w, status, reason.Error())
		},
	}
	response := &corkable{ResponseWriter: w}
	rd.socket = &response.conn
	if rd.conn, err = upgrader.Upgrade(response, r, http.Header{CursorHeader: {strconv.FormatInt(rd.after, 10)}}); err != nil {
		return // Upgrade has answered
	}
	defer rd.conn.Close()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go rd.awaitHangUp(cancel)
	if err := rd.stream(ctx); err != nil && ctx.Err() == nil {
		f.log.Warn("drop a reader of the feed", "reader", rd.who.Name(), "error", err)
	}
	rd.sayGoodbye()
}

func (f *Feed) newReader(r *http.Request) (*reader, error) {
	query := r.URL.Query()
	rd := &reader{Feed: f, who: auth.From(r.Context()), after: fromNow, filter: events.Filter{
		Users: list(query, "user"), Clusters: list(query, "cluster"), Partitions: list(query, "partition"),
		Severity: events.Severity(query.Get("severity")),
	}}
	if text := query.Get("after"); text != "" {
		after, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return nil, fmt.Errorf("after=%q is not an event id: give the last one that you saw, or 0 for all", text)
		}
		rd.after, rd.replayAll = int64(after), after == 0
	}
	return rd, rd.filter.Validate()
}

// list reads a parameter that may be repeated, or hold several values with commas.
func list(query url.Values, name string) []string {
	return strings.FieldsFunc(strings.Join(query[name], ","), func(r rune) bool { return r == ',' })
}
