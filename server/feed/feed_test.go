package feed_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/auth"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
	"github.com/rankwatch/rankwatch/server/feed"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
	"github.com/rankwatch/rankwatch/server/read"
)

const admin = "an-admin-token-for-tests"

type replica struct {
	*feed.Feed
	guard *auth.Authenticator
	url   string
}

func start(t *testing.T, db *pgxpool.Pool) replica {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	guard, err := auth.New(t.Context(), db, auth.Config{AdminToken: admin}, log)
	if err != nil {
		t.Fatal(err)
	}
	listener := postgres.NewListener(db)
	go listener.Run(t.Context()) //nolint:errcheck // it only ever returns nil
	f, router := feed.New(read.New(db, nil), guard, listener, "https://watch.example/rw", log), chi.NewRouter()
	f.Mount(router)
	go f.Run(t.Context()) //nolint:errcheck // likewise
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	return replica{f, guard, server.URL + feed.Path}
}

func (r replica) dial(t *testing.T, token, query string) (*websocket.Conn, int) {
	t.Helper()
	conn, response, err := websocket.Dial(t.Context(), r.url+query, &websocket.DialOptions{ //nolint:bodyclose // Dial closes it
		HTTPHeader: http.Header{"Authorization": {"Bearer " + token}},
	})
	if response == nil {
		t.Fatal(err)
	}
	if conn != nil {
		conn.SetReadLimit(-1)
		t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return conn, response.StatusCode
}

func userToken(t *testing.T, r replica, user string) string {
	t.Helper()
	_, token, err := r.guard.CreateToken(t.Context(), auth.Principal{Role: auth.RoleAdmin}, api.TokenRequest{Name: user, User: user})
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func receive(t *testing.T, conn *websocket.Conn, n int) []events.Event {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	got := make([]events.Event, n)
	for i := range got {
		if err := wsjson.Read(ctx, conn, &got[i]); err != nil {
			t.Fatalf("event %d of %d: %v", i+1, n, err)
		}
	}
	return got
}

func TestAReaderMissesNothingAcrossReplicasAndRacingCommits(t *testing.T) {
	db := pgtest.New(t)
	first, second := start(t, db), start(t, db)
	conn, _ := first.dial(t, admin, "")

	const writers, each = 6, 15
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			for i := range each {
				err := pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
					eventstest.Open(t, tx, eventstest.Incident{})
					_, err := tx.Exec(t.Context(), `SELECT pg_sleep($1)`, float64((w+i)%4)/1000) // so that commits would cross
					return err
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	got := receive(t, conn, 30)
	_ = conn.CloseNow()
	conn, _ = second.dial(t, admin, "?after=30")
	got = append(got, receive(t, conn, writers*each-30)...)
	all.Wait()

	jobs := map[int64]bool{}
	for i, event := range got {
		if event.ID != int64(i+1) || jobs[event.Job.ID] {
			t.Fatalf("event %d has id %d and job %d", i+1, event.ID, event.Job.ID)
		}
		jobs[event.Job.ID] = true
	}
}

func TestAUserCannotTakeEverySeat(t *testing.T) {
	r := start(t, pgtest.New(t))
	greedy, other := userToken(t, r, "greedy"), userToken(t, r, "other")
	for range 50 {
		if conn, status := r.dial(t, greedy, ""); conn == nil {
			t.Fatal("a reader within the share got", status)
		}
	}
	for token, want := range map[string]int{greedy: http.StatusTooManyRequests, other: http.StatusSwitchingProtocols, admin: http.StatusSwitchingProtocols} {
		if _, status := r.dial(t, token, ""); status != want {
			t.Errorf("got %d, want %d", status, want)
		}
	}
}

func TestReadersThatHaveCaughtUpShareOneQuery(t *testing.T) {
	db := pgtest.New(t)
	r := start(t, db)
	conns := make([]*websocket.Conn, 100)
	for i := range conns {
		conns[i], _ = r.dial(t, admin, "")
	}
	var before int64
	for range 5 {
		before = db.Stat().AcquireCount()
		eventstest.Open(t, db, eventstest.Incident{})
		for _, conn := range conns {
			receive(t, conn, 1)
		}
	}
	if queries := db.Stat().AcquireCount() - before; queries > 20 {
		t.Errorf("an event for %d readers took %d queries", len(conns), queries)
	}
}

func TestFiltersAndOwners(t *testing.T) {
	db := pgtest.New(t)
	server := start(t, db)
	eventstest.Open(t, db, eventstest.Incident{Name: "a", User: "ann", Partition: "gpu", Verdict: api.Verdict{Health: api.Stalled}})
	eventstest.Open(t, db, eventstest.Incident{Name: "b", User: "bob", Partition: "cpu"})
	eventstest.Open(t, db, eventstest.Incident{Name: "c", User: "bob", Partition: "gpu"})
	bobs := userToken(t, server, "bob")
	for _, c := range []struct{ token, query, want string }{
		{admin, "", "abc"},
		{admin, "&user=bob", "bc"},
		{admin, "&partition=gpu,other", "ac"},
		{admin, "&severity=critical&cluster=big", "bc"},
		{bobs, "", "bc"},
		{bobs, "&user=ann&user=bob", "bc"},
	} {
		conn, _ := server.dial(t, c.token, "?after=0"+c.query)
		got := ""
		for _, event := range receive(t, conn, len(c.want)) {
			got += event.Job.Name
		}
		if got != c.want {
			t.Errorf("%q gave jobs %q, want %q", c.query, got, c.want)
		}
	}
	for _, query := range []string{"?after=-1", "?after=x", "?severity=dire"} {
		if _, status := server.dial(t, admin, query); status != http.StatusBadRequest {
			t.Errorf("%s gave status %d", query, status)
		}
	}
}

func TestAnEventHasSafeTextAndALink(t *testing.T) {
	db := pgtest.New(t)
	conn, _ := start(t, db).dial(t, admin, "")
	eventstest.Open(t, db, eventstest.Incident{Name: "@channel <!here>\n"})
	event := receive(t, conn, 1)[0]
	want := `Job 1 "＠channel ‹!here› " (ann, on big) is hung. Rank 2 (n3) went on to MPI_Finalize.`
	if event.Text != want || event.URL != "https://watch.example/rw/jobs/1" || event.Job.Name != "@channel <!here>\n" {
		t.Errorf("got %+v", event)
	}
}

func TestACursorOutsideTheLogIsToldSo(t *testing.T) {
	db := pgtest.New(t)
	server := start(t, db)
	for range 3 {
		eventstest.Open(t, db, eventstest.Incident{})
	}
	if err := events.Prune(t.Context(), db, -time.Hour); err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string][]events.Type{
		"?after=0":  {events.IncidentOpened},
		"?after=2":  {events.IncidentOpened},
		"?after=1":  {events.CursorExpired, events.IncidentOpened},
		"?after=99": {events.CursorExpired},
	} {
		conn, _ := server.dial(t, admin, query)
		got := receive(t, conn, len(want))
		if !slices.EqualFunc(got, want, func(e events.Event, w events.Type) bool { return e.Type == w }) || got[len(got)-1].ID != 3 {
			t.Errorf("%s gave %+v, want %v ending at id 3", query, got, want)
		}
	}
}

func TestAReaderThatStopsReadingIsDroppedAndHoldsUpNobody(t *testing.T) {
	db := pgtest.New(t)
	server := start(t, db)
	server.Patience = 2 * time.Second
	server.dial(t, admin, "")
	quick, _ := server.dial(t, admin, "")
	for range 30 { // more than the sockets' buffers hold
		eventstest.Open(t, db, eventstest.Incident{Verdict: api.Verdict{Summary: strings.Repeat("x", 200_000)}})
		receive(t, quick, 1)
	}
	stillOpen := quick.CloseRead(t.Context()) // answers pings
	for deadline := time.Now().Add(time.Minute); server.Readers() > 1 && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	if server.Readers() != 1 || stillOpen.Err() != nil {
		t.Errorf("%d readers are left, and the quick one has %v", server.Readers(), stillOpen.Err())
	}
}
