package notify_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rankwatch/rankwatch/api"
	"github.com/rankwatch/rankwatch/server/events"
	"github.com/rankwatch/rankwatch/server/events/eventstest"
	"github.com/rankwatch/rankwatch/server/judge"
	"github.com/rankwatch/rankwatch/server/notify"
	"github.com/rankwatch/rankwatch/server/postgres"
	"github.com/rankwatch/rankwatch/server/postgres/pgtest"
)

const secret = "sixteen-bytes-or-more"

// start runs a notifier. stop ends it, and returns its log.
func start(t *testing.T, db *pgxpool.Pool, routes ...notify.Route) (n *notify.Notifier, stop func() string) {
	t.Helper()
	var log bytes.Buffer
	listener := postgres.NewListener(db)
	n, err := notify.New(t.Context(), db, listener, routes, "https://watch.example", slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = listener.Run(ctx) })
	running.Go(func() { _ = n.Run(ctx) })
	t.Cleanup(running.Wait)
	return n, func() string {
		cancel()
		running.Wait()
		return log.String()
	}
}

func route(service string, c *channel) notify.Route {
	return notify.Route{Name: "ops", Service: service, URL: c.url, Secret: secret}
}

func want(t *testing.T, d delivery, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(d.text, part) {
			t.Errorf("no %q in the message:\n%s", part, d.text)
		}
	}
}

func eachService(t *testing.T, test func(*testing.T, *pgxpool.Pool, string)) {
	t.Parallel()
	for _, service := range []string{"slack", "mattermost", "teams", "webhook"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			test(t, pgtest.New(t), service)
		})
	}
}

func TestOneMessageAnIncidentAndOneWhenItResolves(t *testing.T) {
	eachService(t, func(t *testing.T, db *pgxpool.Pool, service string) {
		c := newChannel(t, service)
		start(t, db, route(service, c))
		start(t, db, route(service, c)) // a second server
		opened := eventstest.Open(t, db, eventstest.Incident{Name: "@channel <!here> [x](y)", Verdict: api.Verdict{
			Health: api.Stalled, Roles: []api.Role{{LastOutput: []string{"private"}}},
		}})
		first := c.next(t)
		want(t, first, "is stalled", "Rank 2 (n3)", "https://watch.example/jobs/1")
		for _, banned := range []string{"@", "<!", "](y", "private"} {
			if strings.Contains(first.text, banned) {
				t.Errorf("%q is in the message:\n%s", banned, first.text)
			}
		}
		worsen(t, db, opened)
		resolve(t, db, opened)
		want(t, c.next(t), "is moving again")
	})
}

func TestOneMessageForAllOfAJobsLaunches(t *testing.T) {
	t.Parallel()
	db, c := pgtest.New(t), newChannel(t, "webhook")
	start(t, db, route("webhook", c))
	first := eventstest.Open(t, db, eventstest.Incident{Name: "farm"})
	want(t, c.next(t), `"farm"`, "is hung")
	second, third := eventstest.Another(t, db, first), eventstest.Another(t, db, first)
	resolve(t, db, first)
	resolve(t, db, third)
	eventstest.Open(t, db, eventstest.Incident{Name: "other"})
	want(t, c.next(t), `"other"`)
	resolve(t, db, second)
	want(t, c.next(t), `"farm"`, "is moving again")
	eventstest.Another(t, db, first)
	want(t, c.next(t), `"farm"`, "is hung")
}

func TestHugeTextAndOutputFitEachService(t *testing.T) {
	eachService(t, func(t *testing.T, db *pgxpool.Pool, service string) {
		c := newChannel(t, service)
		r := route(service, c)
		r.IncludeOutput = true
		start(t, db, r)
		huge := strings.Repeat("&", 50_000) // six bytes each in JSON
		eventstest.Open(t, db, eventstest.Incident{Name: huge, Verdict: api.Verdict{
			Summary: huge, NextStep: huge, Roles: []api.Role{{LastOutput: []string{huge, "```@all KeyError: 10"}}},
		}})
		want(t, c.next(t), "'''＠all KeyError: 10")
	})
}

func TestFiveHundredAtOnceAreADigest(t *testing.T) {
	eachService(t, func(t *testing.T, db *pgxpool.Pool, service string) {
		c := newChannel(t, service)
		start(t, db, route(service, c))
		err := pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
			for range 500 {
				eventstest.Open(t, tx, eventstest.Incident{})
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		want(t, c.next(t), "500 opened", "and 490 more", "https://watch.example/incidents")
	})
}

func TestAMessageSurvivesRefusalsAndARestart(t *testing.T) {
	t.Parallel()
	db, c := pgtest.New(t), newChannel(t, "webhook", http.StatusNotFound, http.StatusTooManyRequests)
	n, stop := start(t, db, route("webhook", c))
	if err := n.Test(t.Context(), "ops", ""); err == nil || !strings.Contains(err.Error(), "404") || strings.Contains(err.Error(), secretPath) {
		t.Errorf("the test message gave %v", err)
	}
	eventstest.Open(t, db, eventstest.Incident{})
	for refused := false; !refused; time.Sleep(10 * time.Millisecond) {
		if err := db.QueryRow(t.Context(), `SELECT failures > 0 FROM chat_routes`).Scan(&refused); err != nil {
			t.Fatal(err)
		}
	}
	if log := stop(); !strings.Contains(log, "429") || strings.Contains(log, secretPath) {
		t.Errorf("the log is %q", log)
	}
	start(t, db, route("webhook", c)) // the channel fails the test if Retry-After is not honoured
	d := c.next(t)
	want(t, d, "is hung")

	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("event-1." + d.header.Get("Webhook-Timestamp") + "." + string(d.body)))
	if got := d.header.Get("Webhook-Signature"); got != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
		t.Errorf("the signature %q does not match", got)
	}
}

func TestAMessageThatCanNeverBeTakenDoesNotBlockTheNext(t *testing.T) {
	t.Parallel()
	db, c := pgtest.New(t), newChannel(t, "webhook", http.StatusBadRequest)
	start(t, db, route("webhook", c))
	eventstest.Open(t, db, eventstest.Incident{Name: "first"})
	eventstest.Open(t, db, eventstest.Incident{Name: "second"})
	want(t, c.next(t), "second")
}

func TestFiltersAndMuting(t *testing.T) {
	t.Parallel()
	db, c := pgtest.New(t), newChannel(t, "webhook")
	eventstest.Open(t, db, eventstest.Incident{Name: "before the route", Partition: "gpu"})
	r := route("webhook", c)
	r.Filter = events.Filter{Partitions: []string{"gpu"}, Severity: events.Critical}
	start(t, db, r)
	stalled := api.Verdict{Health: api.Stalled}

	resolve(t, db, eventstest.Open(t, db, eventstest.Incident{Name: "elsewhere", Partition: "cpu"}))
	resolve(t, db, eventstest.Open(t, db, eventstest.Incident{Name: "mild", Partition: "gpu", Verdict: stalled}))
	muted := eventstest.Open(t, db, eventstest.Incident{Name: "muted", Partition: "gpu", Verdict: stalled})
	if err := judge.Mute(t.Context(), db, muted.IncidentID, time.Hour); err != nil {
		t.Fatal(err)
	}
	worsen(t, db, muted)
	worsen(t, db, eventstest.Open(t, db, eventstest.Incident{Name: "worse", Partition: "gpu", Verdict: stalled}))
	want(t, c.next(t), `"worse"`, "is hung")

	muted.Type, muted.Note = events.PolicyNotice, "will be cancelled."
	if err := events.Append(t.Context(), db, muted); err != nil {
		t.Fatal(err)
	}
	want(t, c.next(t), `"muted" (ann, on big) will be cancelled.`)
}

func TestWhatFellDueDuringAMuteIsSentAfterIt(t *testing.T) {
	t.Parallel()
	db, c := pgtest.New(t), newChannel(t, "webhook")
	start(t, db, route("webhook", c))
	mute := func(incident events.Change, period time.Duration) {
		err := pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
			return errors.Join(judge.Mute(t.Context(), tx, incident.IncidentID, period), judge.EndMutes(t.Context(), tx))
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	first := eventstest.Open(t, db, eventstest.Incident{Name: "flapping"})
	want(t, c.next(t), `"flapping"`, "is hung")
	mute(first, time.Hour)
	resolve(t, db, first)
	resolve(t, db, eventstest.Another(t, db, first)) // over before the mute is, so never told
	last := eventstest.Another(t, db, first)
	eventstest.Open(t, db, eventstest.Incident{Name: "other"})
	want(t, c.next(t), `"other"`)

	mute(last, 0)
	want(t, c.next(t), `"flapping"`, "is moving again")
	want(t, c.next(t), `"flapping"`, "is hung")
}

func TestABadRouteIsRefusedWithoutItsURL(t *testing.T) {
	good := "https://chat.example" + secretPath
	for cause, r := range map[string]notify.Route{
		"needs a name":   {Service: "slack", URL: good},
		`service "irc"`:  {Name: "a", Service: "irc", URL: good},
		"whole http":     {Name: "a", Service: "slack", URL: "chat.example" + secretPath},
		"needs a secret": {Name: "a", Service: "webhook", URL: good},
		`kind "hang"`:    {Name: "a", Service: "teams", URL: good, Filter: events.Filter{ExcludeKinds: []api.Kind{"hang"}}},
		"from must be":   {Name: "a", Service: "email", URL: "smtp://ann:" + secretPath[1:] + "@mail.example"},
		"smtp://HOST":    {Name: "a", Service: "email", URL: good, Mail: notify.Mail{From: "a@site.example", Domain: "site.example"}},
		"no job has":     {Name: "a", Service: "teams", URL: good, Filter: events.Filter{MinSize: 8, MaxSize: 4}},
		`"dire"`:         {Name: "a", Service: "teams", URL: good, Filter: events.Filter{Severity: "dire"}},
	} {
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secretPath) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func worsen(t *testing.T, q postgres.Querier, opened events.Change) {
	t.Helper()
	opened.Type = events.IncidentChanged
	eventstest.Update(t, q, opened, `UPDATE incidents SET health = 'hung' WHERE id = $1`)
}

func resolve(t *testing.T, q postgres.Querier, opened events.Change) {
	t.Helper()
	opened.Type = events.IncidentResolved
	eventstest.Update(t, q, opened, `UPDATE incidents SET resolved_at = now(), resolution = 'recovered' WHERE id = $1`)
}
